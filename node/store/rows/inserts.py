"""Inserting plain rows, many to a statement, since running a statement costs more than one more row in it."""

from functools import cache
from itertools import chain
from typing import Any

from node.store.engine.session import Session

_ROWS_A_STATEMENT = 64


def insert(
    session: Session, names: tuple[str, ...], rows: list[tuple[Any, ...]], constants: tuple[tuple[str, str], ...] = ()
) -> None:
    """`constants` has the SQL for columns that are the same in every row, which is quicker than binding them."""
    whole, width = len(rows) - len(rows) % _ROWS_A_STATEMENT, len(names) * _ROWS_A_STATEMENT
    if whole:
        values = tuple(chain.from_iterable(rows))
        groups = (values[start : start + width] for start in range(0, whole * len(names), width))
        session.run_many(_sql(names, constants, _ROWS_A_STATEMENT), groups)
    session.run_many(_sql(names, constants, 1), rows[whole:])


@cache
def _sql(names: tuple[str, ...], constants: tuple[tuple[str, str], ...], count: int) -> str:
    columns = dict.fromkeys(names, "?") | dict(constants)
    values = ", ".join([f"({', '.join(columns.values())})"] * count)
    return f"INSERT OR REPLACE INTO rows ({', '.join(columns)}) VALUES {values}"
