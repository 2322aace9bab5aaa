"""Storing lines of InfluxDB's line protocol: each good line is stored, and each bad one is named."""

import codecs
from collections.abc import Iterable, Sequence

from node.api import importing
from node.api.merging import joined_parts, merge_point
from node.api.points import PointReader, series_of
from node.api.schemas import users_schema
from node.api.writing import Target
from node.errors import Invalid, command
from node.runtime import Node
from node.stats import chain
from node.store import Writing, pick
from node.values import line_protocol
from node.values.line_protocol import Lines
from node.wire.base import Fields
from node.wire.lines import BadLine, LinesWritten, WriteLines
from node.wire.rows import Import

# A large request is stored in parts, to bound its memory and the time for which other writers wait.
_PART_BYTES = 1024 * 1024
_PART_LINES = 10_000
_NAMED_BAD_LINES = 20
_SHOWN_CHARS = 200


def write_lines(node: Node, request: WriteLines) -> LinesWritten:
    writer, body, lines_before = _LineWriter(node, request), request.lines.removeprefix(codecs.BOM_UTF8), 0
    # With no newline, the last line would be a part of its own, and so cost a second commit.
    body, previous = body.removesuffix(b"\n") + b"\n", b""
    for part in line_protocol.in_whole_lines(body[at : at + _PART_BYTES] for at in range(0, len(body), _PART_BYTES)):
        lines_before += previous.count(b"\n")
        lines = line_protocol.split_lines(part, first_number=lines_before + 1)
        for at in range(0, count := len(lines.series), _PART_LINES):
            writer.write(Lines._make(pick(column, range(count)[at : at + _PART_LINES]) for column in lines))
        previous = part
    return writer.report


class _LineWriter:
    def __init__(self, node: Node, request: WriteLines) -> None:
        with node.store.reading() as tx:
            schema = users_schema(tx, request.schema)
            source = chain.source_of(tx, schema)
        if source:
            raise Invalid(
                f"{schema.label} holds the rollup of {source.label}, so it takes no points.",
                f"Give {source.label} as the database, bucket or --schema.",
                code="unfit_rollup",
            )
        if (time_field := schema.info.time_field) is None:
            raise Invalid(
                f"{schema.label} has no time field, which the line protocol needs.",
                command("schema", "create", "Metrics", "--hash-field", "series", "--time-field", "time"),
                code="not_a_time_series",
            )
        self._node, self._schema, self._time_field = node, schema, time_field
        self._reader = PointReader(schema.info.key.hash_field, time_field, request.precision)
        self.report = LinesWritten()

    def write(self, lines: Lines) -> None:
        bad: list[tuple[int, str, bool]] = []
        request, indexes = self._as_import(lines, bad)
        report = self.report
        if self._deliver_joined(request.rows, map(lines.series.__getitem__, indexes)):
            report.stored += len(indexes)
        elif indexes:
            imported = importing.import_rows(self._node, request, add=merge_point)
            bad += [(indexes[each.index], each.message, True) for each in imported.rejections]
            report.stored += len(indexes) - imported.rejected
            report.unchanged += imported.unchanged
            report.already_expired += imported.already_expired
        report.rejected += len(bad)
        for index, message, well_formed in sorted(bad)[: _NAMED_BAD_LINES - len(report.bad_lines)]:
            text = " ".join(filter(None, (lines.series[index], lines.fields[index], lines.times[index])))
            shown = text[:_SHOWN_CHARS].encode(errors="replace").decode() + "..." * (len(text) > _SHOWN_CHARS)
            report.bad_lines.append(BadLine(lines.numbers[index], shown, message, well_formed))

    def _deliver_joined(self, rows: list[Fields], series: Iterable[str]) -> bool:
        """The parts of a point would otherwise be merged in the store, one by one, and so miss the inbox."""
        points = joined_parts(rows, series, self._time_field) if rows and self._schema.takes_deliveries else None
        return points is not None and importing.deliver_all(self._node, self._schema, points)

    def _as_import(self, lines: Lines, bad: list[tuple[int, str, bool]]) -> tuple[Import, Sequence[int]]:
        """Also returns the index in `lines` of each row. A line that cannot be read goes to `bad`."""
        if columns := self._reader.columns(lines):
            return Import(self._schema.label, columns=columns), range(len(lines.series))
        rows, indexes = [], []
        for index, row in enumerate(self._reader.rows(lines)):
            if isinstance(row, str):
                bad.append((index, row, False))
            else:
                rows.append(row)
                indexes.append(index)
        if "" in lines.times:
            self._date([row for row in rows if row[self._time_field] is None])
        return Import(self._schema.label, rows), indexes

    def _date(self, rows: list[Fields]) -> None:
        """Lines with no time share the present, but one that would overwrite a value is a microsecond later."""

        def reserve(tx: Writing) -> int:
            Target(tx, self._schema.label, self._node.guard.read()).require_date(timed_now=True)
            return self._node.guard.reserve_write_times(len(rows))

        first_us = self._node.store.write(reserve, durable=False) if rows else 0
        latest: dict[tuple[tuple[str, str], ...], tuple[int, set[str]]] = {}
        for row in rows:
            series = series_of(row, self._time_field)
            names = set(list(row)[len(series) + 1 :])
            time_us, taken = latest.get(series) or (first_us, set())
            if taken.isdisjoint(names):
                taken |= names
            else:
                time_us, taken = time_us + 1, names
            row[self._time_field], latest[series] = time_us, (time_us, taken)
