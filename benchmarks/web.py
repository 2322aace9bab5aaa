"""A kept HTTP connection, so light that a request's time is nearly all the server's."""

import socket
from types import SimpleNamespace
from typing import Any

import httptools
import msgspec


class Connection:
    def __init__(self, address: str | tuple[str, int]) -> None:
        """The path of a Unix socket, or a host and port."""
        self._socket = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
        try:
            self._socket.connect(address)
        except OSError:
            self.close()
            raise

    def send(self, path: str, body: bytes | None = None) -> bytes:
        """A GET when there is no body. Any failure is an error."""
        parts, ends = [], []
        parser = httptools.HttpResponseParser(
            SimpleNamespace(on_body=parts.append, on_message_complete=lambda: ends.append(True))
        )
        method, body = ("GET", b"") if body is None else ("POST", body)
        head = f"{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
        self._socket.sendall(head.encode() + body)
        while not ends:
            if not (received := self._socket.recv(65536)):
                raise ConnectionError(f"{path} had no answer")
            parser.feed_data(received)
        reply = b"".join(parts)
        if parser.get_status_code() >= 300:
            raise RuntimeError(f"{path} answered {reply!r:.500}")
        return reply

    def call(self, path: str, /, **request: Any) -> Any:
        return msgspec.json.decode(self.send(path, msgspec.json.encode(request) if request else None))

    def close(self) -> None:
        self._socket.close()
