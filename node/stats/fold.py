"""Folding the rows that the sweep takes into their rollup, in the transaction that erases them."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache

from node.errors import NodeError, command
from node.stats import chain
from node.stats.columns import Rows
from node.stats.rollup_rows import Periods, merged, roll
from node.stats.summary import PERIOD, ROWS
from node.store import NewRows, Schema, Writing
from node.values.times import format_time
from node.wire.base import Fields

# Partitions share their periods.
_time_text = lru_cache(maxsize=1024)(format_time)


def target(tx: Writing, schema: Schema) -> Schema | None:
    """Where the schema's rows go, if it has a rollup. Raises if they cannot, so that the sweep keeps them."""
    into = chain.target_of(tx, schema, schema.policy)
    if into and into.pins.whole:
        raise _pinned(schema, into, "it is pinned")
    return into


def _pinned(schema: Schema, into: Schema, cause: str) -> NodeError:
    return chain.unfit(schema, into, cause, command("schema-retention", "get", "--schema", into.label))


def fold(tx: Writing, schema: Schema, into: Schema, groups: Iterable[Rows], now_us: int) -> None:
    hash_field, time_field = key_fields = chain.key_fields(schema)
    partitions: dict[str, Periods] = {}
    roll(groups, chain.period_secs(schema), key_fields, partitions)
    writer = tx.rows(into, now_us)
    hashes, edges, times, rows = list[str](), [0], list[int](), list[Fields]()
    for hash, periods in sorted(partitions.items()):
        if into.pins.cover(hash):
            raise _pinned(schema, into, "a partition that it must write is pinned")
        key = {hash_field: hash} if hash_field else {}
        starts = sorted(periods)
        late = bisect_right(starts, writer.last_time(hash))
        for start_us in starts[:late]:
            address, row = (hash, (start_us, b"")), periods[start_us]
            # Even an expired row is added to, since it may be waiting to roll up in its turn.
            if old := writer.find(address):
                if old.pinned_in(into):
                    raise _pinned(schema, into, f"its row for {_time_text(start_us)} is pinned")
                if not (fields := writer.fields(old)).keys() >= {PERIOD, ROWS}:
                    remedy = command("delete", "--schema", into.label, *into.key(hash, old.key_text).options())
                    raise chain.unfit(schema, into, f"it has a row that no rollup wrote, which `{remedy}` removes")
                row = merged(fields, row, key_fields)
            writer.put(address, {**key, time_field or "": _time_text(start_us), **row}, now_us, old)
        if fresh := starts[late:]:
            hashes.append(hash)
            times += fresh
            edges.append(len(times))
            rows += [{**key, time_field or "": _time_text(start_us), **periods[start_us]} for start_us in fresh]
    if rows:
        new = NewRows(hashes, edges, times, ())
        new.set_fields(rows)
        left, _ = writer.append(new, [now_us] * len(rows))
        addresses = list(new.addresses()) if left else []
        for place in left:
            writer.put(addresses[place], rows[place], now_us, None)
