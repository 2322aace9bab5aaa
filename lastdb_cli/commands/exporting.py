"""lastdb export"""

import io
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Annotated, Literal

import typer

from lastdb_cli import invocation, output, progress
from lastdb_cli.options import IncludeExpiredOption, JsonOption, SchemaOption, examples, group
from node.errors import Invalid
from node.wire.base import Fields
from node.wire.status import Activity

app = group()


@app.command(
    epilog=examples("lastdb export --schema Cpu > cpu.jsonl", "lastdb export --schema Cpu --format csv > cpu.csv")
)
def export(
    schema: SchemaOption,
    format: Annotated[Literal["jsonl", "csv"], typer.Option(help="The format.")] = "jsonl",
    include_expired: IncludeExpiredOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print every row for `import`. Each has its key and write time."""
    if invocation.current.as_json and format == "csv":
        raise Invalid("--json and --format csv contradict each other.", "Give one of them.")
    client = invocation.connect()
    info = client.schema(schema)
    activity, hidden = Activity(f"Exporting {info.label}", total=info.rows), 0

    def pages() -> Iterator[list[Fields]]:
        nonlocal hidden
        for page in client.export_pages(info.label, include_expired=include_expired):
            if page.left_behind:
                output.note(f"The export leaves out this schema's {' and '.join(page.left_behind)}; a backup has them.")
            hidden += page.hidden_expired or 0
            activity.done += len(page.rows) + (page.hidden_expired or 0)
            yield page.rows

    with nullcontext() if sys.stdout.isatty() else progress.watching(lambda: activity):
        if format == "csv":
            from lastdb_cli.files.csv_export import write_csv

            shown = io.BytesIO() if sys.stdout.isatty() else None
            write_csv((row for page in pages() for row in page), info, shown or sys.stdout.buffer)
            output.say(*shown.getvalue().decode("utf-8-sig").split("\r\n")[:-1] if shown else ())
        else:
            output.rows("rows", pages(), client.user_hash)
    output.note_hidden(hidden)
