"""Failures that a user can act on. Each has a cause and a next step."""

import difflib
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


class DiskFull(NodeError):
    status = 507
    code = "disk_full"


BY_STATUS: dict[int, type[NodeError]] = {
    kind.status: kind for kind in (Invalid, NotFound, Conflict, TooLarge, Unavailable, DiskFull)
}


def quoted(value: object) -> str:
    """A user's value, cut short, for a message."""
    text = str(value).encode(errors="replace").decode()
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def command(*words: str) -> str:
    """A `lastdb` command line that is safe to paste into a shell."""
    return shlex.join(("lastdb", *words))


def close_names(name: str, known: Iterable[str]) -> list[str]:
    by_folded = {candidate.casefold(): candidate for candidate in known}
    return [by_folded[match] for match in difflib.get_close_matches(name[:200].casefold(), by_folded)]
