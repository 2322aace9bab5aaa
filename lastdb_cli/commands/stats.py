"""lastdb stats and partitions"""

import sys
from itertools import chain
from typing import Annotated

import typer

from lastdb_cli import invocation, output, progress
from lastdb_cli.invocation import connect
from lastdb_cli.options import (
    HashOption,
    JsonOption,
    SchemaOption,
    SinceOption,
    UntilOption,
    WhereOption,
    conditions,
    examples,
    group,
)
from lastdb_cli.render import summaries
from lastdb_cli.render.summaries import Part
from node.errors import Invalid, quoted
from node.values.units import counted, parse_duration
from node.wire import routes
from node.wire import stats as wire

_NONE_SILENT = (
    "No partition that still has unexpired rows has been silent for that long. "
    "One that has been silent for longer than the lifetime is only in the schema's rollup, if it has one."
)

app = group()


@app.command(
    epilog=examples(
        "lastdb stats --schema Metrics --field load --since 7d --by host --sort max",
        "lastdb stats --schema Metrics --field load --where host=web1 --since 30d --every 1d --chart",
    )
)
def stats(
    schema: SchemaOption,
    field: Annotated[str, typer.Option("--field", metavar="F", help="The field that holds the numbers.")],
    hash: HashOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    where: WhereOption = None,
    by: Annotated[
        list[str] | None, typer.Option("--by", metavar="F", help="A line for each value of field F; repeatable.")
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="A line for each period this long.")] = None,
    sort: Annotated[Part | None, typer.Option(help="Greatest first by this column, which a chart then draws.")] = None,
    chart: Annotated[bool, typer.Option("--chart", help="On a terminal, draw the mean: by time, or as bars.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Count, min, max, mean, sum and last of a field. On a terminal as a table or chart, in a pipe as JSON Lines.

    It also reads the schema's rollups, so it reaches back as far as they do. Periods are in UTC.
    """
    if chart and not (every or by):
        raise Invalid("A chart needs --every or --by.", "Add --every 1h to draw it over time.")
    every_secs = None if every is None else parse_duration(every)
    request = wire.Stats(schema, field, hash, since, until, conditions(where), by or [], every_secs)
    reply = progress.call(routes.STATS, request)
    if sort:
        reply.groups.sort(key=lambda group: -getattr(group, sort))
    if invocation.current.as_json:
        output.json_lines([reply])
    elif not sys.stdout.isatty():
        output.json_lines(map(summaries.flat, reply.groups))
        output.note(*["A chart is drawn only on a terminal."] * chart)
    elif reply.groups and chart:
        from lastdb_cli.render import charts

        (charts.lines if every else charts.bars)(request, reply.groups, sort or "mean")
    elif reply.groups:
        summaries.table(request, reply.groups)
    if not reply.groups:
        output.note(f"No row that was asked for has a number in {quoted(field)}.")
    if reply.skipped:
        output.note(f"Skipped {counted(reply.skipped, 'value')} that could not be read as a number.")
    output.note(*(f"Note: {note}" for note in reply.notes))


@app.command(epilog=examples("lastdb partitions --schema Metrics --silent-for 10m"))
def partitions(
    schema: SchemaOption,
    silent_for: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Only those whose newest row is older than this.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List partitions, each with its rows and its oldest and newest time. In a pipe, as JSON Lines."""
    pages = connect().partition_pages(schema, silent_for=silent_for)
    first = next(pages)
    found = (page.partitions for page in chain([first], pages))
    if invocation.current.as_json or not sys.stdout.isatty():
        output.rows("partitions", found, first.user_hash)
    elif every_one := list(chain.from_iterable(found)):
        summaries.partitions(every_one)
    else:
        output.note(_NONE_SILENT if silent_for else f"{schema} has no rows.")
