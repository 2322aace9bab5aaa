"""The addresses that the daemon listens on: the socket in its home, and TCP ports."""

import os
import socket
import stat

from node.errors import Conflict
from node.system import disk, ownership
from node.system.home import Home


class HomeSocket:
    """The socket's file. Anyone may remove or replace it while the daemon runs."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._bound: disk.Identity | None = None

    @property
    def in_place(self) -> bool:
        return self._bound is not None and disk.identity(self._home.socket) == self._bound

    def bind(self) -> socket.socket:
        path = self._home.socket
        self._clear_stale()
        listener = socket.socket(socket.AF_UNIX)
        with self._home.socket_address() as address:
            listener.bind(address)
        self._bound = disk.identity(path)
        path.chmod(0o600)
        ownership.hand_over(path)
        return listener

    def remove(self) -> None:
        if self.in_place:
            self._home.socket.unlink(missing_ok=True)

    def _clear_stale(self) -> None:
        """Remove the socket that a crash left. Anything else at its path is someone else's."""
        path = self._home.socket
        if not os.path.lexists(path):
            return
        if not stat.S_ISSOCK(path.lstat().st_mode):
            raise Conflict(f"{path} is not a socket, and the node needs that name.", "Move it away.")
        with socket.socket(socket.AF_UNIX) as probe, self._home.socket_address() as address:
            probe.setblocking(False)
            try:
                probe.connect(address)
            except ConnectionRefusedError:
                path.unlink()
                return
            except BlockingIOError:  # a server is there, with a full queue
                pass
        raise Conflict(
            f"Another server answers on {path}. It was left as it is.",
            "Stop that server, or choose another home with --data-dir.",
            code="socket_in_use",
        )


def bind_port(home: Home, setting: str, address: tuple[str, int]) -> socket.socket:
    """`setting` is the key of config.toml that asks for it."""
    host, port = address
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Conflict(
            f"Cannot listen on {host}:{port} for {setting}: {error.strerror}.", f"Change {setting} in {home.config}."
        ) from None
