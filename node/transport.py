"""HTTP to the daemon over its socket. httptools parses; `http.client` would slow the start of every command."""

import os
import socket
from collections.abc import Callable, Iterator
from functools import partial

import httptools

from node.errors import TimedOut, Unavailable, from_os_error
from node.system.home import Home

_FIRST_BYTES = 64 * 1024
# A program may have asked to be killed by SIGPIPE, which a daemon that has gone away would then do.
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class _Reply:
    """The parser's callbacks are built-in methods, since it would turn a Ctrl-C in Python code into its own error."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.complete: list[bool] = []
        self.on_body = self.parts.append
        self.on_message_complete = partial(self.complete.append, True)


class Disconnected(Unavailable):
    code = "disconnected"

    def __init__(self) -> None:
        super().__init__(
            "The node went away before it answered, so a change may or may not have been made.",
            "Run `lastdb status`, then check the result or try again.",
        )


class Undelivered(Disconnected):
    """The daemon hung up before it had read the whole request, so nothing was done."""


class Connection:
    """For one request at a time, in the process that made it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._socket: socket.socket | None = None
        self._pid = os.getpid()
        self.status = 0

    def open(self) -> bool:
        """False when no daemon is listening."""
        self.close()
        self._socket = candidate = socket.socket(socket.AF_UNIX)
        candidate.setblocking(False)  # or a frozen daemon's full queue would keep this waiting for ever
        try:
            with self._home.socket_address() as address:
                candidate.connect(address)
        except OSError as error:
            self.close()
            if isinstance(error, FileNotFoundError | ConnectionError | NotADirectoryError):
                return False
            if isinstance(error, BlockingIOError):
                raise Unavailable("The node is not taking connections.", "Try again later.", code="busy") from None
            raise from_os_error(error) from error
        return True

    def exchange(
        self,
        method: str,
        target: str,
        body: bytes = b"",
        timeout: float | None = None,
        keep_waiting: Callable[[], bool] = bool,
    ) -> Iterator[bytes]:
        """The reply's body as it arrives. After `timeout` seconds of silence, `keep_waiting` decides."""
        reply = _Reply()
        parser = httptools.HttpResponseParser(reply)
        head = f"{method} {target} HTTP/1.1\r\nhost: lastdb\r\ncontent-length: {len(body)}\r\n\r\n"
        self.status = 0
        try:
            if (line := self._socket) is None or self._pid != os.getpid():
                raise Undelivered
            if line.gettimeout() != timeout:
                line.settimeout(timeout)
            line.sendall(head.encode() + body[:_FIRST_BYTES], _NO_SIGPIPE)
            if len(body) > _FIRST_BYTES:  # which is not worth copying
                line.sendall(memoryview(body)[_FIRST_BYTES:], _NO_SIGPIPE)
            while not reply.complete:
                try:
                    data = line.recv(65536)
                except TimeoutError as error:
                    if _is_socket_timeout(error) and keep_waiting():
                        continue
                    raise
                if not data:
                    raise Disconnected
                parser.feed_data(data)
                self.status = parser.get_status_code()
                yield from reply.parts
                reply.parts.clear()
                if not reply.complete and self._pid != os.getpid():  # a stream that a child has inherited
                    raise Disconnected
        except OSError as error:
            if _is_socket_timeout(error):
                raise TimedOut from None
            if error.errno is None:
                raise
            # A Unix socket is reset, and not just closed, only if its peer left some of the request unread.
            raise (Undelivered if isinstance(error, ConnectionError) and not self.status else Disconnected) from error
        finally:
            # The rest of this reply must never be taken for the next one.
            if not reply.complete:
                self.close()

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None


def _is_socket_timeout(error: OSError) -> bool:
    """The socket's own time limit, and not an error that the program raised from a signal handler."""
    return isinstance(error, TimeoutError) and error.__traceback__ is not None and error.__traceback__.tb_next is None
