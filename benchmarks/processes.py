"""Running commands and servers."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

Words = Sequence[str | Path]

# A child's peak memory starts at its parent's, so a small process has to stand in between.
_LAUNCHER = """
import os, sys, time
began = time.monotonic()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.monotonic() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    secs: float
    peak_bytes: int


def script(name: str) -> Path:
    return Path(sys.executable).with_name(name)


def environment(**extra: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("LASTDB_")} | extra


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
            raise RuntimeError(f"{' '.join(map(str, words))} failed: {errors.read(2000).decode(errors='replace')}")
    return Cost(float(figures[0]), int(figures[1]))


@contextmanager
def server(
    words: Words, ready: Callable[[], object], stop: signal.Signals = signal.SIGTERM, **options: Any
) -> Iterator[int]:
    """Gives the process id once `ready` is true, and stops the process afterwards."""
    with tempfile.TemporaryFile() as log, subprocess.Popen(words, stdout=log, stderr=log, **options) as process:
        try:
            deadline = time.monotonic() + 60
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{words[0]} did not start: {log.read().decode(errors='replace')}")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.send_signal(stop)
            process.wait()
