"""lastdb put, get, query and follow"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
import typer

from lastdb_cli import invocation, output
from lastdb_cli.invocation import connect
from lastdb_cli.options import (
    HashOption,
    IncludeExpiredOption,
    JsonOption,
    RangeOption,
    SchemaOption,
    SinceOption,
    UntilOption,
    WhereOption,
    conditions,
    examples,
    group,
)
from lastdb_cli.render import rows as render
from lastdb_cli.render.keys import key_words
from node.errors import Invalid, NodeError, NotRunning, Unavailable
from node.values.units import counted
from node.wire import routes
from node.wire import rows as wire
from node.wire.base import Fields, Key
from node.wire.lines import Precision

app = group()

_TERMINAL_ROWS = 100
_FieldsPage = wire.BarePage[Fields]
_RawPage = wire.BarePage[msgspec.Raw]


@app.command(
    epilog=examples(
        """lastdb put --schema Cpu '{"host": "web1", "load": 0.4}'""",
        """lastdb put --schema Session --ttl 15m '{"id": "a1"}'""",
        "tail -f samples.jsonl | lastdb put --schema Cpu",
        "echo 'cpu,host=web1 load=0.4' | lastdb put --schema Metrics --format line",
    )
)
def put(
    schema: SchemaOption,
    row: Annotated[
        str | None, typer.Argument(metavar="[JSON]", help="One object. Without it: JSON Lines on stdin.")
    ] = None,
    ttl: Annotated[
        str | None,
        typer.Option(metavar="LIFETIME", help="The row's own: forever, ephemeral, time:MS, last:N or a duration."),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the stored rows of each time.")] = False,
    format: Annotated[Literal["json", "line"], typer.Option(help="line is InfluxDB's line protocol.")] = "json",
    precision: Annotated[
        Precision | None, typer.Option(help="The unit of the times in --format line. Default: ns.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a row, replacing the one with its key.

    A time series keeps every row, even if it shares its time, and gives the present to a row that has none.
    """
    if format == "line":
        from lastdb_cli import line_streaming

        if ttl or replace:
            raise Invalid("Lines merge, and live as long as the policy says.", "Leave out --ttl and --replace.")
        line_streaming.put(schema, None if row == "-" else row, precision or "ns")
        return
    if precision:
        raise Invalid("--precision is for the line protocol.", "Add --format line.")
    verb = "Announced" if ttl == "ephemeral" else "Stored"
    if row is None or row == "-":
        from lastdb_cli.streaming import put_lines

        output.show(total := put_lines(schema, ttl, replace), lambda _: [f"{verb} {counted(total.count, 'row')}."])
        if total.unchanged or total.replaced or total.erased or total.already_expired:
            counts = ("unchanged", "replaced", "erased", "already_expired")
            output.note(" ".join(f"{count}={getattr(total, count)}" for count in counts))
        return
    try:
        fields = msgspec.json.decode(row, type=Fields)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The row is not a JSON object: {error}.", """Quote it like '{"id": "a"}'.""") from None
    reply = connect().call(routes.MUTATE, wire.Mutation(schema, "put", fields, ttl=ttl, replace=replace))
    output.show(reply, lambda reply: [f"{verb} {key_words(reply.key) or 'the row'}."])
    if reply.unchanged or (replace and reply.existed) or reply.erased:
        replaced = int(reply.existed and not reply.unchanged)
        output.note(f"unchanged={int(reply.unchanged)} replaced={replaced} erased={reply.erased}")
    if reply.expired:
        output.note("It is already past its lifetime, so it is hidden and will be erased.")


@app.command(epilog=examples("lastdb get --schema Cpu --hash web1 --range 2024-03-01T12:00:00Z"))
def get(
    schema: SchemaOption,
    hash: HashOption = None,
    range: RangeOption = None,
    include_expired: IncludeExpiredOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print one row's fields as JSON. Exits 1 when it is absent or expired."""
    reply = connect().call(routes.GET, wire.Get(schema, Key(hash, range), include_expired))
    output.show(reply, lambda reply: output.json_lines([reply.fields]))


@app.command(
    epilog=examples(
        "lastdb query --schema Cpu --hash web1 --since 1h", "lastdb query --schema Log --where status=500 --count"
    )
)
def query(
    schema: SchemaOption,
    hash: HashOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    where: WhereOption = None,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="At most N rows; 0 is all. Default: 100 on a terminal.")
    ] = None,
    desc: Annotated[bool, typer.Option("--desc", help="Greatest key first.")] = False,
    count: Annotated[bool, typer.Option("--count", help="Print only the number of rows.")] = False,
    include_expired: IncludeExpiredOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print rows in key order. On a terminal as a table, in a pipe as JSON Lines.

    --since and --until go by the time in the key of a series, and otherwise by the last write.
    """
    as_table = sys.stdout.isatty() and not invocation.current.as_json
    request = wire.Query(
        schema,
        filter=wire.Filter(hash_key=hash),
        limit=0 if count else _TERMINAL_ROWS if limit is None and as_table else limit or None,
        sort_order="desc" if desc else "asc",
        since=since,
        until=until,
        include_expired=include_expired,
        where=conditions(where),
        bare=not (count or invocation.current.as_json),
    )
    # In a pipe the rows are passed on as the node wrote them.
    kind: type[wire.Page] = wire.Page if not request.bare else _FieldsPage if as_table else _RawPage
    with render.noting_what_is_left_out(connect().pages_as(kind, request)) as pages:
        first = next(pages)
        results: Iterator[list[Any]] = (page.results for page in chain([first], pages))
        if count:
            output.show(first, lambda page: [str(page.total_count)])
        elif not request.bare:
            _one_document(first, pages)
        elif as_table:
            render.table(list(chain.from_iterable(results)), first.total_count or 0, _time_fields(schema))
        else:
            for rows in results:
                output.json_lines(rows)


def _time_fields(schema: str) -> list[str | None]:
    client = connect()
    names = [client.schema(schema).time_field]
    with suppress(NodeError):  # a damaged policy must not keep the rows from being shown
        if policy := client.get_retention(schema).retention_policy:
            names += [policy.expires_field, (policy.age_from or "").partition("field:")[2] or None]
    return names


def _one_document(whole: wire.Page, later: Iterator[wire.Page]) -> None:
    def results() -> Iterator[list[wire.Result]]:
        yield whole.results
        for page in later:
            whole.returned_count += page.returned_count
            whole.damaged = list(dict.fromkeys(whole.damaged + page.damaged))
            whole.has_more, whole.next_cursor = page.has_more, page.next_cursor
            yield page.results

    output.stream_document(["results"], results(), lambda: whole)


@app.command(epilog=examples("lastdb follow --schema Cpu --hash web1"))
def follow(schema: SchemaOption, hash: HashOption = None, as_json: JsonOption = False) -> None:
    """Print each write, and erasures as counts, as JSON Lines. Needs a running node."""
    events = connect().follow(schema, hash)
    output.note(f"Following {schema}. Ctrl-C ends it.")
    for event in events:
        output.json_lines([event])
        if event["event"] == "dropped":
            raise Unavailable(event["message"], "Read faster, or narrow it with --hash.", code="fell_behind")
    if not connect().daemon():
        raise NotRunning
    raise Unavailable(f"{schema} was dropped or replaced.", "lastdb schema list")
