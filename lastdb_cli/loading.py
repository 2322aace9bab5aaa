"""Sending the rows of users' files to the node, in batches, while the next ones are read."""

import os
import stat
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Annotated, Any, BinaryIO, Literal, TextIO

import typer

from lastdb_cli import batching, invocation, output, progress
from lastdb_cli.batching import Request
from lastdb_cli.files.batches import Noted, Row
from lastdb_cli.files.cells import cell_reader, decimal_convention
from lastdb_cli.files.columns import Columns
from lastdb_cli.files.reading import ReadOptions, read_batches
from node.errors import Invalid, NodeError, quoted
from node.system.interpreter import tune_for_bulk_work
from node.values.text import GZIP_FAULTS, UTF_8, open_text
from node.values.units import counted
from node.wire.disk import ChunksPut
from node.wire.rows import Imported
from node.wire.schemas import SchemaInfo
from node.wire.status import Activity

FilesArgument = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="CSV, TSV, JSON or JSON Lines, perhaps gzipped; - is stdin.")
]
TzOption = Annotated[str | None, typer.Option(metavar="ZONE", help="The zone of times that have none. Default: UTC.")]
TimeFormatOption = Annotated[
    str | None, typer.Option(metavar="F", help="A strftime pattern for the file's times, like '%d/%m/%y %T'.")
]
DstOption = Annotated[
    Literal["before", "after"] | None,
    typer.Option(help="The offset for a local time that a clock change repeats or skips."),
]
DecimalOption = Annotated[
    Literal["point", "comma"] | None, typer.Option(help="The decimal mark, when the file does not show it.")
]
EncodingOption = Annotated[str | None, typer.Option(metavar="NAME", help="The encoding. Default: told from the file.")]
ColumnsOption = Annotated[
    str | None, typer.Option(metavar="A,B,...", help="The names of the columns, for a table with no header.")
]

# Sends some rows of a file, given the `resume` of the reply to the rows before them.
Send = Callable[[Request, str | None], Imported | ChunksPut]

_REJECTIONS_KEPT = 1000
_REMARKS_KEPT = 100


