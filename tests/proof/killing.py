"""Running a command with no daemon, and killing it at each of its steps in turn."""

import multiprocessing
import os
import signal
import sys
from itertools import count

from lastdb_cli.main import app
from node.retention.throttle import Throttle
from node.store.engine.writer import WriteEngine
from node.store.rows import erase
from node.system import disk

# Each run is forked from one process that has done the imports, which makes hundreds of them affordable.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["pytest", "lastdb_cli.main", "node.client.in_process"])


def _run(arguments, fatal_step, short_slices):
    steps = count()
    if short_slices:
        Throttle.should_stop, erase._ENOUGH_WORK = lambda throttle: True, 0

    def step():
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    sync, commit = disk.sync, WriteEngine._commit
    disk.sync = lambda path: (step(), sync(path))
    WriteEngine._commit = lambda *arguments: (step(), commit(*arguments))
    sys.addaudithook(lambda event, _: step() if event == "os.rename" else None)
    sys.stdout = sys.stderr
    app(arguments)


def is_killed_at(step, home, *arguments, short_slices=False):
    """A step is a commit, a rename or a sync of a file. False when the command has fewer, and so succeeds."""
    command = ["--data-dir", str(home), *map(str, arguments)]
    process = _PROCESSES.Process(target=_run, args=(command, step, short_slices))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0
