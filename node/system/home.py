"""The folder that holds a node's data, and the lock that gives it one owner."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from node.errors import Invalid, Unavailable, quoted
from node.system import disk, home_lock, ownership
from node.system.home_lock import Holder, HomeLock

LOCK_WAIT_SECS = 30.0
LOCK_POLL_SECS = 0.01
_SOCKET_ADDRESS_BYTES = 100


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        path = path or os.environ.get("LASTDB_HOME")
        if not path:
            import platformdirs

            path = platformdirs.user_data_dir("lastdb")
        self.path = Path(path).expanduser().absolute()
        try:
            str(self.path).encode()
        except UnicodeEncodeError:
            raise Invalid(
                f"The home's path, {quoted(self.path)}, is not UTF-8.", "Rename it, or choose another with --data-dir."
            ) from None
        self.config = self.path / "config.toml"
        self.data = self.path / "data"
        self.socket = self.data / "folddb.sock"
        self.store = self.data / "lastdb.sqlite"
        self.chunks = self.data / "chunks"
        self.scratch = self.data / "scratch"
        self.log = self.data / "node.log"
        self.write_token = self.data / "write.token"
        self._lock = self.data / "owner.lock"
        self.held_lock: HomeLock | None = None  # the lock that was last taken through this object

    def create(self) -> None:
        if self.data.is_dir() or os.geteuid() == 0:
            ownership.act_for_owner(self.data if self.data.is_dir() else self.path)
        if self.data.is_dir() and self.store.exists():
            return
        disk.make_private_folder(self.data)
        self.data.chmod(0o700)
        # A folder that also holds other things is not ours to close; `data` is private either way.
        if {entry.name for entry in self.path.iterdir()} <= {self.data.name, self.config.name}:
            self.path.chmod(0o700)

    def check_destination(self, address: str) -> None:
        """For the destination of backups or of an archive."""
        if address.startswith("/") and Path(address).resolve().is_relative_to(self.data.resolve()):
            raise Invalid(f"{address} is inside the home's data folder.", "Choose a folder on another disk.")
        if address.startswith("/") and Path(address).is_file():
            raise Invalid(f"{address} is a file.", "Give a folder or s3://bucket/prefix.")

    def try_lock(self) -> HomeLock | None:
        """Take ownership if it is free."""
        self.create()
        try:
            self.held_lock = HomeLock(self._lock)
        except BlockingIOError:
            return None
        return self.held_lock

    def wait_for_lock(self, daemon_is_up: Callable[[], bool], seconds: float | None = None) -> HomeLock | None:
        """None when the holder turns out to be a daemon."""
        deadline = time.monotonic() + (seconds or LOCK_WAIT_SECS)
        self.create()
        # Those who already wait go first, or a busy process would take the lock straight back.
        if not self.is_wanted() and (lock := self.try_lock()):
            return lock
        while not daemon_is_up():
            with home_lock.trying(self.path, fcntl.LOCK_SH):
                time.sleep(LOCK_POLL_SECS)
                if lock := self.try_lock():
                    return lock
            if time.monotonic() > deadline:
                raise self.in_use()
        return None

    def is_wanted(self) -> bool:
        """Whether anyone waits for the lock. Each who does shares a second lock, on the home's folder."""
        with home_lock.trying(self.path, fcntl.LOCK_EX) as free:
            return not free

    def holder(self) -> Holder | None:
        return home_lock.holder(self._lock)

    def in_use(self) -> Unavailable:
        """For when the lock is held and no daemon answers."""
        holder = self.holder() or Holder("another process")
        if holder.daemon:
            return Unavailable(
                f"A node holds {self.path} as {holder.description}, but is not listening on its socket.",
                "If it is starting or stopping, try again. Otherwise: lastdb node restart",
                code="no_socket",
            )
        return Unavailable(
            f"{self.path} is in use by {holder.description}.",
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
