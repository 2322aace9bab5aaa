"""lastdb schema-retention: export and apply"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from lastdb_cli import confirming, output, policy_text
from lastdb_cli.invocation import connect
from lastdb_cli.options import DryRunOption, JsonOption, YesOption, examples, group
from lastdb_cli.render import policies
from node.errors import Conflict
from node.wire import routes
from node.wire.base import Nothing
from node.wire.retention import Applied, Apply, PolicyChange

app = group()


@app.command(epilog=examples("lastdb schema-retention export > policies.toml"))
def export(as_json: JsonOption = False) -> None:
    """Print every policy as TOML, for `apply`. Pauses and pins belong to this node, and are left out."""
    import tomli_w

    reply = connect().call(routes.POLICIES, Nothing())
    for view in reply.policies:
        if view.error:
            raise Conflict(f"{view.schema} cannot be exported: {view.error}.", "Clear that policy, and set it again.")
    tables = {
        view.schema: policy_text.to_table(view.retention_policy) for view in reply.policies if view.retention_policy
    }
    output.show(reply, lambda _: tomli_w.dumps({"policies": tables}).split("\n")[:-1])


@app.command(epilog=examples("lastdb schema-retention apply policies.toml --dry-run"))
def apply(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file as `export` writes it; - is stdin.")],
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Set policies from a file, all or nothing. Those that it does not list are left alone."""
    from node.values.text import read_toml

    wanted = policy_text.from_document(read_toml(Path("/dev/stdin" if file == "-" else file)), file)

    def preface(details: dict[str, Any]) -> None:
        output.note(*policies.diff(msgspec.convert(details["changes"], list[PolicyChange])))

    def render(reply: Applied) -> Iterator[str]:
        yield from policies.diff(reply.changes)
        counts = f"{len(reply.changes)} {'to change' if dry_run else 'changed'}, {len(reply.unchanged)} unchanged"
        yield f"Dry run: {counts}; nothing was changed." if dry_run else f"Policies: {counts}."

    output.show(confirming.call(routes.APPLY, Apply(wanted, dry_run=dry_run), yes=yes, preface=preface), render)
