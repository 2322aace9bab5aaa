"""What a rollup and `stats` should say, worked out from every row that the sweep has ever taken."""

from collections import defaultdict
from typing import NamedTuple

from model import SECOND, key_time, time_in

MONDAY = time_in("1990-01-01T00:00Z")
# Its values are numbers, text that is not a number, nulls and absent.
FIELD = "seen"


class Sample(NamedTuple):
    hash: str | None
    at: int
    fields: dict
    period_secs: int | None = None


def samples(table, keys):
    return tuple(Sample(key[0], key_time(key), table.rows[key].fields, table.policy.roll_up_seconds) for key in keys)


def displaced(table, key, fields, now):
    """An expired row still counts if a merge would drop some of its fields."""
    waits = table.policy.into and key in table.rows and table.is_expired(key, now)
    return samples(table, [key]) if waits and table.rows[key].fields.keys() - fields.keys() else ()


def period(sample):
    return sample.hash, sample.at - (sample.at - MONDAY) % (sample.period_secs * SECOND)


def as_sample(table, fields):
    key = table.key_of(fields)
    return Sample(key[0], key_time(key), fields, table.policy.roll_up_seconds)


def was_folded(table, fields):
    return any(each[:2] == as_sample(table, fields)[:2] for each in table.folded)


def is_summarised(table, fields):
    """Whether a number has been folded into the row's period, from its time or later."""
    row = as_sample(table, fields)
    later = (each for each in table.folded if period(each) == period(row) and each.at >= row.at)
    return any(type(each.fields.get(name)) is int for each in later for name in (FIELD, "until"))


def grouped(many, key):
    groups = defaultdict(list)
    for sample in many:
        groups[key(sample)].append(sample)
    return groups


def summary(many):
    """Count, min, max, sum and last, or None."""
    timed = [(each.at, each.fields[FIELD]) for each in many if type(each.fields.get(FIELD)) is int]
    values = [value for _, value in timed]
    return (len(values), min(values), max(values), sum(values), max(timed)[1]) if values else None


def rollup_rows(table):
    """By partition and start: the rows that went in, their summary, and their text if it did not vary."""
    periods = grouped(table.folded, period)
    texts = {key: {each.fields.get("text") for each in many} for key, many in periods.items()}
    return {
        key: (len(many), summary(many), texts[key].pop() if len(texts[key]) == 1 else None)
        for key, many in periods.items()
    }


def stats(table, now):
    """The summary of each partition, and how many values are skipped."""
    rolls_up = bool(table.policy.into)
    counted = samples(table, table.rows.keys() - (set() if rolls_up else table.expired(now)))
    counted += table.folded * rolls_up
    found = {hash: summary(many) for hash, many in grouped(counted, lambda each: each.hash).items()}
    return {hash: each for hash, each in found.items() if each}, sum(type(s.fields.get(FIELD)) is str for s in counted)


def stored_rollup_rows(node, table):
    parts = [f"{FIELD}_{part}" for part in ("count", "min", "max", "sum", "last")]
    return {
        (row.get("host"), time_in(row["time"])): (
            row["_rows"],
            tuple(row[part] for part in parts) if parts[0] in row else None,
            row.get("text"),
        )
        for row in node.query(table.rollup_name)
    }


def answered_stats(node, table):
    reply = node.stats(table.name, FIELD, by=["host"] * table.partitioned)
    groups = {each.by.get("host"): (each.count, each.min, each.max, each.sum, each.last) for each in reply.groups}
    return groups, reply.skipped
