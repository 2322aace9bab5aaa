"""Options that several commands share."""

from typing import Annotated

import typer

from lastdb_cli import invocation
from node.client import Client
from node.errors import Invalid, NodeError, quoted
from node.wire import routes
from node.wire.base import Conditions
from node.wire.schemas import ListSchemas


def group(name: str | None = None, help: str | None = None, *lines: str) -> typer.Typer:
    return typer.Typer(
        name=name, help=help, epilog=examples(*lines), no_args_is_help=True, rich_markup_mode=None, add_completion=False
    )


def examples(*lines: str) -> str:
    # \b keeps the lines from being run together.
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def conditions(where: list[str] | None) -> Conditions:
    found: Conditions = {}
    for condition in where or ():
        name, equals, value = condition.partition("=")
        if not equals or not name or name[-1] in "!<>":
            raise Invalid(f"{quoted(condition)} is not F=V, the only test that --where has.", "--where host=web1")
        if found.setdefault(name, value) != value:
            raise Invalid(f"--where gives {quoted(name)} two values, and no row has both.", "Ask for one at a time.")
    return found


def _choose_json(wanted: bool) -> None:
    invocation.current.as_json |= wanted


def _complete_schema(ctx: typer.Context, incomplete: str) -> list[str]:
    try:
        with Client(ctx.find_root().params.get("data_dir")) as client:
            schemas = client.call(routes.SCHEMAS, ListSchemas(system=True)).schemas
    except (NodeError, OSError):
        return []
    return [schema.label for schema in schemas if schema.label.startswith(incomplete)]


_schema_option = typer.Option("--schema", metavar="NAME", help="The schema.", autocompletion=_complete_schema)

JsonOption = Annotated[
    bool, typer.Option("--json", callback=_choose_json, help="Print the reply as one JSON document.")
]
SchemaOption = Annotated[str, _schema_option]
AnySchemaOption = Annotated[
    str | None, typer.Option("--schema", metavar="NAME", help="Only this schema.", autocompletion=_complete_schema)
]
SchemaArgument = Annotated[str, typer.Argument(metavar="NAME", help="The schema.", autocompletion=_complete_schema)]
HashOption = Annotated[str | None, typer.Option("--hash", metavar="H", help="The hash of the key.")]
RangeOption = Annotated[
    str | None, typer.Option("--range", metavar="R", help="The range of the key; in a time series, also a time.")
]
SinceOption = Annotated[str | None, typer.Option(metavar="T", help="From this time, or this long ago.")]
UntilOption = Annotated[str | None, typer.Option(metavar="T", help="Before this time, or this long ago.")]
WhereOption = Annotated[
    list[str] | None, typer.Option("--where", metavar="F=V", help="Only rows whose field F is V. Repeat it for more.")
]
IncludeExpiredOption = Annotated[
    bool, typer.Option("--include-expired", help="Include expired rows that are not yet erased.")
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking, even if rows are lost.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
