"""lastdb sweep"""

from collections.abc import Iterator
from typing import Annotated

import typer

from lastdb_cli import confirming, kill_switch, output
from lastdb_cli.invocation import connect
from lastdb_cli.options import AnySchemaOption, DryRunOption, JsonOption, YesOption, examples, group
from node.values.units import counted
from node.wire import routes
from node.wire.retention import Sweep, Swept

app = group()


@app.command(epilog=examples("lastdb sweep", "lastdb sweep --schema Cpu --dry-run"))
def sweep(
    schema: AnySchemaOption = None,
    dry_run: DryRunOption = False,
    accept_clock: Annotated[bool, typer.Option("--accept-clock", help="Trust a clock that has jumped.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase what is overdue now, whatever the schedule. Exits 1 if a policy was skipped or failed.

    With no node running it also does the node's upkeep, so it can be run from cron instead of a daemon.
    """
    daemon = connect().daemon()
    kill_switch.require_obeyed(daemon_sweeps=bool(daemon and daemon.sweep_enabled))
    reply = confirming.call(routes.SWEEP, Sweep(schema, accept_clock, dry_run=dry_run), yes=yes)
    output.show(reply, _render)
    if reply.clock_in_doubt:
        output.note("The clock is in doubt, so the earlier time was used. If the clock is right, add --accept-clock.")
    troubles = [
        f"{name} failed: {each.error}" if each.error else f"{name} was skipped, because {each.skipped}."
        for name, each in reply.schemas.items()
        if each.error or each.skipped
    ]
    output.note(*troubles)
    if troubles:
        raise typer.Exit(1)


def _render(reply: Swept) -> Iterator[str]:
    if reply.clock_accepted and not reply.dry_run:
        yield "The clock is trusted again."
    yield f"{'Dry run: would erase' if reply.dry_run else 'Erased'} {counted(reply.rows_reaped, 'row')}."
    yield from (f"  {name}: rows_reaped={each.rows_reaped}" for name, each in reply.schemas.items())
