"""The lock that gives a home one owner, and what its file says about that owner."""

import contextlib
import fcntl
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import msgspec

from node import __version__
from node.system import disk, environment


class Holder(msgspec.Struct):
    """`restart` is the command that restarts a daemon which a service manager or a container looks after."""

    description: str
    version: str | None = None
    daemon: bool = False
    pid: int | None = None
    pid_space: str = ""
    restart: str | None = None
    sweeps: bool = True

    @property
    def can_be_signalled(self) -> bool:
        """In another container or on another machine, the same number means some other process."""
        return self.pid_space == _pid_space()


class HomeLock:
    """An `flock`, so it ends with its process at the latest."""

    def __init__(self, path: Path) -> None:
        """Raises BlockingIOError when the lock is taken."""
        self.path = path
        self.file = open(path, "ab", buffering=0, opener=disk.private_opener)  # noqa: SIM115
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BaseException:
            self.file.close()
            raise
        self.sign(daemon=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def sign(self, *, daemon: bool) -> None:
        """Say in the file who holds it."""
        words = [Path(sys.argv[0]).name, *(word for word in sys.argv[1:6] if not word.startswith("{"))]
        description = f"process {os.getpid()} ({shlex.join(words)})".encode(errors="replace").decode()
        me = Holder(description, __version__, daemon, os.getpid(), _pid_space())
        if daemon:
            me.restart, me.sweeps = _restart_command(), environment.sweep_enabled()
        # A full disk must not keep the sweep out.
        with contextlib.suppress(OSError):
            self.file.truncate(0)
            self.file.write(msgspec.json.encode(me))

    def close(self) -> None:
        if not self.file.closed:
            # Closing alone would leave the lock with any child that has inherited the file.
            with self.file:
                fcntl.flock(self.file, fcntl.LOCK_UN)


def holder(path: Path) -> Holder | None:
    """None when the lock is free."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), trying(path, fcntl.LOCK_SH) as free:
        if not free:
            record = path.read_bytes()
            try:
                return msgspec.json.decode(record, type=Holder)
            except msgspec.DecodeError:  # version 0.1 wrote only a description, and a full disk leaves nothing
                return Holder(record.decode(errors="replace") or "another process", "0.1.0" if record else None)
    return None


@contextlib.contextmanager
def trying(path: Path, mode: int) -> Iterator[bool]:
    """Whether a file or folder could be locked at once. If so, it stays locked until the block ends."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            locked = True
        except BlockingIOError:
            locked = False
        yield locked
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _pid_space() -> str:
    return f"{os.uname().nodename} {os.path.realpath('/proc/self/ns/pid').rpartition('/')[2]}"


def _restart_command() -> str | None:
    if os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid()):
        return "systemctl --user restart lastdb"
    if os.environ.get("XPC_SERVICE_NAME") == "lastdb":
        return f"launchctl kickstart -k gui/{os.getuid()}/lastdb"
    return "Restart its container." if os.getpid() == 1 else None
