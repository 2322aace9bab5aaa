"""Erasing rows on request."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from node.values import limits
from node.wire.base import Key, Reply
from node.wire.retention import Confirmation
from node.wire.rows import Time

_Text = Annotated[str, Meta(max_length=limits.NOTE_CHARS)]


class Delete(Confirmation):
    """One row by its whole key, or a partition, or a span of time in one partition or in all.

    Anything but one row needs `confirm_expire_existing`. `user` is whoever asks, for the audit.
    """

    schema: str
    hash: str | None = None
    range: str | None = None
    since: Time | None = None
    until: Time | None = None
    note: _Text | None = None
    user: _Text | None = None


class Remnant(Struct):
    """A place that a delete does not reach, and that may have something of its rows.

    "unfinished" is another delete of the schema, which keeps its key until it ends. "damage" is a damaged block.
    """

    kind: Literal["rollup", "archive", "backup", "policy", "unfinished", "damage"]
    name: str


class Deleted(Reply, kw_only=True):
    """In a dry run, `rows_erased` are those that would be. `key` is there when the request named one row.

    `rows_left` match the request and are still stored, because they were written or pinned after it began.
    """

    schema: str
    rows_erased: int
    rows_left: int
    existed: bool
    dry_run: bool
    key: Key | None
    remnants: list[Remnant]
    skips_undated: bool