def parse_constants(assignments: list[str], schema: SchemaInfo, decimal: str | None) -> Row:
    """The values of --set, each read as a cell of its field is."""
    columns, constants = Columns(schema, (), ()), {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not (name and equals):
            raise Invalid(f"--set {quoted(assignment)} is not FIELD=VALUE.", "Write it like --set host=web1.")
        constants[field := columns.field_for(name)] = value
        try:
            if kind := schema.field_types.get(field):
                typed = cell_reader(field, kind, decimal_convention(decimal or "point")).each(value)
                constants[field] = typed.value if isinstance(typed, Noted) else typed
        except ValueError as error:
            raise Invalid(f"--set {field}: {error}", "Give a value of the field's type.") from None
    columns.check_names(list(constants), "--set")
    return constants


def _title(name: str) -> str:
    return "Standard input" if name == "-" else name


class Loader:
    def __init__(
        self,
        schema: SchemaInfo,
        options: ReadOptions,
        send: Send,
        most_rows: int,
        counts: Iterable[str],
    ) -> None:
        """`send` takes at most `most_rows`. `counts` names the fields of each reply that the report adds up."""
        self._totals = dict.fromkeys(counts, 0)
        self.rejected = 0
        self.rejections: list[dict[str, Any]] = []
        self._schema = schema
        self._options = options
        self._send = send
        self._most_rows = most_rows
        self._resume: str | None = None
        self._sent = self._erased = self._summarised = 0
        self._notes: list[str] = []

    def load(self, names: list[str]) -> None:
        tune_for_bulk_work()
        if names.count("-") > 1:
            raise Invalid("Standard input can be read only once.", "Give - once.")
        for name in names:  # before any row is stored
            if name != "-" and stat.S_ISDIR(os.stat(name).st_mode):
                raise Invalid(f"{name} is a folder.", "Name the files in it.")
        for name in names:
            try:
                with ExitStack() as stack:
                    source = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
                    text = stack.enter_context(open_text(source, _title(name), self._options.encoding))
                    stack.enter_context(progress.watching(lambda: self._activity(name, source)))  # noqa: B023
                    self._load_file(name, text)
            except GZIP_FAULTS as error:
                cause = f"{_title(name)} is a damaged gzip file: {error}.{self._stored_so_far()}"
                raise Invalid(cause, "Copy or compress it again.") from None
            except NodeError as error:
                error.message += self._stored_so_far()
                raise

    def _stored_so_far(self) -> str:
        return f" The {self._sent} rows before this were stored; it is safe to repeat." if self._sent else ""

    def _activity(self, name: str, source: BinaryIO) -> Activity:
        if not source.seekable():
            return Activity("Rows read", self._sent)
        return Activity(name, os.lseek(source.fileno(), 0, os.SEEK_CUR), os.fstat(source.fileno()).st_size)

    def _load_file(self, name: str, text: TextIO) -> None:
        notes, remarks = set[str](), dict[str, tuple[int, int]]()
        if text.encoding != UTF_8 and self._options.encoding is None:
            notes.add(f"read as {text.encoding}, not UTF-8; --encoding gives another encoding")
        batches = read_batches(text, _title(name), self._schema, self._options, notes)
        self._resume = None
        sending: Future[None] | None = None
        with ThreadPoolExecutor(1) as sender:
            for request in batching.requests(batches, self._most_rows, self._schema.key.hash_field):
                if sending:
                    sending.result()
                sending = sender.submit(self._deliver, name, request, remarks)
            if sending:
                sending.result()
        notes |= {f"{what} ({counted(count, 'line')}, from line {line})" for what, (count, line) in remarks.items()}
        for note in sorted(notes):
            self._notes.append(output.safe(f"{name}: {note}."))
            output.note(self._notes[-1])

    def _deliver(self, name: str, request: Request, remarks: dict[str, tuple[int, int]]) -> None:
        """`remarks` gathers, for each thing said about lines that were not rejected, their number and the first."""
        bad = request.bad | self._store(request)
        for line in sorted(bad):
            self._reject(name, line, bad[line])
        for line, text in sorted(request.remarks):
            if line not in bad and (text in remarks or len(remarks) < _REMARKS_KEPT):
                count, first = remarks.get(text, (0, line))
                remarks[text] = count + 1, first

    def _store(self, request: Request) -> dict[int, str]:
        """Returns the lines that the node rejected, with its reasons."""
        if not request.lines:
            return {}
        try:
            reply = self._send(request, self._resume)
        except Invalid as error:
            if error.code != "too_deep":
                raise
            # One row kept the node from reading the request at all; halving finds it.
            if len(request.lines) == 1:
                return {request.lines[0]: error.message}
            first, second = request.halves()
            return self._store(first) | self._store(second)
        if isinstance(reply, Imported):
            self._resume, self._erased = reply.resume, self._erased + reply.erased
            self._summarised += reply.already_summarised
        self._totals = {count: total + getattr(reply, count) for count, total in self._totals.items()}
        self._sent += len(request.lines) - len(reply.rejections)
        return {request.lines[rejection.index]: rejection.message for rejection in reply.rejections}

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
            "erased": self._erased,
            "already_summarised": self._summarised,
            "rejections": self.rejections,
            "notes": self._notes,
        }
        output.show(document, lambda _: [" ".join(f"{name}={count}" for name, count in totals.items())])
        if self._erased:
            output.note(f"--replace also erased {counted(self._erased, 'row')} that shared a time with these.")
        if self._summarised:
            output.note(
                f"This was imported before, so {counted(self._summarised, 'row')} that a rollup already covers counted "
                "as unchanged. If some of them are new, import those by themselves."
            )
        if totals["already_expired"]:
            output.note(f"{totals['already_expired']} of them are past their lifetime: stored, hidden, soon erased.")
        if self.rejected:
            raise typer.Exit(1)
