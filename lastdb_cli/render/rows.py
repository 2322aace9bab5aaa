"""Rows as a table, and what a read has to say about the rows that it left out."""

import shutil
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

# With less room than this, a table folds its cells into columns of single letters.
_NARROWEST_COLUMN = 8


def table(rows: list[Fields], total: int, time_fields: Collection[str | None]) -> None:
    """Rows with too many fields for the terminal's width, as a rollup's are, get a line for each field."""
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    shown = [{name: _cell(value, name in time_fields) for name, value in row.items()} for row in rows]
    if len(names) * _NARROWEST_COLUMN > shutil.get_terminal_size().columns:
        width = max(map(len, names))
        for row in shown:
            output.say(*(f"{name:{width}}  {cell}" for name, cell in row.items()), "")
    elif names:
        output.table(names, ([row.get(name, "") for name in names] for row in shown))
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
