"""Functions through which SQL reads what only Python can decode."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from node.store.engine.session import Session, to_json
from node.store.expiry.spec import field_time
from node.store.rows import inbox, keys, shapes
from node.store.rows.blocks import Block, DamagedBlock, Packed


def register_functions(session: Session) -> None:
    def stored_field_time(name: str, *row: Any) -> int | None:
        is_there = row[-1] is not None  # an outer join gives nulls for a partition with no plain row
        return field_time(shapes.unpack(session, *row).get(name)) if is_there else None

    def listed(hash: str, pieces: Iterable[Packed]) -> str:
        rows = (row for piece in pieces for row in piece.plain_rows(session, hash))
        return to_json([(at, rest.decode(), *numbers, body.decode()) for at, rest, *numbers, body in rows])

    def block_rows(*columns: Any) -> str:
        """For previews. A damaged block has no row that could be read, and so none that a change could take."""
        hash, block = columns[0], Block(*columns[1:])
        with suppress(DamagedBlock):
            return listed(hash, [Packed(block, range(block.rows))])
        return "[]"

    def waiting_rows(*columns: Any) -> str:
        (part, hash), waiting = columns, inbox.look(session)
        return listed(hash, waiting.within(part, keys.FIRST, keys.END) if waiting else ())

    session.db.create_scalar_function("block_rows", block_rows)
    session.db.create_scalar_function("waiting_rows", waiting_rows)
    session.db.create_scalar_function("field_time", stored_field_time, 6, deterministic=True)  # type: ignore[arg-type]
