"""A group of rows in the forms that `query` and `export` give them: values that msgspec encodes as JSON objects."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import accumulate, repeat
from operator import add
from typing import Any

import msgspec

from node.store import RowGroup, RowList, Schema
from node.wire.base import Key

# Making a class takes as long as making some hundreds of dicts, so a shape that may be rare gets none.
_FEWEST_ROWS_FOR_A_CLASS = 8
_MOST_FIELDS_OF_A_CLASS = 256
_ADDED = ("_key", "_written_at", "_expires_at")

# msgspec writes a datetime just as `format_time` would, and several times as fast.
_after_epoch = datetime(1970, 1, 1, tzinfo=UTC).__add__
_microseconds = timedelta(microseconds=1).__mul__


def exported(schema: Schema, group: RowGroup | RowList) -> list[Any]:
    """Each row with its key, its write time and any lifetime of its own, which is what `import` reads back."""
    # A deadline that a policy implies is left out, since it would outlive a change to that policy.
    deadlines = [us and _after_epoch(_microseconds(us)) for us in group.expires] or repeat(None)
    added = (keys(schema, group), _datetimes(group.written), deadlines)
    if isinstance(group, RowGroup) and not group.last_n:
        return _objects(group.names + _ADDED, [*map(group.column, group.names), *added], len(group))
    rows = [
        {**row, "_key": key, "_written_at": written, "_expires_at": deadline}
        for row, key, written, deadline in zip(group.rows(), *added, strict=False)
    ]
    for row, last_n in zip(rows, group.last_n, strict=False):
        if last_n:
            row["_ttl"] = f"last:{last_n}"
    return rows


def fields(group: RowGroup | RowList, only: Sequence[str] | None = None) -> Sequence[Any]:
    """Each row's fields, or those of `only` that it has."""
    if isinstance(group, RowList):
        return [{name: row[name] for name in only if name in row} for row in group.rows()] if only else group.rows()
    names = tuple(dict.fromkeys(filter(group.names.__contains__, only))) if only else group.names
    return _objects(names, list(map(group.column, names)), len(group)) if names else [{}] * len(group)


def keys(schema: Schema, group: RowGroup | RowList) -> Iterable[Key]:
    hashes = group.hashes if isinstance(group, RowList) else repeat(group.hash)
    # A Key is made directly where that is what `schema.key` would do, which saves a call for each row.
    return map(Key if schema.partitioned else schema.key, hashes, group.key_texts())


def _datetimes(instants_us: Sequence[int]) -> Iterable[datetime]:
    if isinstance(instants_us, range):  # as the write times of one import are
        step, first = _microseconds(instants_us.step), _after_epoch(_microseconds(instants_us.start))
        return accumulate(repeat(step, len(instants_us) - 1), add, initial=first)
    return map(_after_epoch, map(_microseconds, instants_us))


def _objects(names: tuple[str, ...], columns: list[Any], count: int) -> list[Any]:
    if count >= _FEWEST_ROWS_FOR_A_CLASS and len(names) <= _MOST_FIELDS_OF_A_CLASS and (kind := _class(names)):
        return list(map(kind, *columns))
    return list(map(dict, map(zip, repeat(names), zip(*columns, strict=False))))


@lru_cache(maxsize=64)
def _class(names: tuple[str, ...]) -> type | None:
    """Its instances are quicker to make and to encode than dicts. None if msgspec refuses one of the names."""
    attributes = {f"field_{number}": name for number, name in enumerate(names)}
    try:
        return msgspec.defstruct("Record", list(attributes), rename=attributes, gc=False)
    except ValueError:
        return None
