import json
import random
from contextlib import closing, suppress

import apsw
import pytest
from archives import archived
from harness import LocalNode, problems, wait_for
from packed import packed_rows

from node.errors import DiskFull
from node.store.engine import snapshots, wal
from node.store.engine.space import Reserve
from node.system.disk import file_size


def home_bytes(node):
    return sum(path.stat().st_size for path in node.home.path.rglob("*") if path.is_file())


def noise(size):
    return random.randbytes(size // 2).hex()


def noisy_series(node, rows, size):
    """Each row has text of its own, so that packing leaves half of its size."""
    node.series()
    node.import_rows(
        "Series", [{"host": "a", "time": node.clock.now - age, "text": noise(size)} for age in range(rows)]
    )


def compact(node, *options):
    return json.loads(node.cli("compact", "--json", *options).stdout)


@pytest.mark.parametrize("layout", ["series", "keyed"])
def test_the_home_levels_off_under_steady_writes(node, clock, layout):
    node.create_schema("S", hash_field="id", time_field="time" if layout == "series" else None)
    node.set_retention("S", "100s")
    peaks = []
    for _ in range(10):
        sizes = []
        for _ in range(50):
            ids = range(100) if layout == "series" else (noise(16) for _ in range(100))
            node.import_rows("S", [{"id": id, "time": clock.now, "text": noise(400)} for id in ids])
            clock.advance(2)
            node.tick()
            # The WAL's size depends on when its thread gets to run, so it has a fixed bound and not a trend.
            wal_bytes = node.runtime.store.wal_bytes()
            assert wal_bytes < wal.SIZE_LIMIT_BYTES
            sizes.append(home_bytes(node) - wal_bytes)
        peaks.append(max(sizes))
    assert peaks[9] <= 1.2 * peaks[1]


def test_freed_pages_go_back_in_the_background_once_they_are_a_quarter(node):
    noisy_series(node, 10_000, 1000)
    node.tick()
    full = node.home.store.stat().st_size
    for ttl, shrinks in (("8500s", False), ("5000s", True)):
        node.set_retention("Series", ttl, confirm=True)
        node.tick()
        assert (node.home.store.stat().st_size < 0.6 * full) == (node.status().disk.reclaimable_bytes == 0) == shrinks


@pytest.mark.parametrize("kept_one_in", [2, 10])
def test_compaction_shrinks_the_files_to_match(node, clock, kept_one_in):
    node.create_schema("S", hash_field="id")
    for start in range(0, 20_000, 10_000):
        rows = [
            {"id": n, "text": noise(400), "until": clock.now * bool(n % kept_one_in)}
            for n in range(start, start + 10_000)
        ]
        node.import_rows("S", rows)
    full = compact(node)["bytes_after"]
    node.set_retention("S", expires_field="until", confirm=True)
    node.sweep()
    assert compact(node, "--dry-run")["bytes_before"] > full
    after = compact(node)["bytes_after"]
    assert after == node.home.store.stat().st_size + node.status().disk.wal_bytes
    assert after < full / kept_one_in + 400_000


def test_compaction_changes_no_row_even_an_overdue_one(node):
    node.series(ages=[1, 2, 100])
    node.cli("schema-retention", "pause")
    node.set_retention("Series", "1m")
    before = node.cli("export", "--schema", "Series", "--include-expired").stdout
    compact(node)
    assert node.cli("export", "--schema", "Series", "--include-expired").stdout == before
    node.cli("schema-retention", "resume")
    assert (node.sweep().rows_reaped, problems(node)) == (1, [])


def test_compaction_leaves_no_erased_byte_in_any_file(node, clock):
    node.series(ages=range(10), hashes=["live"])
    node.series(ages=range(100, 600), hashes=["MARKER-key"], **{"MARKER-name": "MARKER-value" * 100})
    node.put_samples("Series", "MARKER-chunk", [{"time": clock.now - 100}])
    node.set_retention("Series", "1m", confirm=True)
    node.sweep()
    compact(node)
    assert [path for path in node.home.path.rglob("*") if path.is_file() and b"MARKER" in path.read_bytes()] == []
    assert (node.count("Series"), list(node.home.chunks.iterdir())) == (10, [])


def test_compaction_refuses_up_front_without_room(node, monkeypatch):
    noisy_series(node, 1000, 2000)
    monkeypatch.setattr(Reserve, "free_bytes", lambda self: 1_000_000)
    monkeypatch.delattr(snapshots, "cut")
    assert "needs room" in node.cli("compact", code=1).stderr


def test_an_export_that_nobody_reads_does_not_hold_the_wal(daemon):
    client = daemon.client
    client.create_schema("S", hash_field="host", time_field="time")
    for batch in range(12):
        client.import_rows("S", [{"host": batch, "time": 1_400_000_000 + n, "text": "x" * 1500} for n in range(5000)])
    export = daemon.spawn("export", "--schema", "S")
    export.stdout.readline()
    client.set_retention("S", "1d", confirm=True)
    sizes = []
    wait_for(lambda: sizes.append(client.status().disk.wal_bytes) or not client.count("S", include_expired=True))
    assert max(sizes) < 64_000_000
    wait_for(lambda: client.status().disk.total_bytes < 2_000_000)
    assert export.poll() is None


@pytest.mark.parametrize("layout", ["series", "keyed"])
@pytest.mark.parametrize(
    ("filled_by", "archives"), [("rows", False), ("another program", False), ("another program", True)]
)
def test_a_full_disk_refuses_writes_and_the_sweep_frees_it(small_disk, clock, folder, layout, filled_by, archives):
    node = LocalNode(small_disk / "home", clock)
    try:
        node.create_schema("S", hash_field="id", time_field="time" if layout == "series" else None)
        written = 0

        def write():
            nonlocal written
            written += node.put_many(
                "S", [{"id": noise(2 if layout == "series" else 16), "text": noise(500)} for _ in range(200)]
            )

        if filled_by == "another program":
            for _ in range(50):
                write()
            node.restart()
            with pytest.raises(OSError, match="No space"):
                (small_disk / "filler").write_bytes(bytes(12 * 2**20))
        with pytest.raises(DiskFull, match="is full"):  # noqa: PT012
            for _ in range(1000):
                write()
        node.restart()
        assert node.count("S") == written > 5000
        node.set_retention("S", "1m", archive=str(folder) if archives else None)
        clock.advance(61)
        node.tick()
        assert (node.stored("S"), node.policy_status("S").rows_reaped, node.status().disk.full) == (0, written, False)
        assert len(archived(folder)) == written * archives
        write()
        assert problems(node) == []
    finally:
        node.stop()


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(12 * 2**20))


