"""A home of each released format is kept in formats/ as a SQL dump, and must open whole in every later version."""

import contextlib
import json
from pathlib import Path

import apsw
import pytest
from harness import DAY, LocalNode, changes, ledger, problems, run_sql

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
        assert problems(node) == []
        clock.advance(40 * DAY)
        node.sweep()
        assert {schema: node.stored(schema) for schema in expected["rows"]} == expected["stored_40_days_later"]
    finally:
        node.stop()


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
