"""A group of rows in the forms that `query` and `export` give them: values that msgspec encodes as JSON objects."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from node.store import RowGroup, Schema
from node.wire.base import Key

# Making a class takes as long as making some hundreds of dicts, so a shape that may be rare gets none.
_FEWEST_ROWS_FOR_A_CLASS = 8
_MOST_FIELDS_OF_A_CLASS = 256
_ADDED = ("_key", "_written_at", "_expires_at")

# msgspec writes a datetime just as `format_time` would, and several times as fast.
_after_epoch = datetime(1970, 1, 1, tzinfo=UTC).__add__
_microseconds = timedelta(microseconds=1).__mul__


def exported(schema: Schema, group: RowGroup) -> list[Any]:
    """Each row with its key, its write time and any lifetime of its own, which is what `import` reads back."""
    # A deadline that a policy implies is left out, since it would outlive a change to that policy.
    deadlines = [us and _after_epoch(_microseconds(us)) for us in group.expires] or repeat(None)
    added = (keys(schema, group), map(_after_epoch, map(_microseconds, group.written)), deadlines)
    names, columns = group.names + _ADDED, [*map(group.column, group.names), *added]
    if not group.last_n:
        return _objects(names, columns, len(group))
    rows = _dicts(names, columns)
    return [row | {"_ttl": f"last:{n}"} if n else row for row, n in zip(rows, group.last_n, strict=True)]


def fields(group: RowGroup, only: Sequence[str] | None = None) -> list[Any]:
    """Each row's fields, or those of `only` that it has."""
    names = tuple(dict.fromkeys(filter(group.names.__contains__, only))) if only else group.names
    return _objects(names, list(map(group.column, names)), len(group)) if names else [{}] * len(group)


def keys(schema: Schema, group: RowGroup) -> Iterable[Key]:
    if schema.is_series:
        return map(Key, repeat(group.hash if schema.partitioned else None), group.key_texts())
    return map(schema.key, repeat(group.hash), group.key_texts())


def _objects(names: tuple[str, ...], columns: list[Any], count: int) -> list[Any]:
    is_worth_it = count >= _FEWEST_ROWS_FOR_A_CLASS and len(names) <= _MOST_FIELDS_OF_A_CLASS
    return list(map(kind, *columns)) if is_worth_it and (kind := _class(names)) else _dicts(names, columns)


def _dicts(names: tuple[str, ...], columns: list[Any]) -> list[Any]:
    return list(map(dict, map(zip, repeat(names), zip(*columns, strict=False))))


@lru_cache(maxsize=64)
def _class(names: tuple[str, ...]) -> type | None:
    """Its instances are quicker to make and to encode than dicts. None if msgspec refuses one of the names."""
    attributes = {f"field_{number}": name for number, name in enumerate(names)}
    try:
        return msgspec.defstruct("Record", list(attributes), rename=attributes, gc=False)
    except ValueError:
        return None
