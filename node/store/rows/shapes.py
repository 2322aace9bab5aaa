"""Row bodies. A body is a JSON array of values; its shape holds the field names once for all such rows."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from node.store.engine.session import Session, to_json
from node.store.rows import blocks
from node.store.rows.blocks import DamagedBlock
from node.store.rows.columns import MIXED, Columns
from node.store.rows.keys import key_text
from node.wire.base import Fields

# Past this many, a schema's field names are really data, so its bodies become whole JSON objects.
_MOST_SHAPES = 256
WHOLE_OBJECT = 0

_decode = msgspec.json.Decoder().decode


class Shape(Struct, frozen=True, array_like=True):
    """`hash_field` and `key_field` are left out of the body, since the key already spells them."""

    names: tuple[str, ...]
    hash_field: str | None
    key_field: str | None


class Layout:
    """A shape, ready for use. `stored` has the place in the body of each field that is there."""

    def __init__(self, id: int, shape: Shape) -> None:
        self.id, self.names, self.hash_field, self.key_field = id, shape.names, shape.hash_field, shape.key_field
        in_key = (shape.hash_field, shape.key_field)
        self.stored = {name: place for place, name in enumerate(n for n in shape.names if n not in in_key)}
        self._omitted = [(place, name == shape.hash_field) for place, name in enumerate(shape.names) if name in in_key]

    def values(self, fields: Fields) -> list[Any] | Fields:
        """What the body holds."""
        if self.id == WHOLE_OBJECT:
            return fields
        values = list(fields.values())
        for place, _ in reversed(self._omitted):
            del values[place]
        return values

    def fields(self, hash: str, at: int, rest: bytes, values: list[Any]) -> Fields:
        for place, is_hash in self._omitted:
            values.insert(place, hash if is_hash else key_text(at, rest))
        return dict(zip(self.names, values, strict=True))


def layout_for(session: Session, schema_id: int, shape: Shape) -> Layout:
    """Registers a shape that is new."""
    return Layout(_register(session, schema_id, shape), shape)


def layout(session: Session, shape_id: int) -> Layout:
    if (known := session.cache.get(shape_id)) is None:
        stored = session.one("SELECT layout FROM shapes WHERE id = ?", (shape_id,))
        known = session.cache[shape_id] = Layout(shape_id, msgspec.json.decode(stored, type=Shape))
    return known


def _register(session: Session, schema_id: int, shape: Shape) -> int:
    params = (schema_id, to_json(shape))
    if known := session.one("SELECT id FROM shapes WHERE schema = ? AND layout = ?", params):
        return int(known)
    if session.one("SELECT count(*) FROM shapes WHERE schema = ?", (schema_id,)) >= _MOST_SHAPES:
        return WHOLE_OBJECT
    return int(session.one("INSERT INTO shapes (schema, layout) VALUES (?, ?) RETURNING id", params))


def unpack(session: Session, hash: str, at: int, rest: bytes, shape_id: int, body: bytes) -> Fields:
    values = _decode(body)
    return dict(values) if shape_id == WHOLE_OBJECT else layout(session, shape_id).fields(hash, at, rest, values)


def as_columns(
    session: Session,
    time_field: str | None,
    times: Sequence[int],
    rests: Sequence[bytes],
    written: Sequence[int],
    shape_ids: Sequence[int],
    values: Sequence[Any],
) -> Columns:
    """Neighbouring rows, given the shape and the decoded body of each."""
    if (shape := shape_ids[0]) == WHOLE_OBJECT or shape_ids.count(shape) < len(shape_ids):
        return Columns.of(times, rests, written, MIXED, [shape_ids, values])
    time_place = layout(session, shape).stored.get(time_field) if time_field else None
    return Columns.of(times, rests, written, shape, list(zip(*values, strict=True)), time_place)


def known_fields(session: Session, schema_id: int) -> set[str] | None:
    """Every field that the schema's rows have had; None when there were too many shapes to tell."""
    layouts = session.all("SELECT layout FROM shapes WHERE schema = ?", (schema_id,))
    if len(layouts) >= _MOST_SHAPES:
        return None
    return {name for (layout,) in layouts for name in msgspec.json.decode(layout, type=Shape).names}


def unused(session: Session) -> list[int]:
    """Scans all rows, and opens every block."""
    ids = {id for (id,) in session.all("SELECT id FROM shapes EXCEPT SELECT shape FROM rows")}
    try:
        for _, block in blocks.everything(session):
            columns = block.open(session)
            ids.difference_update([columns.shape] if columns.shape != MIXED else columns.field(0, range(block.rows)))
    except DamagedBlock:  # it may use any of them
        return []
    return sorted(ids)


def forget(session: Session, shape_ids: list[int]) -> None:
    session.run_many("DELETE FROM shapes WHERE id = ?", [(id,) for id in shape_ids])
    session.forget()
