"""What a schema should hold, in plain Python. It shares no code with the node, and scans where the node seeks.

Times are Unix microseconds. A key is (hash, range), with None for a part that the layout lacks.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE, HOUR, DAY, YEAR = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 365 * 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
WHOLE_SCHEMA = (None, None)

# The hash field and the range field of each layout. A range field named "time" makes a time series.
LAYOUTS = {
    "HashRange": ("host", "seq"),
    "HashSeries": ("host", "time"),
    "Range": (None, "seq"),
    "Series": (None, "time"),
    "Hash": ("host", None),
    "Single": (None, None),
}


class Refused(Exception):
    """Its argument is the error code that the node should give."""


def iso(us):
    return (EPOCH + timedelta(microseconds=us)).isoformat().replace("+00:00", "Z")


def time_in(value):
    """None for a value that means never or cannot be read: either way the row stays."""
    if isinstance(value, int) and value:
        return value * (SECOND if value < 10**11 else 1000)
    try:
        return (datetime.fromisoformat(value) - EPOCH) // timedelta(microseconds=1)
    except (TypeError, ValueError):
        return None


def time_key(us):
    return f"{us // SECOND:020}" + f".{us % SECOND:06}".rstrip("0").rstrip(".")


def key_time(key):
    found = re.match(r"(\d{20})(?:\.(\d{1,6}))?", key[1] or "")
    us = found and int(found[1]) * SECOND + int((found[2] or "").ljust(6, "0"))
    return us if found and time_in("1990-01-01T00:00Z") <= us < time_in("2201-01-01T00:00Z") else None


def compact_json(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, sort_keys=True).encode()


@dataclass(frozen=True)
class Row:
    fields: dict
    written: int
    expires: int | None = None
    last: bool = False


@dataclass(frozen=True)
class Policy:
    ttl_seconds: int | None = None
    hash_partitions: list = field(default_factory=list)
    age_from: str | None = None
    keep_last: int | None = None
    max_bytes: int | None = None
    expires_field: str | None = None
    grace_seconds: int | None = None
    hash_ttl_seconds: dict = field(default_factory=dict)
    batch_size: int | None = None
    roll_up_seconds: int | None = None
    into: str | None = None

    @property
    def uses_age(self):
        return bool(self.ttl_seconds or self.hash_ttl_seconds or self.keep_last or self.max_bytes)

    @property
    def erases(self):
        return self.uses_age or bool(self.expires_field)


NO_POLICY = Policy()


@dataclass
class Table:
    """One schema."""

    name: str
    hash_field: str | None
    range_field: str | None
    policy: Policy = NO_POLICY
    clocks: object = None  # without them, no write is refused for doubt of the time
    paused: bool = False
    rows: dict = field(default_factory=dict)
    pins: frozenset = frozenset()
    # In order of creation, each with the N of its latest `last:N`.
    partitions: dict = field(default_factory=dict)
    # What the sweep has taken while the schema had a rollup.
    folded: tuple = ()

    @property
    def rollup_name(self):
        return f"{self.name}Rollup"

    def copy(self, **changes):
        return replace(self, rows=dict(self.rows), partitions=dict(self.partitions), **changes)

    @property
    def partitioned(self):
        return bool(self.hash_field and self.range_field)

    def partition(self, key):
        return key[0] if self.partitioned else None

    def key_of(self, fields):
        range = time_key(time_in(fields["time"])) if self.range_field == "time" else fields.get(self.range_field)
        return fields.get(self.hash_field), range

    def rows_of_time(self, time):
        """The keys of the rows that share the time of this key, in order."""
        return sorted(key for key in self.rows if key[0] == time[0] and key[1].partition("#")[0] == time[1])

    # When a row goes

    def pinned(self, key):
        return bool(self.pins & {WHOLE_SCHEMA, (self.partition(key), None), key})

    def policy_for(self, key):
        listed = self.policy.hash_partitions
        return self.policy if not listed or key[0] in listed else NO_POLICY

    def lifetime(self, key):
        policy = self.policy_for(key)
        return (policy.hash_ttl_seconds.get(key[0]) or policy.ttl_seconds or 0) * SECOND

    def grace(self, key):
        return (self.policy_for(key).grace_seconds or 0) * SECOND

    def governed(self, key):
        policy = self.policy_for(key)
        return not self.pinned(key) and any(
            (self.lifetime(key), policy.keep_last, policy.max_bytes, policy.expires_field)
        )

    def stamp(self, key):
        """What the row's age counts from; None when it is undated."""
        source, row = self.policy_for(key).age_from, self.rows[key]
        if source in ("key", "written"):
            return key_time(key) if source == "key" else row.written
        return source and time_in(row.fields.get(source.removeprefix("field:")))

    def ends(self, key):
        """The first instant at which the row is expired, by each reason that applies to it."""
        if self.pinned(key):
            return {}
        row, ends = self.rows[key], {}
        if self.lifetime(key) and (stamp := self.stamp(key)):
            ends["ttl"] = stamp + self.lifetime(key) + 1
        if deadlines := [at for at in (row.expires, time_in(row.fields.get(self.policy_for(key).expires_field))) if at]:
            ends["expires"] = min(deadlines)
        return ends

    def is_expired(self, key, now):
        return any(end <= now for end in self.ends(key).values())

    def expired(self, now):
        return {key for key in self.rows if self.is_expired(key, now)}

    def size(self, key):
        values = [value for name, value in self.rows[key].fields.items() if name not in ("host", "seq")]
        return len("".join(filter(None, key)).encode()) + len(compact_json(values))

    def capped(self, now, stamp):
        """The rows that a cap counts: dated, not over ten minutes ahead, unpinned and unexpired."""
        dated = [key for key in self.rows if 0 < (stamp(key) or 0) <= now + 10 * MINUTE]
        return {key for key in dated if not self.pinned(key) and not self.is_expired(key, now)}

    def over_cap(self, now, *, in_turn=True):
        """With the reason for each. Unless `in_turn`, a cap also counts the rows that an earlier cap takes."""
        policy, taken = self.policy, {}
        order = {partition: place for place, partition in enumerate(self.partitions)}

        def cap(reason, stamp, group, weight, limit):
            counted = self.capped(now, stamp) - (taken.keys() if in_turn else set())
            used = defaultdict(int)
            for key in sorted(counted, key=lambda key: (stamp(key), order[self.partition(key)], key), reverse=True):
                used[group(key)] += weight(key)
                if used[group(key)] > limit(key):
                    taken.setdefault(key, reason)

        def recency(key):
            return self.rows[key].last and (key_time(key) or self.rows[key].written)

        cap("last", recency, self.partition, lambda _: 1, lambda key: self.partitions[self.partition(key)])
        if policy.keep_last:
            cap("keep-last", self.stamp, self.partition, lambda _: 1, lambda _: policy.keep_last)
        if policy.max_bytes:
            cap("max-bytes", self.stamp, lambda key: key, self.size, lambda _: policy.max_bytes)
            oversize = {key for key in taken if self.size(key) > policy.max_bytes}
            cap("max-bytes", self.stamp, lambda key: key in oversize, self.size, lambda _: policy.max_bytes)
        return taken

    def erasable(self, now, *, in_turn=True, caps=True):
        """What a sweep takes, with the reason for each."""
        taken = self.over_cap(now, in_turn=in_turn) if caps else {}
        for key in self.rows:
            for reason, end in self.ends(key).items():
                if end + self.grace(key) <= now:
                    taken.setdefault(key, reason)
        return taken

    # Writes

    def _require_unpinned(self, key):
        if key in self.rows and self.pinned(key):
            raise Refused("pinned")

    def require_date(self, expires=None, last=False):
        by_write_time = self.policy.age_from == "written" or not (self.policy.age_from or self.range_field)
        if self.clocks and (by_write_time or expires or last):
            has_cap = self.policy.keep_last or self.policy.max_bytes
            self.clocks.require_date(ranked_by_it=last or (by_write_time and has_cap))

    def write(self, key, fields, written, now, ttl=None, *, merge=False):
        if ttl == "ephemeral":
            return
        kind, _, number = (ttl or "").partition(":")
        row = Row(fields, written, written + int(number) * 1000 if kind == "time" else None, kind == "last")
        if merge and key in self.rows and not self.is_expired(key, now):
            old = self.rows[key]
            row = replace(row if ttl else old, fields=old.fields | fields, written=written)
        elif merge and key in self.rows and not self.is_expired(key, self.clocks.for_sweep):
            raise Refused("clock_in_doubt")
        self.require_date(row.expires, row.last)
        self._require_unpinned(key)
        cap = None if self.pins & {WHOLE_SCHEMA, (self.partition(key), None)} else self.policy_for(key).max_bytes
        if cap and replace(self, rows={key: row}).size(key) > cap:
            raise Refused("too_large")
        self.rows[key] = row
        partition = self.partition(key)
        self.partitions[partition] = int(number) if kind == "last" else self.partitions.get(partition)

    def erase(self, keys):
        for key in keys:
            self._require_unpinned(key)
            del self.rows[key]
        left = {self.partition(key) for key in self.rows}
        self.partitions = {partition: n for partition, n in self.partitions.items() if partition in left}

    # Changes by the owner, each giving the table as it would then be

    def with_policy(self, policy):
        natural = "key" if self.range_field else "written"
        policy = replace(policy, age_from=(policy.age_from or natural) if policy.uses_age else None)
        policy = policy if policy.roll_up_seconds else replace(policy, into=None)
        new = self.copy(policy=policy if policy.erases else NO_POLICY)
        newly_by_key = policy.age_from == "key" and self.policy.age_from != "key"
        if newly_by_key and any(new.governed(key) and not key_time(key) for key in self.rows):
            raise Refused("undated_keys")
        return new

    def with_time_pinned(self, time, pinned):
        keys = self.rows_of_time(time)
        if not keys or (not pinned and self.pins.isdisjoint(keys)):
            return self.with_pin(time, pinned)
        return self.copy(pins=self.pins.union(keys) if pinned else self.pins.difference(keys))

    def with_pin(self, target, pinned):
        if pinned and target not in (*self.rows, WHOLE_SCHEMA, (self.partition(target), None)):
            raise Refused("not_found")
        if not pinned and target not in self.pins and self.pinned(target):
            raise Refused("pinned")
        return self.copy(pins=self.pins | {target} if pinned else self.pins - {target})
