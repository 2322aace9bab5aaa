"""A policy and its pins, compiled to the one test of expiry that reads, previews and the sweep share.

A row is expired when its value in some lane is less than the present minus that lane's offset for the
class of its partition. `offsets` is that table; everything else here is a view of it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from node.store.lanes import BY_DEADLINE, Lane
from node.store.marking import LISTED, PINNED, UNLISTED, Columns, Marking
from node.units import SECOND_US, YEAR_US
from node.wire.policy import Settings
from node.wire.schemas import Layout

# Caps leave out rows dated later than this: one bad timestamp must not push out the real rows.
FAR_AHEAD_US = YEAR_US


class Pins(Struct, frozen=True):
    """The pins that are wider than a row."""

    whole: bool = False
    partitions: frozenset[str] = frozenset()

    def cover(self, hash: str) -> bool:
        return self.whole or hash in self.partitions


class Bound(NamedTuple):
    lane: Lane
    cls: int
    below: int


def natural_age(layout: Layout) -> str:
    return "key" if layout in ("Range", "HashRange") else "written"


class Rules:
    def __init__(self, layout: Layout, policy: Settings | None, pins: Pins) -> None:
        self.policy = policy = policy or Settings()
        self.frozen = pins.whole
        scope = sorted(policy.hash_partitions or ())
        self.marking = marking = Marking(
            age_from=policy.age_from if policy.uses_age and policy.age_from else natural_age(layout),
            expires_field=policy.expires_field,
            scope=scope,
            classes=dict.fromkeys(scope, LISTED)
            | {hash: LISTED + seconds for hash, seconds in policy.hash_ttl_seconds.items()}
            | dict.fromkeys(pins.partitions, PINNED),
            keep_last=policy.keep_last,
            weighed=policy.max_bytes is not None,
        )
        classes = [] if pins.whole else sorted({UNLISTED, *marking.classes.values()} - {PINNED})
        self.covered = [cls for cls in classes if marking.covers(cls)]
        lifetimes = {cls: cls - LISTED if cls > LISTED else policy.ttl_seconds for cls in self.covered}
        self.lifetimes_us = {cls: seconds * SECOND_US for cls, seconds in lifetimes.items() if seconds}
        # A deadline has passed at its own instant; an age only after it.
        self.offsets = {marking.lane: self.lifetimes_us, BY_DEADLINE: dict.fromkeys(classes, -1)}
        beyond_age = policy.keep_last or policy.max_bytes or policy.expires_field is not None
        self.governed = self.covered if beyond_age else list(self.lifetimes_us)

    def bounds(self, now_us: int) -> Iterator[Bound]:
        for lane, offsets in self.offsets.items():
            for cls, offset in offsets.items():
                yield Bound(lane, cls, now_us - offset)

    def erasable_bounds(self, now_us: int) -> Iterator[Bound]:
        """What has been expired for longer than the grace."""
        for lane, cls, below in self.bounds(now_us):
            yield Bound(lane, cls, below - self.grace_us(cls))

    def grace_us(self, cls: int) -> int:
        return (self.policy.grace_seconds or 0) * SECOND_US if self.marking.covers(cls) else 0

    def expiries(self, cls: int, stamp: int | None, deadline: int | None) -> dict[Lane, int]:
        """The last instant at which a row with these marks is alive, by each lane that ends it."""
        return {
            lane: value + offsets[cls]
            for (lane, offsets), value in zip(self.offsets.items(), (stamp, deadline), strict=True)
            if value is not None and cls in offsets
        }

    def is_expired(self, cls: int, stamp: int | None, deadline: int | None, now_us: int) -> bool:
        if deadline is None and cls not in self.lifetimes_us:
            return False
        return any(last_us < now_us for last_us in self.expiries(cls, stamp, deadline).values())

    def below_sql(self, lane: Lane, cls: str = "p.class", now: str = ":now") -> str:
        """Null for a class that the lane does not expire."""
        cases = "".join(f" WHEN {number} THEN {offset}" for number, offset in self.offsets[lane].items())
        return f"({now} - CASE {cls}{cases} END)" if cases else "NULL"

    def expired_sql(self, columns: Columns, now: str = ":now") -> str:
        """1 or 0."""
        terms = [
            f"{value} < {self.below_sql(lane, columns.cls, now)}"
            for lane, value in zip(self.offsets, (columns.stamp, columns.deadline), strict=True)
            if self.offsets[lane]
        ]
        return f"((({' OR '.join(terms)}) AND NOT ({columns.pinned})) IS TRUE)" if terms else "(0 + 0)"

    def expired_in(self, lane: Lane, now: str = ":now") -> str:
        """The expired rows of partition `p`, found by seeking in `lane`. The two lanes do not overlap."""
        where = lane.within(f"p.{lane.head}", self.below_sql(lane, now=now))
        if lane is BY_DEADLINE:
            by_age = f"{self.marking.stored.stamp} < {self.below_sql(self.marking.lane, now=now)}"
            where += f" AND ({by_age}) IS NOT TRUE"
        return where


def in_classes(column: str, classes: Iterable[int]) -> str:
    # SQLite folds an empty list into the WHERE clause, and then finds no use for a named index.
    return f"{column} IN ({', '.join(map(str, classes)) or 'NULL'})"
