import json

import pytest
from harness import HOUR, START_SECS, json_lines, problems

from node.errors import Conflict
from node.retention import policy
from node.store import RowWriter
from node.wire import routes
from node.wire.disk import PutChunks

RAW = ["--schema", "Series", "--hash", "a"]


@pytest.fixture
def sampled(node, tmp_path):
    """A sample each minute for the last three hours."""
    node.series()
    lines = [f"{START_SECS - 60 * minute},{minute}\n" for minute in range(1, 181)]
    (tmp_path / "raw.csv").write_text("time,minute\n" + "".join(lines))
    assert "samples=180 chunks=3" in node.cli("chunk", "put", *RAW, tmp_path / "raw.csv").stdout
    return node


def minutes(node, *options):
    return [int(sample["minute"]) for sample in json_lines(node.cli("chunk", "get", *RAW, *options).stdout)]


def files(node):
    return sorted(node.home.chunks.iterdir())


def test_each_hour_has_a_manifest_and_a_repeat_adds_nothing(sampled, tmp_path):
    assert "chunks=0" in sampled.cli("chunk", "put", *RAW, tmp_path / "raw.csv").stdout
    first = next(sampled.query("Series"))
    assert (first["count"], first["first"], first["last"]) == (60, "2027-01-15T05:00:00Z", "2027-01-15T05:59:00Z")
    assert sampled.home.chunks / first["chunk"] in files(sampled)
    assert (len(files(sampled)), sampled.stored()) == (3, 3)
    assert all(path.stat().st_size < 4096 for path in files(sampled))
    assert sampled.status().disk.chunk_bytes == 3 * 4096


def test_a_range_comes_back_in_time_order_across_overlapping_chunks(sampled):
    sampled.put_samples("Series", "a", [{"time": START_SECS - seconds, "minute": 0} for seconds in (3570, 3510)])
    assert minutes(sampled, "--since", "61m", "--until", "57m") == [61, 60, 0, 59, 0, 58]
    assert len(json.loads(sampled.cli("chunk", "get", *RAW, "--json").stdout)["samples"]) == 182


def test_samples_expire_one_by_one_and_a_file_goes_with_its_last(sampled):
    sampled.set_retention("Series", "90m", confirm=True)
    assert minutes(sampled) == list(range(90, 0, -1))
    sampled.tick()
    assert (len(files(sampled)), problems(sampled)) == (2, [])
    sampled.retention_cli("pin", "Series", "--hash", "a")
    assert len(minutes(sampled)) == 120


def test_every_way_of_erasing_a_manifest_removes_its_file_but_not_during_a_backup(sampled):
    key = json_lines(sampled.cli("export", "--schema", "Series").stdout)[0]["_key"]
    assert sampled.delete("Series", key["hash"], key["range"])
    sampled.runtime.state.backup_running = True
    sampled.tick()
    assert len(files(sampled)) == 3
    sampled.runtime.state.backup_running = False
    sampled.tick()
    assert len(files(sampled)) == 2
    sampled.cli("schema", "drop", "Series", "--yes")
    sampled.tick()
    assert (files(sampled), sampled.status().disk.chunk_bytes) == ([], 0)


def test_max_bytes_counts_the_files(sampled):
    manifests = sum(len(json.dumps(row)) for row in sampled.query("Series"))
    sampled.set_retention("Series", max_bytes=manifests, confirm=True)
    assert sampled.sweep().rows_reaped > 0


def test_a_put_that_fails_leaves_no_file_for_long(sampled, monkeypatch):
    def fail(*arguments):
        raise Conflict("planted", "")

    monkeypatch.setattr(RowWriter, "put", fail)
    with pytest.raises(Conflict):
        sampled.put_samples("Series", "a", [{"time": START_SECS + HOUR}])
    assert (len(files(sampled)), sampled.stored()) == (4, 3)
    sampled.restart()
    sampled.tick()
    assert (len(files(sampled)), problems(sampled)) == (3, [])


def test_a_damaged_or_missing_file_is_named(sampled, tmp_path):
    first, second, _ = files(sampled)
    first.write_bytes(first.read_bytes()[:-1])
    assert "checksum" in sampled.cli("chunk", "get", *RAW, code=1).stderr
    sampled.cli("backup", "create", tmp_path / "backups", code=1)
    second.unlink()
    assert len(sampled.cli("verify", code=1).stdout.splitlines()) == 2


def test_bad_samples_are_named_and_the_rest_stored(sampled):
    lines = f'{{"time": {START_SECS}}}\n{{"time": "soon"}}\n{{"time": {START_SECS}, "host": "b"}}\n'
    result = sampled.cli("chunk", "put", *RAW, "-", input=lines, code=1)
    assert "samples=1 " in result.stdout
    assert all(f"line {number}" in result.stderr for number in (2, 3))
    sampled.cli("chunk", "put", "--schema", "Series", "-", input=lines, code=2)


def test_a_chunk_put_again_after_it_expired_is_stored_anew(sampled, clock, tmp_path):
    sampled.set_retention("Series", "1m", age_from="written")
    clock.advance(61)
    sampled.cli("chunk", "put", *RAW, tmp_path / "raw.csv")
    sampled.tick()
    assert (len(minutes(sampled)), len(files(sampled)), problems(sampled)) == (180, 3, [])


def test_export_says_that_it_leaves_the_files_out(sampled):
    assert "leaves out this schema's chunk files" in sampled.cli("export", "--schema", "Series").stderr


@pytest.mark.parametrize("by_field", [{"age_from": "field:seen"}, {"expires_field": "seen"}])
def test_chunks_and_a_policy_that_cannot_expire_them_are_refused_in_either_order(node, by_field, monkeypatch):
    samples = [{"time": START_SECS, "seen": START_SECS}]
    for name in ("PolicyFirst", "ChunksFirst"):
        node.create_schema(name, hash_field="host", time_field="time", fields={"seen": None})
    node.set_retention("PolicyFirst", "1h", **by_field)
    node.call(routes.PUT_CHUNKS, PutChunks(schema="ChunksFirst", hash="a", samples=samples))
    for second in (
        lambda: node.call(routes.PUT_CHUNKS, PutChunks(schema="PolicyFirst", hash="a", samples=samples)),
        lambda: node.set_retention("ChunksFirst", "1h", **by_field),
    ):
        with pytest.raises(Conflict, match="never expire chunks"):
            second()
    node.tick()
    assert len(files(node)) == 1

    monkeypatch.setattr(policy, "check_chunks", lambda *_: None)  # as in a home from the first release
    node.set_retention("ChunksFirst", "1h", **by_field)
    assert "never expire chunks" in node.cli("status", "--check", code=1).output
