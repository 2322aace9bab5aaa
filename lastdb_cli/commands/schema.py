"""lastdb schema"""

from collections.abc import Iterator
from typing import Annotated, Any, get_args

import typer

from lastdb_cli import confirming, output
from lastdb_cli.invocation import connect
from lastdb_cli.options import JsonOption, SchemaArgument, YesOption, examples, group
from node.errors import Invalid, quoted
from node.values.units import counted, format_size
from node.wire import routes
from node.wire import schemas as wire

app = group("schema", "Create, inspect and remove schemas.", "lastdb schema list")

_FIELD = "F[:string|number|bool|json]"
_RESOLUTIONS = {"register": "Created", "reuse": "Already exists:", "expand": "Added fields to"}


def _field(text: str) -> tuple[str, Any]:
    name, colon, kind = text.rpartition(":")
    if colon and kind not in get_args(wire.FieldType):
        raise Invalid(f"{quoted(kind)} is not a field type.", f"Write a field as {_FIELD}.")
    return (name, kind) if colon else (text, None)


@app.command(
    epilog=examples(
        "lastdb schema create Cpu --hash-field host --time-field time --field load:number",
        "lastdb schema create Session --hash-field id",
    )
)
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new schema.")],
    hash_field: Annotated[str | None, typer.Option(metavar="F", help="The field that keys a row or partition.")] = None,
    range_field: Annotated[str | None, typer.Option(metavar="F", help="The field that orders rows.")] = None,
    time_field: Annotated[str | None, typer.Option(metavar="F", help="A range field that holds times.")] = None,
    field: Annotated[
        list[str] | None, typer.Option(metavar=_FIELD, help="A field; repeatable. With none, any field is taken.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a schema. Its key fields give the layout: Single, Hash, Range or HashRange."""
    reply = connect().create_schema(
        name,
        hash_field=hash_field,
        range_field=range_field,
        time_field=time_field,
        fields=dict(map(_field, field or ())),
    )
    output.show(reply, lambda reply: [f"{_RESOLUTIONS[reply.resolution]} {reply.schema} ({reply.identity_hash})"])


@app.command("list", epilog=examples("lastdb schema list --system"))
def list_schemas(
    system: Annotated[bool, typer.Option("--system", help="Include the node's own series.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the schemas, with their rows and their size on disk."""

    def render(reply: wire.Schemas) -> None:
        if not reply.schemas:
            return output.note("No schemas yet. Try: lastdb schema create --help")
        rows = [
            (s.label, s.schema_type, s.key.hash_field or "-", s.key.range_field or "-", s.rows, format_size(s.bytes))
            for s in reply.schemas
        ]
        return output.table(("SCHEMA", "LAYOUT", "HASH", "RANGE", "ROWS STORED", "ON DISK"), rows)

    output.show(connect().call(routes.SCHEMAS, wire.ListSchemas(system)), render)


def _describe(reply: wire.SchemaReply) -> Iterator[str]:
    info = reply.schema
    fields = [f"{name}:{info.field_types[name]}" if name in info.field_types else name for name in info.fields]
    facts = {
        "layout": info.schema_type,
        "hash field": info.key.hash_field,
        "time field" if info.time_series else "range field": info.key.range_field,
        "fields": ", ".join([*fields, *["and any other"] * info.any_fields]),
        "rows stored": str(info.rows),
        "on disk": format_size(info.bytes),
        "identity": info.identity_hash,
    }
    yield f"{info.label}:"
    yield from (f"  {name:<12} {value}" for name, value in facts.items() if value)


@app.command(epilog=examples("lastdb schema show Cpu"))
def show(name: SchemaArgument, as_json: JsonOption = False) -> None:
    """Show a schema's layout, fields and identity hash."""
    output.show(connect().call(routes.SCHEMA, wire.SchemaRef(name)), _describe)


@app.command(epilog=examples("lastdb schema add-field Cpu temperature:number"))
def add_field(
    name: SchemaArgument,
    field: Annotated[str, typer.Argument(metavar="F[:TYPE]", help="TYPE is string, number, bool or json.")],
    as_json: JsonOption = False,
) -> None:
    """Add a field, or set its type. Stored rows and the policy stay as they are."""
    output.show(connect().call(routes.ADD_FIELD, wire.AddField(name, *_field(field))), _describe)


@app.command(epilog=examples("lastdb schema truncate Cpu --yes"))
def truncate(name: SchemaArgument, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Erase every row of a schema. The schema and its policy stay."""
    reply = confirming.call(routes.TRUNCATE, wire.Empty(name), yes=yes)
    output.show(reply, lambda reply: [f"Erased {counted(reply.rows_erased, 'row')} of {reply.schema}."])


@app.command(epilog=examples("lastdb schema drop Cpu --yes"))
def drop(name: SchemaArgument, yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Erase a schema, with its rows and its policy."""
    reply = confirming.call(routes.DROP, wire.Empty(name), yes=yes)
    output.show(reply, lambda reply: [f"Dropped {reply.schema}, with {counted(reply.rows_erased, 'row')}."])
