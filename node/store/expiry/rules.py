"""A policy and its pins, compiled to the one test of expiry that reads, previews and the sweep share.

A row is expired when its value in some ordering is less than the present minus that ordering's offset for the
class of its partition. `offsets` is that table; everything else here is a view of it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from node.store.expiry.spec import LISTED, PINNED, UNLISTED, Columns, ExpirySpec
from node.store.rows.orderings import BY_DEADLINE, Ordering
from node.values.policy import Settings
from node.values.units import MINUTE_US, SECOND_US, YEAR_US

# Caps leave out rows dated later than this, so that one bad timestamp cannot push out the real rows.
AHEAD_US = 10 * MINUTE_US
# `status` counts the rows dated later than this, since their dates must be wrong.
FAR_AHEAD_US = YEAR_US


class Pins(Struct, frozen=True):
    """The pins that are wider than a row."""

    whole: bool = False
    partitions: frozenset[str] = frozenset()

    def cover(self, hash: str) -> bool:
        return self.whole or hash in self.partitions


class Bound(NamedTuple):
    ordering: Ordering
    cls: int
    below: int


def natural_age(layout: str) -> str:
    return "key" if layout in ("Range", "HashRange") else "written"


class Rules:
    def __init__(self, layout: str, policy: Settings | None, pins: Pins) -> None:
        self.policy = policy = policy or Settings()
        self.frozen = pins.whole
        scope = sorted(policy.hash_partitions or ())
        self.spec = spec = ExpirySpec(
            age_from=policy.age_from if policy.uses_age and policy.age_from else natural_age(layout),
            expires_field=policy.expires_field,
            scope=scope,
            classes=dict.fromkeys(scope, LISTED)
            | {hash: LISTED + seconds for hash, seconds in policy.hash_ttl_seconds.items()}
            | dict.fromkeys(pins.partitions, PINNED),
            keep_last=policy.keep_last,
            max_bytes=policy.max_bytes,
        )
        classes = [] if pins.whole else sorted({UNLISTED, *spec.classes.values()} - {PINNED})
        self.classes_in_scope = [cls for cls in classes if spec.covers(cls)]
        lifetimes = {cls: cls - LISTED if cls > LISTED else policy.ttl_seconds for cls in self.classes_in_scope}
        self.lifetimes_us = {cls: seconds * SECOND_US for cls, seconds in lifetimes.items() if seconds}
        # A deadline has passed at its own instant; an age only after it.
        self.offsets = {spec.ordering: self.lifetimes_us, BY_DEADLINE: dict.fromkeys(classes, -1)}
        beyond_age = policy.keep_last or policy.max_bytes or policy.expires_field is not None
        self.classes_with_a_rule = self.classes_in_scope if beyond_age else list(self.lifetimes_us)

    def bounds(self, now_us: int) -> Iterator[Bound]:
        for ordering, offsets in self.offsets.items():
            for cls, offset in offsets.items():
                yield Bound(ordering, cls, now_us - offset)

    def erasable_bounds(self, now_us: int) -> Iterator[Bound]:
        """What has been expired for longer than the grace."""
        for ordering, cls, below in self.bounds(now_us):
            yield Bound(ordering, cls, below - self.grace_us(cls))

    def cutoff_us(self, ordering: Ordering, cls: int, now_us: int) -> int:
        """Rows of the class have expired if their value in the ordering is less. 0 where none does."""
        offset = self.offsets[ordering].get(cls)
        return 0 if offset is None else max(now_us - offset, 0)

    def key_cutoff_us(self, hash: str, now_us: int) -> int:
        """The partition's dated keys before this have expired, unless pinned. 0 where age is not by key."""
        spec = self.spec
        return self.cutoff_us(spec.ordering, spec.class_and_cap(hash)[0], now_us) if spec.age_from == "key" else 0

    def latest_cutoff_us(self, now_us: int) -> int:
        """No row with this stamp or a later one has expired by its age, whatever its partition."""
        return now_us - min(self.lifetimes_us.values(), default=now_us)

    @staticmethod
    def ahead_from_us(now_us: int) -> int:
        """Caps neither count nor take the rows that are dated this late or later."""
        return now_us + AHEAD_US + 1

    def grace_us(self, cls: int) -> int:
        return (self.policy.grace_seconds or 0) * SECOND_US if self.spec.covers(cls) else 0

    def expiries(self, cls: int, stamp: int | None, deadline: int | None) -> list[int | None]:
        """The last instant at which a row is alive by its age, and by its deadline. None where nothing ends it."""
        return [
            value + offsets[cls] if value is not None and cls in offsets else None
            for offsets, value in zip(self.offsets.values(), (stamp, deadline), strict=True)
        ]

    def is_expired(self, cls: int, stamp: int | None, deadline: int | None, now_us: int) -> bool:
        if deadline is None and cls not in self.lifetimes_us:
            return False
        return any(last_us and last_us < now_us for last_us in self.expiries(cls, stamp, deadline))

    def below_sql(self, ordering: Ordering, cls: str = "p.class", now: str = ":now") -> str:
        """Null for a class that the ordering does not expire."""
        cases = "".join(f" WHEN {number} THEN {offset}" for number, offset in self.offsets[ordering].items())
        return f"({now} - CASE {cls}{cases} END)" if cases else "NULL"

    def expired_sql(self, columns: Columns, now: str = ":now") -> str:
        """1 or 0."""
        terms = [
            f"{value} < {self.below_sql(ordering, columns.cls, now)}"
            for ordering, value in zip(self.offsets, (columns.stamp, columns.deadline), strict=True)
            if self.offsets[ordering]
        ]
        return f"((({' OR '.join(terms)}) AND NOT ({columns.pinned})) IS TRUE)" if terms else "(0 + 0)"

    def expired_in(self, ordering: Ordering, now: str = ":now") -> str:
        """The expired rows of partition `p`, found by seeking in `ordering`. The two orderings do not overlap."""
        where = ordering.within(f"p.{ordering.oldest}", self.below_sql(ordering, now=now))
        if ordering is BY_DEADLINE:
            by_age = f"{self.spec.stored.stamp} < {self.below_sql(self.spec.ordering, now=now)}"
            where += f" AND ({by_age}) IS NOT TRUE"
        return where


def in_classes(column: str, classes: Iterable[int]) -> str:
    # SQLite folds an empty list into the WHERE clause, and then finds no use for a named index.
    return f"{column} IN ({', '.join(map(str, classes)) or 'NULL'})"
