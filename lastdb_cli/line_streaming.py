"""`lastdb put --format line`: InfluxDB's line protocol, stored as it arrives."""

import io
import sys
from collections.abc import Iterable, Iterator
from typing import cast

import typer

from lastdb_cli import invocation, output
from node.errors import NodeError
from node.values import line_protocol
from node.values.units import counted
from node.wire import routes
from node.wire.lines import Precision, WriteLines

_READ_BYTES = 1024 * 1024
_COUNTS = ("stored", "unchanged", "already_expired", "rejected")


def put(schema: str, argument: str | None, precision: Precision) -> None:
    """A bad line is named and the rest go on, as over HTTP, so that one bad sample does not end a collector's pipe."""
    client = invocation.connect()
    total, lines_before = client.call(routes.WRITE_LINES, WriteLines(schema, b"")), 0
    pieces: Iterable[bytes] = _arriving() if argument is None else [argument.encode(errors="surrogateescape")]
    for part in line_protocol.in_whole_lines(pieces):
        try:
            reply = client.call(routes.WRITE_LINES, WriteLines(schema, part, precision))
        except NodeError as error:
            error.message += f" The good lines through line {lines_before} were stored." if total.stored else ""
            raise
        for bad in reply.bad_lines:
            bad.line += lines_before
            output.note(f"Line {bad.line}: {bad.message}")
        total.bad_lines = total.bad_lines or reply.bad_lines
        for count in _COUNTS:
            setattr(total, count, getattr(total, count) + getattr(reply, count))
        lines_before += part.count(b"\n")
    total.ok = not total.rejected
    output.show(total, lambda _: [f"Stored {counted(total.stored, 'line')}."])
    if total.unchanged or total.already_expired or total.rejected:
        output.note(" ".join(f"{count}={getattr(total, count)}" for count in _COUNTS[1:]))
    if total.rejected:
        raise typer.Exit(1)


def _arriving() -> Iterator[bytes]:
    if sys.stdin.isatty():
        output.note("Reading the line protocol; Ctrl-D ends it.")
    while piece := cast(io.BufferedReader, sys.stdin.buffer).read1(_READ_BYTES):
        yield piece
