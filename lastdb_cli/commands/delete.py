"""lastdb delete"""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
import typer

from lastdb_cli import confirming, output
from lastdb_cli.invocation import connect
from lastdb_cli.options import (
    DryRunOption,
    HashOption,
    JsonOption,
    RangeOption,
    SchemaOption,
    SinceOption,
    UntilOption,
    YesOption,
    examples,
    group,
)
from node.errors import command
from node.system import environment
from node.values.units import counted
from node.wire import routes
from node.wire.deleting import Delete, Deleted, Remnant
from node.wire.rows import Filter, HashPrefix, Query

app = group()


@app.command(
    epilog=examples(
        "lastdb delete --schema Session --hash a1",
        "lastdb delete --schema Visits --hash user42 --note 'request 114'",
        "lastdb delete --schema Cpu --since 2024-03-01 --until 2024-03-02 --dry-run",
    )
)
def delete(
    schema: SchemaOption,
    hash: HashOption = None,
    range: RangeOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why. The audit keeps it, with the count and your name.")
    ] = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase a row, a partition or a span of time. For more than one key it asks first.

    --since and --until go by the time in the key of a series, and otherwise by the last write. An absent row is no
    error.
    """
    request = Delete(schema, hash, range, since, until, note, environment.user(), dry_run=dry_run)

    def preface(details: dict[str, Any]) -> None:
        # The user agrees to the times that are shown, and "30d" would mean a later one by the time of the answer.
        request.since, request.until = details.get("since"), details.get("until")
        output.note(*_remnants(msgspec.convert(details["remnants"], list[Remnant]), hash))

    reply = confirming.call(routes.DELETE, request, yes=yes, preface=preface)
    output.show(reply, lambda reply: [*_outcome(reply), *_remnants(reply.remnants, hash)])
    if reply.skips_undated:
        output.note("--since and --until leave out this schema's undated keys; a --time-field schema has none.")
    if reply.key and connect().schema(schema).time_series:
        same_time = Filter(hash_range_prefix=HashPrefix(hash or "", f"{reply.key.range}#"))
        others = connect().call(routes.QUERY, Query(schema, filter=same_time, limit=1))
        for twin in others.results:
            more = f", and {others.total_count} in all" if others.has_more else ""
            output.note(f"Another row has that time: --range '{twin.key.range}'{more}")


def _outcome(reply: Deleted) -> Iterator[str]:
    rows = counted(reply.rows_erased, "row")
    if not reply.rows_erased:
        yield "There was no such row."
    else:
        yield f"This would delete {rows}. Nothing was changed." if reply.dry_run else f"Deleted {rows}."
    if reply.rows_left:
        yield f"Kept {counted(reply.rows_left, 'row')} written or pinned since the delete began."


def _remnants(remnants: Iterable[Remnant], hash: str | None) -> Iterator[str]:
    for each in remnants:
        if each.kind == "rollup":
            look = command("query", "--schema", each.name, *(("--hash", hash) if hash else ()))
            yield f"The rollup {each.name} still has summaries of such rows. See: {look}"
        elif each.kind == "policy":
            look = command("schema-retention", "get", "--schema", each.name)
            yield f"The policy still names that partition. See: {look}"
        elif each.kind == "unfinished":
            yield f"Another delete in {each.name} has not ended. If it was cut short, `lastdb sweep` finishes it."
        elif each.kind == "damage":
            yield f"{each.name} It stays, unless --since and --until cover all of it."
        else:
            yield f"The {each.kind}{'s' * (each.kind == 'backup')} in {each.name} may still have such rows."
