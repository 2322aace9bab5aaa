"""Packing, unpacking, trimming and each long job, killed before each of its commits in turn."""

import shutil
import time
from contextlib import closing
from itertools import count

import pytest
from harness import DAY, START_SECS, FakeClock, LocalNode, changes, ledger, problems
from killing import is_killed_at
from packed import exported, packed_rows

from node.system.clock import Clock

NOW = int(time.time())
ROWS = [{"host": hash, "time": NOW - n * DAY - DAY // 2, "v": n} for hash in "ab" for n in range(200)]
# The command, the policy that it meets, and how many rows it leaves. `sweep` also does the self-check's chores.
JOBS = {
    "packing": ("sweep", None, 400),
    "unpacking": (f"schema-retention pin --schema S --hash a --range {ROWS[100]['time']}", None, 400),
    "trimming by age": ("sweep", {"ttl_seconds": 100 * DAY, "batch_size": 40}, 200),
    "trimming by bytes": ("sweep", {"max_bytes": 90 * len(f"a{NOW:020}[{NOW},99]")}, 90),
    "a re-index": ("schema-retention set --schema S --ttl 1d --age-from written", None, 400),
    "a delete": (f"delete --schema S --until {NOW - 30 * DAY} --yes", None, 60),
    "a truncate": ("schema truncate S --yes", None, 0),
    "a drop": ("schema drop S --yes", None, 0),
}


def outcome(node):
    exists = "S" in node.cli("schema", "list").stdout.split()
    rows = exported(node, "S").splitlines() if exists else []
    return rows, exists, sum(entry.keys for entry in ledger(node)), [change.action for change in changes(node)]


@pytest.mark.parametrize("job", JOBS)
def test_a_job_killed_at_any_step_loses_nothing_and_resumes(tmp_path, job):
    command, policy, rows_left = JOBS[job]
    node = LocalNode(tmp_path / "start", Clock())
    with closing(node.runtime):
        node.create_schema("S", hash_field="host", time_field="time")
        node.put_many("S", ROWS)
        if job != "packing":
            node.tick()
        if policy:
            node.set_retention("S", confirm=True, **policy)
        before = outcome(node)

    outcomes, midway = [], set()
    for step in count():
        home = shutil.copytree(tmp_path / "start", tmp_path / f"home-{step}")
        was_killed = is_killed_at(step, home, *command.split(), short_slices=True)
        node = LocalNode(home, Clock())
        with closing(node.runtime):
            rows, _, audited, _ = outcome(node)
            assert (len(rows) + audited, set(rows) <= set(before[0]), problems(node)) == (len(ROWS), True, [])
            midway.add(packed_rows(node))
            node.tick()
            outcomes.append(outcome(node))
            assert problems(node) == []
        if not was_killed:
            break
    *killed, finished = outcomes
    assert len(finished[0]) == rows_left
    assert all(each in (before, finished) for each in killed)
    assert len(midway) >= (2 if job == "unpacking" else 3)


def test_filing_that_is_killed_at_any_step_loses_nothing(tmp_path):
    clock = FakeClock()
    clock.jump(NOW - START_SECS - DAY)  # so that the rows have waited long enough
    node = LocalNode(tmp_path / "start", clock)
    with closing(node.runtime):
        node.create_schema("S", hash_field="host", time_field="time")
        for n in range(60):
            node.import_rows("S", [{"host": f"h{host}", "time": NOW - 2 * DAY + n} for host in range(20)])
        before, midway = exported(node, "S"), set()
    for step in count():
        home = shutil.copytree(tmp_path / "start", tmp_path / f"home-{step}")
        was_killed = is_killed_at(step, home, "sweep", short_slices=True)
        node = LocalNode(home, Clock())
        with closing(node.runtime):
            assert (exported(node, "S"), problems(node)) == (before, [])
            midway.add(packed_rows(node))
            node.tick()
            assert (exported(node, "S"), packed_rows(node), problems(node)) == (before, 1200, [])
        if not was_killed:
            break
    assert len(midway) >= 3
