"""A truncate, a drop and a re-index go in slices, and other commands run between them."""

from collections import Counter

import apsw
import pytest
from harness import DAY, HOUR, START_SECS, LocalNode, changes, ledger, problems, run_sql
from packed import between_slices, packed_rows, pin

from node.errors import Conflict
from node.wire import routes
from node.wire.schemas import Empty

AGES = range(1500, 0, -1)
HASHES = ("a", "m", "z")
ROWS = len(AGES) * len(HASHES)


class Crash(BaseException):
    pass


def crash(slices):
    raise Crash


@pytest.fixture
def series(node, one_batch_a_turn):
    node.series(ages=AGES, hashes=HASHES, v=1)
    node.tick()
    return node


def empty(node, verb="truncate", schema="Series"):
    return node.call({"truncate": routes.TRUNCATE, "drop": routes.DROP}[verb], Empty(schema, True)).rows_erased


def interrupt(node, verb):
    with pytest.raises(Crash), between_slices(crash):
        empty(node, verb)
    node.restart()
    assert 0 < node.stored() < ROWS


def row(age, hash="z", **fields):
    return {"host": hash, "time": START_SECS - age, **fields}


WRITES = {
    "behind it": ("put", row(1500, "a", v=2)),
    "in a new partition": ("put", row(5, "new")),
    "at the time of an old row": ("put", row(5, v=2)),
    "equal to an old row": ("put", row(5, v=1)),
    "merged into an old row": ("merge", row(5, w=2)),
    "a batch": ("put_many", [row(age, v=1) for age in range(90, 0, -1)]),
    "the same import again": ("import_rows", [row(age, v=1) for age in range(200, 0, -1)]),
    "an import of newer rows": ("import_rows", [row(-age) for age in range(200)]),
    "an import with old write times": ("import_rows", [row(5.5, _written_at="2020-01-01T00:00:00Z")]),
}


@pytest.mark.parametrize(("method", "rows"), WRITES.values(), ids=WRITES)
def test_a_truncate_spares_what_is_written_after_it_began(series, method, rows):
    def write(slices):
        if slices == 2:
            getattr(series, method)("Series", rows)
        series.runtime.long_jobs.pack(1)

    with between_slices(write):
        assert empty(series) == ROWS
    written = rows if isinstance(rows, list) else [rows]
    assert list(series.query("Series")) == [{k: v for k, v in each.items() if k[0] != "_"} for each in written]
    assert (sum(entry.keys for entry in ledger(series)), problems(series)) == (ROWS, [])


def test_a_truncate_spares_a_chunk_that_is_stored_again(series):
    samples = [{"time": START_SECS - HOUR, "v": 1}]
    series.put_samples("Series", "zz", samples)
    with between_slices(lambda slices: slices == 1 and series.put_samples("Series", "zz", samples)):
        empty(series)
    series.tick()
    assert (list(series.samples("Series", "zz")), problems(series)) == (samples, [])


def test_a_truncate_ends_though_a_writer_stays_ahead_of_it(node, one_batch_a_turn):
    node.create_schema("S", hash_field="id")
    node.import_rows("S", [{"id": f"{n:04}"} for n in range(640)])
    written = []

    def write(slices):
        assert slices < 100
        written.extend(rows := [{"id": f"z{slices:03}{n:02}"} for n in range(70)])
        node.put_many("S", rows)

    with between_slices(write):
        assert empty(node, schema="S") == 640
    assert list(node.query("S")) == written


def test_a_truncate_holds_up_no_other_command(series, folder):
    series.series("Other", ages=[2 * DAY, 1])

    def command(slices):
        if slices == 1:
            for name in ("Other", "Series"):
                series.set_retention(name, "1d", age_from="field:time", confirm=True)
            assert series.sweep("Other").rows_reaped == 1
            pin(series, "z", START_SECS - 7)
            pin(series, "m")
            series.cli("backup", "create", folder)
            series.cli("compact")
            series.cli("schema-retention", "pause")

    with between_slices(command):
        assert empty(series) == ROWS - len(AGES) - 1
    assert (series.ages(), problems(series)) == ([*AGES, 7], [])


def test_a_second_truncate_takes_what_the_first_would_spare(series):
    def again(slices):
        if slices == 1:
            series.put("Series", row(0))
            empty(series)
            series.put("Series", row(-1))

    with between_slices(again):
        empty(series)
    assert (series.ages(), sum(change.before["rows"] for change in changes(series))) == ([-1], ROWS + 1)


