"""`lastdb put` from standard input: rows are written as they arrive, together when they arrive together."""

import queue
import sys
import threading
from collections.abc import Iterator

from lastdb_cli import invocation, output
from lastdb_cli.files.batches import blocks
from lastdb_cli.files.json_rows import parse_row
from node.errors import Invalid, NodeError
from node.values import limits
from node.values.text import MARK_UNDECODABLE, UTF_8
from node.wire import routes
from node.wire.base import Fields
from node.wire.rows import BatchMutated, Mutation, MutationBatch

_LULL_SECS = 0.05
_BATCH_BYTES = 4 * 1024 * 1024
_READ_AHEAD_ROWS = 16

_Item = tuple[int, str] | Exception | None


def _read(lines: "queue.Queue[_Item]") -> None:
    try:
        # Its own file object: Python cannot exit while a thread is blocked in the shared one.
        with open(sys.stdin.fileno(), encoding=UTF_8, errors=MARK_UNDECODABLE, newline="\n", closefd=False) as text:
            for [number], [line] in blocks(text, "Standard input", size=0):
                if line.strip():
                    lines.put((number, line))
        lines.put(None)
    except Exception as error:
        lines.put(error)


def _bursts() -> Iterator[list[tuple[int, Fields]]]:
    lines: queue.Queue[_Item] = queue.Queue(_READ_AHEAD_ROWS)
    threading.Thread(target=_read, args=(lines,), daemon=True).start()
    burst: list[tuple[int, Fields]] = []
    size = 0
    while True:
        try:
            if (item := lines.get(timeout=_LULL_SECS if burst else None)) is None:
                yield burst
                return
            if isinstance(item, Exception):
                raise item
            number, line = item
            try:
                burst.append((number, parse_row(line)))
            except ValueError as error:
                raise Invalid(f"Line {number}: {error}", "Give one JSON object a line.") from None
            size += len(line)
            if len(burst) < limits.BATCH_ROWS and size < _BATCH_BYTES:
                continue
        except queue.Empty:
            pass
        yield burst
        burst, size = [], 0


def put_lines(schema: str, ttl: str | None, replace: bool) -> BatchMutated:
    """A bad line stops it. Nothing that arrived together with that line is written."""
    client = invocation.connect()
    client.schema(schema)
    if sys.stdin.isatty():
        output.note("Reading one JSON object a line; Ctrl-D ends it.")
    total, last_line = BatchMutated([], 0), 0
    try:
        for burst in _bursts():
            try:
                puts = [Mutation(schema, "put", row, replace=replace) for _, row in burst]
                reply = client.call(routes.MUTATE_BATCH, MutationBatch(puts, ttl, resume=total.resume))
            except NodeError as error:
                if "index" in error.details:
                    error.message = f"Line {burst[error.details['index']][0]}: {error.details['cause']}"
                raise
            for count in ("count", "unchanged", "replaced", "erased", "already_expired"):
                setattr(total, count, getattr(total, count) + getattr(reply, count))
            total.user_hash, total.resume = reply.user_hash, reply.resume
            last_line = burst[-1][0] if burst else last_line
    except NodeError as error:
        error.message += f" The rows through line {last_line} were stored." if last_line else " No row was stored."
        raise
    total.resume = None
    return total
