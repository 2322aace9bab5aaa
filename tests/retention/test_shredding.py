"""The bodies of the whole blocks that a pass erases are overwritten a moment later."""

import os
from contextlib import ExitStack, closing

import pytest
from harness import DAY, START_SECS, LocalNode, problems, run_sql
from packed import exported, stored_bytes

from node.errors import Conflict


@pytest.fixture(autouse=True)
def one_step_a_slice(monkeypatch):
    monkeypatch.setattr("node.retention.throttle.Throttle.should_stop", lambda self: True)


def backlog(node, name="Series", rows=3000):
    node.series(name)
    ages = range(rows, 0, -1)
    node.import_rows(name, [{"host": "a", "time": START_SECS - age, "text": f"AGE{age}."} for age in ages])
    node.set_retention(name, "100s", confirm=True)


def listed(node):
    return run_sql(node.home, "SELECT count(*) FROM erased_bodies")[0][0]


@pytest.mark.parametrize("then", ["the self-check", "a backup", "compaction", "a delete"])
def test_a_pass_that_is_cut_short_leaves_no_bytes_for_long_or_in_any_copy(node, folder, then):
    backlog(node)
    node.one_round()
    node.cli("schema-retention", "pause")
    node.restart()
    assert (100 < node.stored() < 3000, b"AGE3000." in stored_bytes(node.home.path), problems(node)) == (True, True, [])
    before = exported(node)
    {
        "the self-check": node.tick,
        "a backup": lambda: node.cli("backup", "create", folder),
        "compaction": lambda: node.cli("compact"),
        "a delete": lambda: node.delete_rows("Series", until=START_SECS - 2900, confirm=True),
    }[then]()
    node.restart()
    assert b"AGE3000." not in stored_bytes(node.home.path) + stored_bytes(folder)
    assert (exported(node), problems(node)) == (before, [])


def test_refused_writes_do_not_hold_up_a_pass(node):
    backlog(node, rows=60_000)
    for _ in range(200):
        node.one_round()
        with pytest.raises(Conflict):
            node.compare_and_swap("Series", {"host": "x", "time": START_SECS, "v": 1}, "v", 0)
    assert (node.stored(), listed(node), problems(node)) == (100, 0, [])


def test_a_small_schema_ends_its_pass_beside_a_backlog(node):
    backlog(node, "Big", 60_000)
    backlog(node, "Small", 300)
    for _ in range(4):
        node.one_round()
    assert (node.stored("Big") > 100, node.stored("Small"), node.policy_status("Small").passes) == (True, 100, 1)


def test_a_policy_that_is_set_at_any_step_is_obeyed_at_once(tmp_path, clock):
    for rounds in range(6):
        node = LocalNode(tmp_path / str(rounds), clock)
        with closing(node.runtime):
            backlog(node)
            for _ in range(rounds):
                node.one_round()
            node.set_retention("Series", "10s", confirm=True)
            node.tick()
            assert (node.stored(), listed(node)) == (10, 0)


def test_a_disk_that_fills_during_a_pass_is_freed(small_disk, clock):
    node = LocalNode(small_disk / "home", clock)
    with ExitStack() as stack:
        stack.callback(node.stop)
        node.series()
        node.series("Kept")
        for first in range(START_SECS - 2 * DAY, START_SECS - 2 * DAY + 500 * 64, 64):  # each body on a page of its own
            times = range(first, first + 64)
            node.import_rows("Series", [{"host": "a", "time": time} for time in times])
            node.import_rows("Kept", [{"host": "a", "time": time, "v": os.urandom(100).hex()} for time in times])
            node.runtime.store.checkpoint()
        node.set_retention("Series", "1h", confirm=True)
        while node.stored() > 20_000:
            node.one_round()
        node.restart()
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(12 * 2**20))
        assert listed(node) > 150
        node.tick()
        assert (node.stored(), listed(node), node.stored("Kept"), problems(node)) == (0, 0, 500 * 64, [])