def assert_frees_the_disk(node, command="schema truncate S --yes"):
    node.cli(*command.split())
    node.tick()
    assert (node.home.store.stat().st_size < 500_000, node.status().disk.full, problems(node)) == (True, False, [])


@pytest.mark.parametrize(
    "command", ["schema truncate S --yes", "schema drop S --yes", "delete --schema S --hash a --yes"]
)
@pytest.mark.parametrize("row_bytes", [500, 5000], ids=["packed", "plain"])
def test_erasing_by_request_frees_a_full_disk(small_disk, clock, command, row_bytes):
    node = LocalNode(small_disk / "home", clock)
    try:
        node.create_schema("S", hash_field="id", time_field="time")
        for start in range(0, 4_000_000 // row_bytes, 100):
            rows = [{"id": "a", "time": clock.now + start + n, "text": noise(row_bytes)} for n in range(100)]
            node.import_rows("S", rows)
        node.restart()
        fill(small_disk)
        assert_frees_the_disk(node, command)
    finally:
        node.stop()


def load_until_refused(node, rows_a_request, most_requests=1000):
    """Returns how many rows were stored. Each takes a page of its own, or more."""
    node.create_schema("S", hash_field="id", time_field="time")
    with suppress(DiskFull):
        for request in range(most_requests):
            rows = [{"id": request, "time": node.clock.now - n, "text": noise(5000)} for n in range(rows_a_request)]
            node.import_rows("S", rows)
    return node.count("S")


@pytest.mark.parametrize("rows_a_request", [100, 200, 300, 400])
def test_large_writes_never_leave_pages_that_the_store_has_no_room_for(small_disk, clock, rows_a_request):
    node = LocalNode(small_disk / "home", clock)
    with closing(node.runtime):
        assert load_until_refused(node, rows_a_request) >= 400
        assert_frees_the_disk(node)


@pytest.mark.parametrize("restarts", [False, True])
def test_another_program_cannot_take_the_room_of_pages_that_wait_in_the_wal(small_disk, clock, restarts):
    node = LocalNode(small_disk / "home", clock)
    try:
        with closing(apsw.Connection(str(node.home.store))) as reader:
            reader.execute("BEGIN; SELECT * FROM rows")  # which keeps the pages from being copied to the store
            load_until_refused(node, 100, most_requests=3)
            if restarts:
                node.restart()
            fill(small_disk)
        assert node.count("S") == 300
        assert_frees_the_disk(node)
    finally:
        node.stop()


def test_a_write_that_is_too_large_does_not_cost_the_reserve(small_disk, clock):
    node = LocalNode(small_disk / "home", clock)
    with closing(node.runtime):
        load_until_refused(node, 100, most_requests=3)
        with pytest.raises(DiskFull):
            node.import_rows("S", [{"id": "b", "time": clock.now - n, "text": noise(5000)} for n in range(600)])
        fill(small_disk)
        assert_frees_the_disk(node)


def test_a_store_that_has_no_room_to_open_says_so(small_disk, clock):
    LocalNode(small_disk / "home", clock).stop()
    (small_disk / "home/data/reserve").unlink()
    fill(small_disk)
    with pytest.raises(DiskFull, match="cannot be opened"):
        LocalNode(small_disk / "home", clock)


@pytest.mark.parametrize("has_reserve", [True, False])
def test_a_reindex_with_no_room_to_unpack_can_be_taken_back(small_disk, clock, has_reserve):
    node = LocalNode(small_disk / "home", clock)
    with closing(node.runtime):
        node.series(ages=range(10_000), text="x" * 2000)
        node.tick()
        if not has_reserve:
            with pytest.raises(DiskFull), node.runtime.store.writing():
                raise apsw.FullError
        node.set_retention("Series", "1d", age_from="written")
        node.tick()
        assert (0 < packed_rows(node) < 10_000, node.count("Series")) == (True, 10_000)
        assert "is full" in node.policy_status().last_error
        assert node.runtime.store.free_bytes() + file_size(small_disk / "home/data/reserve") >= 2**20
        node.set_retention("Series", "100s", age_from="key", confirm=True)
        node.tick()
        node.put("Series", {"host": "b"})
        assert (node.stored(), problems(node)) == (102, [])


def test_compaction_gives_up_on_a_long_read_and_leaves_the_node_working(node, monkeypatch):
    monkeypatch.setattr("node.store.engine.writer._SWAP_WAIT_MS", 5)
    node.series(ages=[1])
    with node.runtime.store.reading():
        assert "A long read" in node.cli("compact", code=1).stderr
    node.put("Series", {"host": "b"})
    assert node.count("Series") == 2
