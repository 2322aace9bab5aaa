"""The folder that holds a node's data, and the lock that gives it one owner."""

import contextlib
import fcntl
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from node.errors import Unavailable
from node.system import disk

LOCK_WAIT_SECS = 30.0
_SOCKET_ADDRESS_BYTES = 100


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        path = path or os.environ.get("LASTDB_HOME")
        if not path:
            import platformdirs

            path = platformdirs.user_data_dir("lastdb")
        self.path = Path(path).expanduser().absolute()
        self.config = self.path / "config.toml"
        self.data = self.path / "data"
        self.socket = self.data / "folddb.sock"
        self.store = self.data / "lastdb.sqlite"
        self.chunks = self.data / "chunks"
        self.scratch = self.data / "scratch"
        self.log = self.data / "node.log"
        self._lock = self.data / "owner.lock"

    def create(self) -> None:
        if self.data.is_dir() and self.store.exists():
            return
        disk.make_private_folder(self.data)
        self.data.chmod(0o700)
        # A folder that also holds other things is not ours to close; `data` is private either way.
        if {entry.name for entry in self.path.iterdir()} <= {self.data.name, self.config.name}:
            self.path.chmod(0o700)

    def try_lock(self) -> IO[str] | None:
        """Take ownership if it is free. It ends when the file is closed or the process dies."""
        self.create()
        lock = open(self._lock, "a+", opener=disk.private_opener)  # noqa: SIM115
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        # A full disk must not keep the sweep out.
        with contextlib.suppress(OSError):
            lock.truncate(0)
            words = [Path(sys.argv[0]).name, *(word for word in sys.argv[1:6] if not word.startswith("{"))]
            os.write(lock.fileno(), f"process {os.getpid()} ({shlex.join(words)})".encode(errors="replace"))
        return lock

    def wait_for_lock(self, daemon_is_up: Callable[[], bool]) -> IO[str] | None:
        """None when the holder turns out to be a daemon."""
        deadline = time.monotonic() + LOCK_WAIT_SECS
        while time.monotonic() < deadline:
            if (lock := self.try_lock()) or daemon_is_up():
                return lock
            time.sleep(0.02)
        raise Unavailable(
            f"{self.path} is in use by {self._lock.read_text(errors='replace') or 'another process'}.",
            "Wait for it, or run `lastdb node start`: with a node running, commands do not wait for each other.",
            code="locked",
        )

    @contextlib.contextmanager
    def socket_address(self) -> Iterator[str]:
        """A path to the socket that is short enough to bind or connect to."""
        if len(os.fsencode(self.socket)) <= _SOCKET_ADDRESS_BYTES:
            yield str(self.socket)
            return
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            link = Path(folder, "data")
            link.symlink_to(self.data)
            yield str(link / self.socket.name)
