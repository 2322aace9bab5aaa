"""Sending the rows of users' files to the node, in batches, while the next ones are read."""

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from typing import Annotated, Any, BinaryIO

import msgspec
import typer

from lastdb_cli import invocation, output, progress
from lastdb_cli.files.reading import BadLine, ReadOptions, read_rows
from node.errors import Invalid, NodeError, quoted
from node.system.interpreter import tune_for_bulk_work
from node.wire.disk import ChunksPut
from node.wire.rows import Imported
from node.wire.schemas import SchemaInfo
from node.wire.status import Activity

FilesArgument = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="CSV, TSV, JSON or JSON Lines, perhaps gzipped; - is stdin.")
]
TzOption = Annotated[str | None, typer.Option(metavar="ZONE", help="The zone of times that have none. Default: UTC.")]
TimeFormatOption = Annotated[str | None, typer.Option(metavar="F", help="A strptime pattern for the time field.")]
DstOption = Annotated[
    str | None,
    typer.Option(metavar="before|after", help="The offset for a local time that a clock change repeats or skips."),
]
DecimalOption = Annotated[
    str | None, typer.Option(metavar="point|comma", help="The decimal mark, when the file does not show it.")
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The encoding, if not UTF-8, UTF-16 or Windows-1252.")
]

# A line number, and its row already encoded, which is smaller than a dict and has a known size.
Line = tuple[int, msgspec.Raw]
Send = Callable[[list[Any]], Imported | ChunksPut]

_BATCH_ROWS = 5000
_BATCH_BYTES = 2 * 1024 * 1024
_WINDOW_ROWS = 40_000
_WINDOW_BYTES = 7 * 1024 * 1024
_REJECTIONS_KEPT = 1000


def _batches(lines: Iterable[Line]) -> Iterator[list[Line]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line[1])
        if len(batch) >= _BATCH_ROWS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def parse_constants(assignments: list[str]) -> dict[str, str]:
    for assignment in assignments:
        if "=" not in assignment[1:]:
            raise Invalid(f"--set {quoted(assignment)} is not FIELD=VALUE.", "Write it like --set host=web1.")
    return dict(assignment.split("=", 1) for assignment in assignments)


class Loader:
    def __init__(self, schema: SchemaInfo, options: ReadOptions, send: Send, counts: Iterable[str]) -> None:
        """`counts` names the fields of each reply that the report adds up."""
        self._totals = dict.fromkeys(counts, 0)
        self.rejected = 0
        self.rejections: list[dict[str, Any]] = []
        self._schema = schema
        self._options = options
        self._send = send
        self._sent = 0

    def load(self, names: list[str]) -> None:
        tune_for_bulk_work()
        for name in names:  # before any row is stored
            if name != "-" and stat.S_ISDIR(os.stat(name).st_mode):
                raise Invalid(f"{name} is a folder.", "Name the files in it.")
        for name in names:
            with ExitStack() as stack:
                source = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
                stack.enter_context(progress.watching(lambda: self._activity(name, source)))  # noqa: B023
                try:
                    self._load_file(name, source)
                except NodeError as error:
                    if self._sent:
                        error.message += f" The {self._sent} rows before this were stored; it is safe to repeat."
                    raise

    def _activity(self, name: str, source: BinaryIO) -> Activity:
        if not source.seekable():
            return Activity("Rows read", self._sent)
        return Activity(name, os.lseek(source.fileno(), 0, os.SEEK_CUR), os.fstat(source.fileno()).st_size)

    def _load_file(self, name: str, source: BinaryIO) -> None:
        sending: Future[None] | None = None
        with ThreadPoolExecutor(1) as sender:
            for window in self._windows(name, source):
                if sending:
                    sending.result()
                sending = sender.submit(self._send_window, name, window)
            if sending:
                sending.result()

    def _windows(self, name: str, source: BinaryIO) -> Iterator[Iterable[Line]]:
        """Runs of rows, grouped by partition so that the node writes each page once, not once a row."""
        schema, encode = self._schema, msgspec.json.Encoder().encode
        hash_field = schema.key.hash_field if schema.schema_type == "HashRange" else None
        groups: dict[str, list[Line]] = defaultdict(list)
        count = size = 0
        window_rows = _BATCH_ROWS  # small at first, so that the node starts early
        for number, row in read_rows(source, name, schema, self._options):
            if isinstance(row, BadLine):
                self._reject(name, number, row.message)
                continue
            try:
                data = encode(row)
            except (UnicodeError, RecursionError) as error:
                self._reject(name, number, f"It cannot be stored as JSON: {error}.")
                continue
            groups[str(row.get(hash_field)) if hash_field else ""].append((number, msgspec.Raw(data)))
            count, size = count + 1, size + len(data)
            if count >= window_rows or size >= _WINDOW_BYTES:
                yield chain.from_iterable(groups.values())
                groups, count, size = defaultdict(list), 0, 0
                window_rows = min(2 * window_rows, _WINDOW_ROWS)
        yield chain.from_iterable(groups.values())

    def _send_window(self, name: str, window: Iterable[Line]) -> None:
        for batch in _batches(window):
            self._send_batch(name, batch)

    def _send_batch(self, name: str, batch: list[Line]) -> None:
        try:
            reply = self._send([row for _, row in batch])
        except Invalid as error:
            if error.code != "too_deep":
                raise
            # One row kept the node from reading the batch at all; halving finds it.
            if len(batch) == 1:
                self._reject(name, batch[0][0], error.message)
            else:
                self._send_batch(name, batch[: len(batch) // 2])
                self._send_batch(name, batch[len(batch) // 2 :])
            return
        self._totals = {count: total + getattr(reply, count) for count, total in self._totals.items()}
        self._sent += len(batch) - len(reply.rejections)
        for rejection in reply.rejections:
            self._reject(name, batch[rejection.index][0], rejection.message)

    def _reject(self, name: str, line: int, message: str) -> None:
        self.rejected += 1
        output.note(f"{name}, line {line}: {message}")
        if len(self.rejections) < _REJECTIONS_KEPT:
            self.rejections.append({"file": output.safe(name), "line": line, "message": output.safe(message)})

    def report(self) -> None:
        """Print the totals, and exit 1 if a line was rejected."""
        totals = self._totals | {"rejected": self.rejected}
        document = {
            "ok": not self.rejected,
            "user_hash": invocation.connect().user_hash,
            **totals,
            "rejections": self.rejections,
        }
        output.show(document, lambda _: [" ".join(f"{name}={count}" for name, count in totals.items())])
        if totals["already_expired"]:
            output.note(f"{totals['already_expired']} of them are past their lifetime: stored, hidden, soon erased.")
        if self.rejected:
            raise typer.Exit(1)
