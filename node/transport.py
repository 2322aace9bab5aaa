"""HTTP to the daemon over its socket. httptools parses; `http.client` would slow the start of every command."""

import socket
from collections.abc import Iterator

import httptools

from node.errors import Unavailable
from node.system.home import Home


class _Reply:
    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.complete = False

    def on_body(self, body: bytes) -> None:
        self.parts.append(body)

    def on_message_complete(self) -> None:
        self.complete = True


class Disconnected(Unavailable):
    code = "disconnected"

    def __init__(self) -> None:
        super().__init__(
            "The node went away before it answered, so a change may or may not have been made.",
            "Run `lastdb status`, then check the result or try again.",
        )


class Connection:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._socket: socket.socket | None = None
        self.status = 0

    def open(self) -> bool:
        """False when no daemon is listening."""
        if self._socket is not None:
            try:
                self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            except BlockingIOError:  # nothing to read, so the daemon has not hung up
                return True
            except OSError:
                pass
            self.close()
        candidate = socket.socket(socket.AF_UNIX)
        try:
            with self._home.socket_address() as address:
                candidate.connect(address)
        except (FileNotFoundError, ConnectionError, NotADirectoryError):
            candidate.close()
            return False
        self._socket = candidate
        return True

    def exchange(self, method: str, target: str, body: bytes = b"") -> Iterator[bytes]:
        """The reply's body as it arrives. There is no time limit: a write may wait for a compaction."""
        reply = _Reply()
        parser = httptools.HttpResponseParser(reply)
        head = f"{method} {target} HTTP/1.1\r\nhost: lastdb\r\ncontent-length: {len(body)}\r\n\r\n"
        try:
            if self._socket is None:
                raise Disconnected
            self._socket.sendall(head.encode() + body)
            while not reply.complete:
                if not (data := self._socket.recv(65536)):
                    raise Disconnected
                parser.feed_data(data)
                self.status = parser.get_status_code()
                yield from reply.parts
                reply.parts.clear()
        except OSError as error:
            raise Disconnected from error
        finally:
            if not reply.complete:
                self.close()

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None
