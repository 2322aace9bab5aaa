"""Answering `stats` and `partitions`."""

from contextlib import closing
from itertools import islice

from msgspec import structs

from node import activity
from node.api import queries
from node.api.row_checks import FieldChecker
from node.errors import Invalid, NodeError, close_names, command, quoted
from node.runtime import View
from node.stats import chain, reading
from node.stats.answer import Answer
from node.stats.summary import PARTS, PERIOD
from node.store import Reading, Schema
from node.system.interpreter import courtesy
from node.values import limits
from node.values.times import format_time
from node.values.units import SECOND_US
from node.wire import stats as wire


def stats(view: View, request: wire.Stats) -> wire.StatsReply:
    # One transaction reads the schema and its rollups, so no row is seen both before and after it is folded.
    return view.store.long_read(lambda tx: _stats(tx, request, view.guard.now_us()))


def _stats(tx: Reading, request: wire.Stats, now_us: int) -> wire.StatsReply:
    schema = tx.schema(request.schema)
    schemas = [schema, *chain.rollups(tx, schema)]
    _check(tx, schemas, request)
    hash_field = schema.info.key.hash_field if schema.partitioned else None
    span = queries.span_of(schema, request.hash, request.since, request.until, now_us)
    if span.hash is None and type(named := request.where.get(hash_field or "")) is str:
        span = structs.replace(span, hash=named)
    undated = schema.is_series and tx.has_undated_keys(schema)
    if undated and request.every_seconds:
        span = structs.replace(span, dated=True)
    by_key = schema.is_series and (span.dated or not undated)
    # Only with a rollup are rows read that lie outside the span.
    answer = Answer(request, hash_field, (span.low[0], span.high[0]) if span.dated and schemas[1:] else None)
    found = (reading.read if by_key else reading.read_by_write_time)(tx, schema, span, now_us)
    with activity.track("Reading rows") as progress, closing(found):
        for label, rows in found:
            answer.add(rows, label)
            progress.done += len(rows)
            courtesy.give_way()

    reply = answer.reply()
    if undated and span.dated:
        reply.notes.append(f"{schema.label} has keys that are not times, and their rows are left out.")
    try:
        chain.target_of(tx, schemas[-1], schemas[-1].policy)
    except NodeError as error:
        reply.notes.append(f"{error.message} So its expired rows are left out.")
    return reply


def _check(tx: Reading, schemas: list[Schema], request: wire.Stats) -> None:
    schema, names = schemas[0], [request.field, *request.by, *request.where]
    if schema.has_chunks:
        raise Invalid(
            f"{schema.label} holds chunks, and `stats` reads only rows.",
            f"Read them with {command('chunk', 'get', '--schema', schema.label)}, or store them with `lastdb import`.",
        )
    if schema.info.time_field in names:
        raise Invalid(
            f"{quoted(schema.info.time_field)} is the time field.", "Use --every, --since and --until for times."
        )
    if schema.partitioned and request.field == schema.info.key.hash_field:
        raise Invalid(f"{quoted(request.field)} names the partitions.", "Use it with --by, or see `lastdb partitions`.")
    FieldChecker(schema).check_names(names)
    # A misspelt name would otherwise give an answer that only looks right.
    seen = [tx.known_fields(each.id) for each in schemas]
    if schema.info.any_fields and None not in seen and (known := {name for each in seen for name in each or ()}):
        for part in PARTS if PERIOD in known and request.field + PARTS[0] not in known else ():
            if (stem := request.field.removesuffix(part)) != request.field and stem + PARTS[-1] in known:
                raise Invalid(f"{quoted(request.field)} is part of a rollup's summary.", f"Ask for {quoted(stem)}.")
        known |= {*schema.info.fields, *(name.removesuffix(PARTS[0]) for name in known)}
        if unknown := [name for name in names if name not in known]:
            close = close_names(unknown[0], known)
            raise Invalid(
                f"No row of {schema.label} has the field {quoted(unknown[0])}.",
                f"Did you mean {close[0]}?" if close else command("query", "--schema", schema.label, "--limit", "5"),
                code="unknown_fields",
            )


def partitions(view: View, request: wire.ListPartitions) -> wire.Partitions:
    """A page looks at a bounded number of partitions, so it may be empty and still have a next one."""
    with view.store.reading() as tx:
        schema, now_us = tx.schema(request.schema), view.guard.now_us()
        if request.silent_for_seconds and not schema.is_series:
            raise Invalid(
                f"--silent-for needs times in the keys, and {schema.label} is a {schema.layout} schema.",
                f"For rows not written lately: {command('query', '--schema', schema.label, '--until', '10m')}",
            )
        page = list(islice(tx.partitions(schema, now_us, request.cursor), limits.PAGE_ROWS))
    found = page
    if request.silent_for_seconds:
        heard_from_us = now_us - request.silent_for_seconds * SECOND_US
        found = [each for each in page if each.newest_us is not None and each.newest_us < heard_from_us]
    return wire.Partitions(
        [
            wire.Partition(
                each.hash if schema.partitioned else None,
                each.rows,
                *(format_time(at_us) if at_us else None for at_us in (each.oldest_us, each.newest_us)),
            )
            for each in found
        ],
        page[-1].hash if len(page) == limits.PAGE_ROWS else None,
    )
