"""lastdb schema-retention: set, get, clear, undo, list and accept"""

from typing import Annotated, Any

import typer

from lastdb_cli import confirming, output, policy_text
from lastdb_cli.commands import control, policy_files
from lastdb_cli.invocation import connect
from lastdb_cli.options import DryRunOption, JsonOption, SchemaOption, YesOption, examples, group
from lastdb_cli.render import policies
from node.values.units import counted
from node.wire import routes
from node.wire.base import Nothing
from node.wire.retention import Policies, PolicyView, Retention

app = group(
    "schema-retention",
    "Give rows a lifetime, and control their erasure.",
    "lastdb schema-retention set --schema Cpu --ttl 30d",
)
app.add_typer(control.app)
app.add_typer(policy_files.app)


@app.command(
    "set",
    epilog=examples(
        "lastdb schema-retention set --schema Cpu --ttl 30d",
        "lastdb schema-retention set --schema Cpu --hash-ttl web1=7d --keep-last 10000 --dry-run",
        "lastdb schema-retention set --schema Session --expires-field expires --grace 5m",
    ),
)
@policy_text.with_setting_options
def set_policy(
    schema: SchemaOption,
    all_partitions: Annotated[bool, typer.Option("--all-partitions", help="Remove the --hash list.")] = False,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Set a schema's policy. It changes the settings that it names and keeps the others.

    A row goes when any one setting says so. On a terminal, a change that would take a live row asks first.
    Elsewhere it needs --yes if it would take more than half of the rows that it covers. Without --yes, the
    sweep leaves the rows that it takes for up to ten minutes, in which `undo` brings them back.
    """
    settings = policy_text.from_options(options).given()
    _change(Retention(action="set", schema=schema, all_partitions=all_partitions, dry_run=dry_run, **settings), yes)


def _change(request: Retention, yes: bool) -> None:
    output.show(confirming.call(routes.RETENTION, request, yes=yes), policies.changed)


@app.command(epilog=examples("lastdb schema-retention get --schema Cpu"))
def get(schema: SchemaOption, as_json: JsonOption = False) -> None:
    """Show a schema's policy, pins and proposal, or `unset`."""
    output.show(connect().get_retention(schema), policies.changed)


@app.command(
    epilog=examples(
        "lastdb schema-retention clear --schema Cpu", "lastdb schema-retention clear --schema Cpu --only grace"
    )
)
def clear(
    schema: SchemaOption,
    only: Annotated[
        list[str] | None, typer.Option(metavar="SETTING", help="Remove only this, such as grace or hash-ttl:P.")
    ] = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove a schema's policy. Expired rows that are not yet erased come back; pins stay."""
    _change(Retention(action="clear", schema=schema, only=only or [], dry_run=dry_run), yes)


@app.command(epilog=examples("lastdb schema-retention undo --schema Cpu"))
def undo(
    schema: SchemaOption, dry_run: DryRunOption = False, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Put back the policy from before an unconfirmed change, while the sweep has not yet acted on it."""
    _change(Retention(action="undo", schema=schema, dry_run=dry_run), yes)


@app.command(epilog=examples("lastdb schema-retention accept --schema jobs/Run"))
def accept(
    schema: SchemaOption, dry_run: DryRunOption = False, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Adopt the lifetime that the schema's app proposed."""
    _change(Retention(action="accept", schema=schema, dry_run=dry_run), yes)


@app.command("list", epilog=examples("lastdb schema-retention list"))
def list_policies(as_json: JsonOption = False) -> None:
    """List every policy, proposal, pause and pin."""

    def row(view: PolicyView) -> tuple[str, ...]:
        policy = view.retention_policy
        notes = (
            view.error and "unreadable",
            view.failure and "failing",
            view.paused and "paused",
            view.pin_count and counted(view.pin_count, "pin"),
            view.proposal and f"proposed: {policies.lifetime(view.proposal)}",
        )
        covers = (
            "-"
            if not policy
            else counted(len(policy.hash_partitions), "partition")
            if policy.hash_partitions
            else "all"
        )
        age_from = (policy and policy.age_from) or "-"
        return view.schema, policies.lifetime(policy), age_from, covers, ", ".join(note for note in notes if note)

    def render(reply: Policies) -> None:
        if reply.policies:
            output.table(("SCHEMA", "LIFETIME", "AGE FROM", "COVERS", "NOTES"), map(row, reply.policies))
        else:
            output.note("No policies. Try: lastdb schema-retention set --schema NAME --ttl 30d")
        output.note(*["The whole node is paused."] * reply.node_paused)

    output.show(connect().call(routes.POLICIES, Nothing()), render)
