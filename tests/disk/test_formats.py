"""A home of each released format is kept in formats/ as a SQL dump, and must open whole in every later version."""

import contextlib
import json
import shutil
from pathlib import Path

import apsw
import msgspec
import pytest
from harness import DAY, START_SECS, LocalNode, changes, ledger, problems, run_sql
from packed import between_slices, exported, packed_rows

from node.backup.manifest import MANIFEST, STORE, Checksum, Manifest
from node.client import Client
from node.store.engine import migrations
from node.system.home import Home

FORMATS = Path(__file__).parent.with_name("formats")


def load_dump(path, version):
    home = Home(path)
    home.create()
    db = apsw.Connection(str(home.store))
    db.execute((FORMATS / f"{version}.sql").read_text()).fetchall()
    db.close()
    return home


@pytest.mark.parametrize("version", [int(path.stem) for path in sorted(FORMATS.glob("*.sql"))])
def test_a_home_of_each_format_opens_whole(tmp_path, clock, version):
    node = LocalNode(load_dump(tmp_path, version).path, clock)
    try:
        expected = json.loads((FORMATS / f"{version}.json").read_text())
        for schema, rows in expected["rows"].items():
            assert next(node.export_pages(schema, include_expired=True)).rows == rows
        assert node.cli("schema-retention", "export").stdout == expected["policies"]
        assert (node.user_hash, len(ledger(node)), len(changes(node))) == tuple(expected["identity_and_audit"])
        node.series("New", ages=range(1000))
        assert problems(node) == []
        clock.advance(40 * DAY)
        node.sweep()
        assert {schema: node.stored(schema) for schema in expected["rows"]} == expected["stored_40_days_later"]
    finally:
        node.stop()


def long_series_in_format_1(path, rows):
    """The fixture, with that many more rows in a partition of Series, and with no byte cap to take them."""
    home, first = load_dump(path, 1), START_SECS - DAY
    run_sql(
        home,
        f"""WITH RECURSIVE n (time) AS (SELECT {first} UNION ALL SELECT time + 1 FROM n LIMIT {rows})
        INSERT INTO rows SELECT 1, time * 1000000, x'', 0, NULL, NULL, NULL, 0, 37, NULL, time * 1000000 + 7, NULL,
            1, CAST(json_array(time, time % 9 + 0.5) AS BLOB) FROM n;
        UPDATE partitions SET oldest = {first}000000, rows = rows + {rows}, ranked = ranked + {rows} WHERE id = 1;
        UPDATE classes SET rows = rows + {rows}, ranked = ranked + {rows} WHERE schema = 2 AND class = 0;
        UPDATE policies SET settings = json_set(settings, '$.max_bytes', NULL) WHERE schema = 2;
        UPDATE schemas SET marking = json_set(marking, '$.max_bytes', NULL) WHERE id = 2""",
    )
    return home


@pytest.mark.parametrize("source", ["home", "backup"])
def test_format_1_reads_the_same_before_during_and_after_packing(tmp_path, clock, folder, source):
    home = long_series_in_format_1(tmp_path / "old", 1000)
    if source == "backup":
        (backup := folder / "20270115T080000.000000Z-0123abcd").mkdir(parents=True)
        with open(shutil.copy(home.store, backup / STORE), "rb") as store:
            manifest = Manifest(1, backup.name, "2027-01-15T08:00:00Z", "old", 1020, {STORE: Checksum.of(store)})
        (backup / MANIFEST).write_bytes(msgspec.json.encode(manifest))
    node = LocalNode(home.path if source == "home" else tmp_path / "new", clock)
    with contextlib.closing(node.runtime):
        if source == "backup":
            node.cli("backup", "restore", folder)
        before, seen = exported(node), {packed_rows(node)}
        assert (seen, node.stored(), len(before.splitlines())) == ({0}, 1011, 1011)

        def look(slices):
            seen.add(packed_rows(node))
            assert (exported(node), node.count("Series"), problems(node)) == (before, 1011, [])

        with between_slices(look):
            node.tick()
        look(None)
        assert (len(seen) > 3, max(seen)) == (True, 1002)


def test_format_1_is_packed_on_a_full_disk(small_disk, clock):
    home = long_series_in_format_1(small_disk / "home", 60_000)
    (home.store.parent / "reserve").write_bytes(bytes(2**20))
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(12 * 2**20))
    node, size = LocalNode(home.path, clock), home.store.stat().st_size
    with contextlib.closing(node.runtime):
        before = exported(node)
        for _ in range(10):
            node.tick()
        assert (packed_rows(node), exported(node) == before, problems(node)) == (60_002, True, [])
        assert (home.store.stat().st_size < size / 4, node.status().disk.full) == (True, False)


@pytest.mark.parametrize(
    ("step", "version"), [("CREATE TABLE later (x)", 2), ("CREATE TABLE later (x); SELECT oops", 1)]
)
def test_a_migration_is_applied_whole_or_not_at_all(tmp_path, monkeypatch, step, version):
    home = load_dump(tmp_path / "home", 1)
    (tmp_path / "step.sql").write_text(migrations.STEPS[1].read_text() + step)
    monkeypatch.setattr(migrations, "STEPS", [migrations.STEPS[0], tmp_path / "step.sql"])
    with contextlib.suppress(apsw.SQLError), Client(home.path) as client:
        assert client.count("Series") > 0
    tables = run_sql(home, "SELECT count(*) FROM sqlite_schema WHERE name = 'later'")
    assert (run_sql(home, "PRAGMA user_version"), tables) == ([(version,)], [(version - 1,)])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda home: run_sql(home, "PRAGMA user_version = 99"), "Upgrade lastdb"),
        (lambda home: run_sql(home, "PRAGMA application_id = 7"), "another program"),
        (lambda home: home.store.write_bytes(b"not a database " * 100), "damaged"),
        (lambda home: home.store.write_bytes(home.store.read_bytes()[:20_000]), "damaged"),
    ],
    ids=["newer", "foreign", "not sqlite", "cut short"],
)
def test_a_file_that_is_not_ours_to_open_is_refused_untouched(real, spoil, cause):
    real.client.create_schema("S")
    real.client.close()
    spoil(real.home)
    before = real.home.store.read_bytes()
    for command in (["verify"], ["schema", "create", "T"], ["node", "start"]):
        assert cause in real.run(*command, code=1).stderr
    assert real.home.store.read_bytes() == before


def test_an_upgrade_erases_nothing_outside_the_schedule(tmp_path, clock):
    home = long_series_in_format_1(tmp_path, 100)
    scheduled = "json_set(settings, '$.ttl_seconds', 60, '$.schedule', '0 3 1 1 *')"
    run_sql(home, f"UPDATE policies SET settings = {scheduled} WHERE schema = 2")
    node = LocalNode(home.path, clock)
    with contextlib.closing(node.runtime):
        stored = node.stored()
        for _ in range(3):
            node.tick()
        assert (node.stored(), packed_rows(node) >= 100) == (stored, True)
        assert node.sweep("Series").rows_reaped >= 100
