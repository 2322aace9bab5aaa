"""Running commands and servers."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

Words = Sequence[str | Path]
Process = subprocess.Popen[bytes]

_PATIENCE_SECS = 30

# A child's peak memory starts at its parent's, so a small process has to stand in between.
_LAUNCHER = """
import os, sys, time
began = time.monotonic()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.monotonic() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    secs: float
    peak_bytes: int


class NotInstalled(Exception):
    pass


def program(name: str, package: str, *folders: Path) -> Path:
    if found := shutil.which(name, path=os.pathsep.join([*map(str, folders), *os.get_exec_path()])):
        return Path(found)
    raise NotInstalled(f"{name} is not on the PATH. Try: apt-get install {package}")


def output(*words: str | Path) -> str:
    return subprocess.check_output(words, text=True, env=environment())


def environment() -> dict[str, str]:
    """Without the variables that would change a contender's settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("LASTDB_", "INFLUXDB_"))}


def cost(words: Words, stdin: Iterable[bytes] = ()) -> Cost:
    """Run a command to its end, discarding its output."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *words]
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            launcher, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment()
        ) as process:
            with suppress(BrokenPipeError):  # its own message, below, says more
                process.stdin.writelines(stdin)
            figures = process.communicate()[0].split()
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{Path(words[0]).name} failed: {errors.read()[-1000:].decode(errors='replace')}")
    return Cost(float(figures[0]), int(figures[1]))


@contextmanager
def server(
    words: Words, ready: Callable[[], object], stop: signal.Signals = signal.SIGTERM, **options: Any
) -> Iterator[Process]:
    """Gives the process once `ready` no longer raises an error, and stops it afterwards."""
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, **{"stdout": log, "stderr": log, "env": environment(), **options}) as process,
    ):
        try:
            deadline = time.monotonic() + _PATIENCE_SECS
            while not _succeeds(ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{words[0]} did not start: {log.read().decode(errors='replace')}")
                time.sleep(0.02)
            yield process
        finally:
            if process.stdin:
                process.stdin.close()
            process.send_signal(stop)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_PATIENCE_SECS)
            process.kill()


def helper(words: Words, ready: Callable[[], object] = lambda: None, **options: Any) -> AbstractContextManager[Process]:
    """A process to talk to through its standard input and output."""
    return server(words, ready, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)


def ask(process: Process, line: object = None) -> None:
    """Send a helper the line, if there is one, and wait for the empty line with which it answers."""
    if line is not None:
        os.write(process.stdin.fileno(), f"{line}\n".encode())
    if process.stdout.readline() != b"\n":
        raise RuntimeError(f"{' '.join(map(str, process.args))} did not answer")


def _succeeds(attempt: Callable[[], object]) -> bool:
    with suppress(Exception):
        attempt()
        return True
    return False
