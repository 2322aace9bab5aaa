"""A delete of a span of time, killed between two of its transactions."""

import signal
import subprocess
import sys
import time

import pytest
from harness import ROOT, changes, ledger, problems, wait_for

HOSTS, SECONDS = 20, 600
# The real command, in a process that dies once it has committed the given number of slices.
DYING = """
import itertools, os, signal, sys
from lastdb_cli.main import app
from node.retention.throttle import Throttle

slices = itertools.count(1)
Throttle.should_stop = lambda self: True
Throttle.rest_secs = lambda self: next(slices) >= int(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL)
app(sys.argv[2:])
"""


def dying(real, slices, *arguments):
    real.client.close()
    command = [sys.executable, "-c", DYING, str(slices), *map(str, arguments)]
    return real.track(subprocess.Popen(command, env=real.environment(), cwd=ROOT))


@pytest.mark.parametrize(("with_daemon", "slices"), [(True, 1), (False, 3)])
def test_a_killed_delete_goes_on_and_takes_exactly_its_rows(real, with_daemon, slices):
    db, start = real.client, int(time.time()) - SECONDS
    since, until = start + 100, start + 500
    db.create_schema("S", hash_field="host", time_field="time")
    db.import_rows("S", [{"host": f"h{h:02}", "time": start + n} for h in range(HOSTS) for n in range(SECONDS)])
    db.sweep()  # nothing is then left to pack, so the slices that count are the delete's
    delete = ("delete", "--schema", "S", "--since", since, "--until", until, "--note", "request 114", "--yes")
    if with_daemon:
        victim = dying(real, slices, "node", "run")
        wait_for(db.daemon)
        assert "went away" in real.run(*delete, code=1).stderr
    else:
        victim = dying(real, slices, *delete)
    assert victim.wait() == -signal.SIGKILL
    assert HOSTS * 200 < db.count("S") < HOSTS * SECONDS

    newcomer = {"host": f"h{HOSTS - 1}", "time": since + 1, "renewed": True}
    db.put("S", newcomer, replace=True)
    assert "has not ended" in real.run("delete", "--schema", "S", "--hash", "h00", "--dry-run").stdout
    if with_daemon:
        real.start()
    else:
        real.run("sweep")
    (entry,) = wait_for(lambda: [change.after for change in changes(db, "S") if change.action == "delete"])

    assert list(db.query("S", since=since, until=until)) == [newcomer]
    assert db.count("S") == HOSTS * 200 + 1
    assert (entry["rows"], entry["note"]) == (HOSTS * 400, "request 114")
    assert sum(batch.keys for batch in ledger(db, "S") if batch.reason == "delete") == entry["rows"]
    assert problems(db) == []
