"""Row bodies. A body is a JSON array of values; its shape holds the field names once for all such rows."""

import msgspec
from msgspec import Struct

from node.store.engine.session import Session, to_json
from node.store.rows.keys import key_text
from node.wire.base import Fields

# Past this many, a schema's field names are really data, so its bodies become whole JSON objects.
_MOST_SHAPES = 256
_WHOLE_OBJECT = 0

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class Shape(Struct, frozen=True, array_like=True):
    """`hash_field` and `key_field` are left out of the body, since the key already spells them."""

    names: tuple[str, ...]
    hash_field: str | None
    key_field: str | None


class Packer:
    """Encodes the rows that have one shape."""

    def __init__(self, session: Session, schema_id: int, shape: Shape) -> None:
        self.id = _register(session, schema_id, shape)
        self._omitted = _omitted(shape)[::-1]

    def pack(self, fields: Fields) -> bytes:
        if self.id == _WHOLE_OBJECT:
            return _encode(fields)
        values = list(fields.values())
        for index, _ in self._omitted:
            del values[index]
        return _encode(values)


def _omitted(shape: Shape) -> list[tuple[int, bool]]:
    """The place of each field that the body leaves out, and whether it is the hash."""
    return [
        (index, name == shape.hash_field)
        for index, name in enumerate(shape.names)
        if name in (shape.hash_field, shape.key_field)
    ]


def _register(session: Session, schema_id: int, shape: Shape) -> int:
    params = (schema_id, to_json(shape))
    if known := session.one("SELECT id FROM shapes WHERE schema = ? AND layout = ?", params):
        return int(known)
    if session.one("SELECT count(*) FROM shapes WHERE schema = ?", (schema_id,)) >= _MOST_SHAPES:
        return _WHOLE_OBJECT
    return int(session.one("INSERT INTO shapes (schema, layout) VALUES (?, ?) RETURNING id", params))


def unpack(session: Session, hash: str, at: int, rest: bytes, shape_id: int, body: bytes) -> Fields:
    values = _decode(body)
    if shape_id == _WHOLE_OBJECT:
        return dict(values)
    # The other entries of the cache have tuples as keys.
    if (known := session.cache.get(shape_id)) is None:
        layout = session.one("SELECT layout FROM shapes WHERE id = ?", (shape_id,))
        shape = msgspec.json.decode(layout, type=Shape)
        known = session.cache[shape_id] = (shape.names, _omitted(shape))
    names, omitted = known
    for index, is_hash in omitted:
        values.insert(index, hash if is_hash else key_text(at, rest))
    return dict(zip(names, values, strict=True))


def known_fields(session: Session, schema_id: int) -> set[str] | None:
    """Every field that the schema's rows have had; None when there were too many shapes to tell."""
    layouts = session.all("SELECT layout FROM shapes WHERE schema = ?", (schema_id,))
    if len(layouts) >= _MOST_SHAPES:
        return None
    return {name for (layout,) in layouts for name in msgspec.json.decode(layout, type=Shape).names}


def unused(session: Session) -> list[int]:
    """Scans all rows."""
    return [id for (id,) in session.all("SELECT id FROM shapes EXCEPT SELECT shape FROM rows")]


def forget(session: Session, shape_ids: list[int]) -> None:
    session.run_many("DELETE FROM shapes WHERE id = ?", [(id,) for id in shape_ids])
    session.forget()
