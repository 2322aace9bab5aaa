"""lastdb schema-retention: pause, resume, pin, unpin and explain"""

from collections.abc import Iterator
from typing import Annotated

import typer

from lastdb_cli import confirming, output, progress
from lastdb_cli.options import (
    AnySchemaOption,
    DryRunOption,
    HashOption,
    JsonOption,
    RangeOption,
    SchemaOption,
    YesOption,
    examples,
    group,
)
from lastdb_cli.render import policies
from lastdb_cli.render.keys import key_words
from node.values.units import counted
from node.wire import retention as wire
from node.wire import routes
from node.wire.base import Key

app = group()

ReasonOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Why; kept in the audit.")]


def _paused(reply: wire.Paused) -> Iterator[str]:
    subject = reply.schema or "the node"
    if reply.paused:
        verb = "Paused" if reply.changed else "Already paused:"
        yield f"{verb} {subject}. Expired rows stay hidden, and are not erased."
    else:
        overdue = counted(reply.rows_overdue, "row")
        yield f"Resumed {subject}: {overdue} overdue." if reply.changed else f"Not paused: {subject}."
        yield from [f"Note: {reply.sweep_blocked}."] * bool(reply.sweep_blocked)


@app.command(epilog=examples("lastdb schema-retention pause", "lastdb schema-retention pause --schema Cpu"))
def pause(schema: AnySchemaOption = None, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Stop erasing, for one schema or the whole node. It lasts through restarts."""
    output.show(progress.call(routes.PAUSE, wire.Pause(True, schema)), _paused)


@app.command(epilog=examples("lastdb schema-retention resume --yes"))
def resume(schema: AnySchemaOption = None, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Let the sweep erase again. It confirms as `set` does, by the rows that are overdue."""
    output.show(confirming.call(routes.PAUSE, wire.Pause(False, schema), yes=yes), _paused)


def _pinned(reply: wire.Pinned) -> Iterator[str]:
    verbs = ("Pinned", "Already pinned:") if reply.pinned else ("Unpinned", "Not pinned:")
    what = f"{key_words(reply.key) or 'all'} of {reply.schema}"
    yield f"{verbs[not reply.changed]} {what} ({counted(reply.rows, 'row')})."
    if reply.impact.rows_visible_again:
        yield f"{counted(reply.impact.rows_visible_again, 'unswept row')} visible again."
    if reply.impact.rows_taken:
        yield f"{counted(reply.impact.rows_taken, 'row')} now due for erasure."
    yield from policies.undo_window(reply.schema, reply.undo)
    if reply.pinned and reply.key.hash and not reply.rows:
        yield "It has no rows yet: check the spelling."


@app.command(epilog=examples("lastdb schema-retention pin --schema Cpu --hash web1 --reason 'legal hold'"))
def pin(
    schema: SchemaOption,
    hash: HashOption = None,
    range: RangeOption = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pin a row, a partition or a schema. It does not expire, and nothing erases or overwrites it."""
    output.show(progress.call(routes.PIN, wire.SetPin(schema, True, Key(hash, range), reason)), _pinned)


@app.command(epilog=examples("lastdb schema-retention unpin --schema Cpu --hash web1 --yes"))
def unpin(
    schema: SchemaOption,
    hash: HashOption = None,
    range: RangeOption = None,
    reason: ReasonOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove a pin. It confirms as `set` does, by the rows that the sweep could then take."""
    request = wire.SetPin(schema, False, Key(hash, range), reason, dry_run=dry_run)
    reply = confirming.call(routes.PIN, request, yes=yes)
    output.show(reply, lambda reply: [*_pinned(reply), *["Dry run: nothing was changed."] * dry_run])


@app.command(epilog=examples("lastdb schema-retention explain --schema Session --hash a1"))
def explain(
    schema: SchemaOption, hash: HashOption = None, range: RangeOption = None, as_json: JsonOption = False
) -> None:
    """Say when a row goes, or why it stays."""

    def render(reply: wire.Explanation) -> Iterator[str]:
        until = f", expires at {reply.expires_at}" if reply.state == "live" and reply.expires_at else ""
        yield f"{reply.schema}, {key_words(reply.key) or 'its row'}: {reply.state.replace('_', ' ')}{until}"
        yield from (f"  {reason}" for reason in reply.reasons)

    output.show(progress.call(routes.EXPLAIN, wire.Explain(schema, Key(hash, range))), render)
