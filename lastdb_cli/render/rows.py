"""Rows as a table, and what a read has to say about the rows that it left out."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import TypeVar

import typer

from lastdb_cli import output
from node.errors import Invalid
from node.values.times import format_time, parse_time_ns
from node.values.units import counted
from node.wire.base import Fields
from node.wire.rows import Exported, Page, skipped_damage

P = TypeVar("P", bound=Page | Exported)


def table(rows: list[Fields], total: int, time_fields: Collection[str | None]) -> None:
    if names := list(dict.fromkeys(chain.from_iterable(rows))):
        output.table(names, ([_cell(row.get(name, ""), name in time_fields) for name in names] for row in rows))
    output.note(counted(total, "row") if len(rows) >= total else f"{len(rows)} of {total} rows; --limit 0 shows all.")


def _cell(value: object, is_time: bool) -> str:
    if is_time:
        with suppress(Invalid):
            instant_us, finer = divmod(parse_time_ns(value), 1000)
            second, _, fraction = format_time(instant_us).removesuffix("Z").partition(".")
            return second + f".{fraction:0<6}{finer:03}".rstrip("0").rstrip(".") + "Z"
    return value if isinstance(value, str) else output.compact_json(value)


@contextmanager
def noting_what_is_left_out(pages: Iterable[P]) -> Iterator[Iterator[P]]:
    """The notes follow the rows. A read that skipped damage exits 1, so that a script cannot take it for whole."""
    damaged: list[str] = []
    hidden, skips_undated = 0, False

    def watched() -> Iterator[P]:
        nonlocal hidden, skips_undated
        for page in pages:
            damaged.extend(page.damaged)
            hidden, skips_undated = hidden or page.hidden_expired or 0, skips_undated or page.skips_undated
            yield page

    yield watched()
    output.note_hidden(hidden)
    if skips_undated:
        output.note("--since and --until leave out this schema's undated keys; a --time-field schema has none.")
    if damaged:
        error = skipped_damage(damaged)
        output.note(f"Error: {error.message}", f"Try: {error.hint}")
        raise typer.Exit(1)
