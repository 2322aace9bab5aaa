"""Results go to stdout; notes, prompts and errors to stderr. Stored text never acts on the terminal."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from operator import call
from typing import Any, TypeVar

import msgspec

from lastdb_cli import invocation
from node.errors import NodeError
from node.values.units import counted

T = TypeVar("T")

# Controls, the characters that reorder text or break lines, and bytes that were not UTF-8.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
# Fitting a table to the terminal takes about a millisecond a row.
_MOST_ROWS_DRAWN = 500
_NARROWEST_COLUMN = 10
_encoder = msgspec.json.Encoder()


def safe(text: object) -> str:
    text = str(text)
    return text if text.isprintable() else re.sub(_UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", text)


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def say(*lines: str) -> None:
    write("".join(f"{safe(line)}\n" for line in lines).encode())


def note(*lines: str) -> None:
    sys.stderr.write("".join(f"{safe(line)}\n" for line in lines))


def write_json(data: bytes) -> None:
    # JSON escapes only some of what a terminal obeys; `safe` writes the rest as JSON escapes too.
    write("\n".join(map(safe, data.decode().split("\n"))).encode() if sys.stdout.isatty() else data)


def json_lines(items: Iterable[Any]) -> None:
    write_json(_encoder.encode_lines(items))


def compact_json(value: Any) -> str:
    return _encoder.encode(value).decode()


def show(reply: T, render: Callable[[T], Iterable[str] | None]) -> None:
    if invocation.current.as_json:
        json_lines([reply])
    else:
        say(*render(reply) or ())


def stream_document(path: Sequence[str], pages: Iterable[Sequence[Any]], rest: Callable[[], Any]) -> None:
    """One JSON document in flat memory: the pages as one list at `path`, then the other members of `rest()`."""
    separator = "".join(f'{{"{name}":' for name in path).encode() + b"["
    for page in pages:
        if page:
            write_json(separator + _encoder.encode(page)[1:-1])
            separator = b","
    levels = [msgspec.to_builtins(rest())]
    for name in path:
        levels.append(levels[-1].pop(name))
    ending = b"".join(b"," + _encoder.encode(level)[1:] for level in reversed(levels[:-1]))
    write_json((b"" if separator == b"," else separator) + b"]" + ending + b"\n")


def rows(name: str, pages: Iterable[Sequence[Any]], user_hash: str) -> None:
    """JSON Lines, or with --json one document that has them under `name`."""
    if invocation.current.as_json:
        stream_document([name], pages, lambda: {name: [], "ok": True, "user_hash": user_hash})
    else:
        for page in pages:
            json_lines(page)


def note_hidden(count: int | None) -> None:
    if count:
        note(f"{counted(count, 'expired row')} hidden; --include-expired shows what is not yet erased.")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, figures: int = 0) -> None:
    """The last `figures` columns stand to the right, and are never folded."""
    cells = [[safe(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    # Rather than cut digits off a figure, a table that cannot fit lets the terminal wrap its lines.
    least = [min(width, _NARROWEST_COLUMN) for width in widths[: -figures or None]] + widths[len(widths) - figures :]
    too_wide = figures and sum(least) + 2 * len(least) + 1 > shutil.get_terminal_size().columns
    if not sys.stdout.isatty() or len(cells) > _MOST_ROWS_DRAWN or too_wide:
        pads = [str.ljust] * (len(headers) - figures) + [str.rjust] * figures
        say(*("  ".join(map(call, pads, row, widths)).rstrip() for row in cells))
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=bool(figures))
    for place, name in enumerate(cells[0], start=-len(headers)):
        is_figure = place >= -figures
        drawn.add_column(Text(name), overflow="fold", justify="right" if is_figure else "left", no_wrap=is_figure)
    for row in cells[1:]:
        drawn.add_row(*map(Text, row))
    Console().print(drawn)


def failure(error: NodeError) -> None:
    if invocation.current.as_json:
        json_lines([error.document()])
    note(f"Error: {error.message}", *([f"Try: {error.hint}"] if error.hint else []))