def test_a_drop_refuses_writes_and_stops_at_a_pin(series):
    def write_and_pin(slices):
        if slices == 1:
            with pytest.raises(Conflict, match="being dropped"):
                series.put("Series", row(0))
            pin(series, "z", START_SECS - 7)

    with between_slices(write_and_pin), pytest.raises(Conflict, match="has 1 pin"):
        empty(series, "drop")
    series.put("Series", row(0))
    assert (series.ages(), problems(series)) == ([7, 0], [])


def test_a_drop_leaves_no_key_of_an_interrupted_truncate(series):
    interrupt(series, "truncate")
    series.put("Series", row(0, "the-marker"))
    empty(series, "drop")
    series.cli("compact")
    assert b"the-marker" not in series.home.store.read_bytes()


def test_a_pause_stops_an_interrupted_truncate_and_later_writes_outlive_it(series):
    interrupt(series, "truncate")
    series.cli("schema-retention", "pause")
    series.put("Series", row(0))
    stored = series.stored()
    series.restart()
    series.tick()
    assert series.stored() == stored
    series.cli("schema-retention", "resume")
    series.tick()
    assert (series.ages(), problems(series)) == ([0], [])


@pytest.mark.parametrize("verb", ["truncate", "drop"])
def test_a_backup_taken_meanwhile_restores_its_rows_and_not_the_erasing(series, spare_node, folder, verb):
    interrupt(series, verb)
    series.cli("backup", "create", folder)
    spare_node.cli("backup", "restore", folder)
    spare_node.cli("schema-retention", "resume")
    spare_node.put("Series", row(0))
    spare_node.tick()
    assert (spare_node.ages(), problems(spare_node)) == ([*series.ages(), 0], [])


def test_a_reindex_lets_writes_pins_and_a_pause_in_and_reads_obey_the_policy_throughout(node):
    node.create_schema("Series", hash_field="host", time_field="time")
    node.import_rows("Series", [row(age, hash, until=age % 2 * START_SECS) for hash in "az" for age in range(200)])
    node.series("Other")
    live = {(hash, START_SECS - age) for hash in "az" for age in range(0, 200, 2)}

    def act(slices):
        hash, age = "az"[slices % 2], 10 * slices + 1
        node.put("Other", row(slices))
        node.cli("schema-retention", "pause")
        pin(node, hash, START_SECS - age)
        node.put("Series", row(age + 1, hash, until=START_SECS), replace=True)
        node.put("Series", row(age + 2, hash), replace=True)
        live.symmetric_difference_update((hash, START_SECS - age - n) for n in range(3))
        assert [(each["host"], each["time"]) for each in node.query("Series")] == sorted(live)

    assert packed_rows(node)
    with between_slices(act):
        node.set_retention("Series", expires_field="until", confirm=True)
    assert node.stored("Other") > 5
    node.cli("schema-retention", "resume", "--yes")
    node.sweep()
    assert (node.stored(), node.count("Series"), packed_rows(node), problems(node)) == (len(live), len(live), 0, [])


@pytest.mark.parametrize(
    "command",
    [
        "schema truncate S --yes",
        "delete --schema S --since 1h --yes",
        "schema-retention set --schema S --ttl 1d --age-from field:time",
        "sweep",
    ],
)
def test_a_slice_of_1_mb_rows_writes_only_a_few_of_them(tmp_path, clock, monkeypatch, command):
    node = LocalNode(tmp_path / "home", clock)
    try:
        node.create_schema("S", hash_field="id")
        node.import_rows("S", [{"id": n, "time": clock.now, "text": "x" * 1_000_000} for n in range(12)])
        node.set_retention("S", "1s", confirm=True)
        clock.advance(2)
        pages, page_bytes = Counter(), run_sql(node.home, "PRAGMA page_size")[0][0]
        engine = node.runtime.store._writer
        with engine.transaction() as writer:

            def committed(db, name, wal_pages):
                pages[writer.begun] += db.status(apsw.SQLITE_DBSTATUS_CACHE_WRITE, True)[0]
                return engine.wal.committed(db, name, wal_pages)

            writer.db.status(apsw.SQLITE_DBSTATUS_CACHE_WRITE, True)
            writer.db.set_wal_hook(committed)
        # On a machine so fast that time never ends a slice, its bytes must.
        monkeypatch.setattr("node.retention.throttle.Throttle.should_stop", lambda self: False)
        node.cli(*command.split())
        assert len(pages) >= 3
        assert max(pages.values()) * page_bytes < 5_000_000
    finally:
        node.stop()
