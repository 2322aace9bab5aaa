"""Failures that a user can act on. Each has a cause and a next step."""

import errno
import shlex
from collections.abc import Iterable
from typing import Any


class NodeError(Exception):
    """`code` and `status` are those of the HTTP reply; `hint` is its `try`."""

    status = 500
    code = "internal"

    def __init__(
        self, message: str, hint: str, *, code: str | None = None, details: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code or self.code
        self.details = details or {}

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle would call the constructor with `args`, which are not the arguments of any of these classes."""
        return _blank, (type(self), *self.args), vars(self)

    def document(self) -> dict[str, Any]:
        return {"ok": False, "error": self.code, "message": self.message, "try": self.hint, **self.details}

    @staticmethod
    def from_document(status: int, document: dict[str, Any]) -> "NodeError":
        kinds = (Invalid, NotFound, Conflict, TooLarge, Unavailable, DiskFull)
        kind = next((kind for kind in kinds if kind.status == status), NodeError)
        _, code, message, hint = (document.pop(name) for name in ("ok", "error", "message", "try"))
        return kind(message, hint, code=code, details=document)


def _blank(kind: type[NodeError], *args: object) -> NodeError:
    return kind.__new__(kind, *args)


class Invalid(NodeError):
    status = 400
    code = "invalid"


class NotFound(NodeError):
    status = 404
    code = "not_found"


class Conflict(NodeError):
    status = 409
    code = "conflict"


class TooLarge(NodeError):
    status = 413
    code = "too_large"


class Unavailable(NodeError):
    status = 503
    code = "unavailable"


class NotRunning(Unavailable):
    code = "not_running"

    def __init__(self) -> None:
        super().__init__("The node is not running.", "lastdb node start")


class Stopping(Unavailable):
    code = "stopping"

    def __init__(self) -> None:
        super().__init__("The node stopped before this was done.", "Run it again.")


class TimedOut(Unavailable):
    code = "timeout"

    def __init__(self) -> None:
        super().__init__(
            "The node did not answer in time. A change that was sent may still be made.",
            "Run `lastdb status`. If that gets no answer either, the node is frozen: see docs/operations.md.",
        )


class DiskFull(NodeError):
    status = 507
    code = "disk_full"


def from_os_error(error: OSError) -> NodeError:
    cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    cause = cause.encode(errors="replace").decode()
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull(cause, "Free some space, then try again.")
    return Unavailable(cause, "Check that path and its permissions, then try again.", code="io_error")


def quoted(value: object) -> str:
    """A user's value, cut short, for a message."""
    text = str(value).encode(errors="replace").decode()
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def command(*words: str) -> str:
    """A `lastdb` command line that is safe to paste into a shell."""
    return shlex.join(("lastdb", *words))


def close_names(name: str, known: Iterable[str]) -> list[str]:
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in known}
    return [by_folded[match] for match in difflib.get_close_matches(name[:200].casefold(), by_folded)]
