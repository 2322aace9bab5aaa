"""What a policy needs stored in advance: each row's expiry columns, and each partition's class and caps.

The expiry columns are `stamp` (where the row's age counts from), `deadline` and `undated`.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from node.errors import Invalid
from node.store.rows.orderings import BY_KEY, BY_STAMP, NEVER, PINNED_ROW, UNDATED_KEY, Ordering
from node.values.times import parse_time_us
from node.wire.base import Fields

# A partition with a lifetime of its own has the class LISTED + that many seconds.
PINNED, UNLISTED, LISTED = -1, 0, 1
UNREADABLE = -1


def field_time(value: Any) -> int | None:
    """None means never."""
    if value is None or (value in ("", 0, "0", "0.0") and value is not False):
        return None
    try:
        return parse_time_us(value)
    except Invalid:
        return UNREADABLE


class Columns(NamedTuple):
    """SQL for a row's expiry columns."""

    stamp: str
    deadline: str
    undated: str
    cls: str
    pinned: str = f"r.exempt >= {PINNED_ROW}"


class ExpirySpec(Struct, dict=True):
    age_from: str
    expires_field: str | None = None
    scope: list[str] = []
    classes: dict[str, int] = {}
    keep_last: int | None = None
    max_bytes: int | None = None

    @cached_property
    def packs(self) -> bool:
        """Whether a row's key is enough to tell when it expires, so that a block need store nothing else for that."""
        return self.age_from == "key" and self.expires_field is None

    @cached_property
    def ordering(self) -> Ordering:
        return BY_KEY if self.age_from == "key" else BY_STAMP

    @cached_property
    def age_field(self) -> str | None:
        return self.age_from.partition(":")[2] or None

    @cached_property
    def _scope(self) -> frozenset[str]:
        return frozenset(self.scope)

    def covers(self, cls: int) -> bool:
        return cls >= (LISTED if self.scope else UNLISTED)

    def class_and_cap(self, hash: str) -> tuple[int, int | None]:
        cls = self.classes.get(hash, UNLISTED)
        return cls, self.keep_last if self.covers(cls) else None

    def indexes_rows_as(self, other: "ExpirySpec") -> bool:
        return (self.age_from, self.expires_field) == (other.age_from, other.expires_field) and (
            self.expires_field is None or self.scope == other.scope
        )

    def expiry_of(
        self, hash: str, at: int, dated: bool, written: int, expires: int | None, fields: Fields
    ) -> tuple[int | None, int | None, bool]:
        """The expiry columns of a row that is being written. `derived` does the same in SQL, for stored rows."""
        stamp: int | None
        if self.age_from == "key":
            stamp = at if dated else UNREADABLE
        else:
            stamp = field_time(fields.get(self.age_field)) if self.age_field else written
        undated = stamp == UNREADABLE
        if self.expires_field is not None and (not self.scope or hash in self._scope):
            deadline = field_time(fields.get(self.expires_field))
            if deadline == UNREADABLE:
                undated = True
            elif deadline is not None:
                expires = min(deadline, expires or NEVER)
        return None if stamp == UNREADABLE else stamp, expires, undated

    @cached_property
    def stored(self) -> Columns:
        stamp = f"iif(r.exempt & {UNDATED_KEY}, NULL, r.at)" if self.age_from == "key" else "r.stamp"
        return Columns(stamp, "r.deadline", "r.undated", "p.class")

    @cached_property
    def derived(self) -> Columns:
        """The columns worked out from the rows themselves, whatever is stored."""
        if self.age_field:
            stamp = f"nullif({_field_time(self.age_field)}, {UNREADABLE})"
            undated = f"{_field_time(self.age_field)} IS {UNREADABLE}"
        elif self.age_from == "key":
            stamp, undated = self.stored.stamp, f"r.exempt & {UNDATED_KEY}"
        else:
            stamp, undated = "r.written", "0"
        deadline = "r.expires"
        if self.expires_field is not None:
            time = _field_time(self.expires_field)
            if self.scope:
                time = f"iif({_hash_in(self.scope)}, {time}, NULL)"
            readable = f"coalesce(nullif({time}, {UNREADABLE}), {NEVER})"
            deadline = f"nullif(min({readable}, coalesce(r.expires, {NEVER})), {NEVER})"
            undated = f"({undated} OR {time} IS {UNREADABLE})"
        return Columns(stamp, deadline, f"({undated})", self._derived_class())

    def _derived_class(self) -> str:
        members: dict[int, list[str]] = {}
        for hash, cls in self.classes.items():
            members.setdefault(cls, []).append(hash)
        cases = "".join(f" WHEN {_hash_in(hashes)} THEN {cls}" for cls, hashes in members.items())
        return f"CASE{cases} ELSE {UNLISTED} END" if cases else f"({UNLISTED} + 0)"


def _literal(text: str) -> str:
    # apsw's format_sql_value nests an expression for each NUL, and SQLite allows a depth of only 1,000.
    return f"CAST(x'{text.encode().hex()}' AS TEXT)"


def _field_time(name: str) -> str:
    return f"field_time({_literal(name)}, p.hash, r.at, r.rest, r.shape, r.body)"


def _hash_in(hashes: Iterable[str]) -> str:
    return f"p.hash IN ({', '.join(map(_literal, hashes))})"
