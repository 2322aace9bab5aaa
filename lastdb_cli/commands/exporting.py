"""lastdb export"""

import io
import sys
from contextlib import nullcontext
from itertools import chain
from typing import Annotated, Literal

import typer

from lastdb_cli import invocation, output, progress
from lastdb_cli.options import (
    HashOption,
    IncludeExpiredOption,
    JsonOption,
    SchemaOption,
    SinceOption,
    UntilOption,
    examples,
    group,
)
from lastdb_cli.render.rows import noting_what_is_left_out
from node.errors import Invalid
from node.wire import rows as wire
from node.wire.base import Fields
from node.wire.status import Activity

app = group()


@app.command(
    epilog=examples(
        "lastdb export --schema Cpu > cpu.jsonl",
        "lastdb export --schema Cpu --hash web1 --since 7d --format csv > web1.csv",
    )
)
def export(
    schema: SchemaOption,
    hash: HashOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    format: Annotated[Literal["jsonl", "csv"], typer.Option(help="The format.")] = "jsonl",
    include_expired: IncludeExpiredOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print rows for `import`, each with its key and write time.

    --since and --until go by the time in the key of a series, and otherwise by the last write.
    """
    if invocation.current.as_json and format == "csv":
        raise Invalid("--json and --format csv contradict each other.", "Give one of them.")
    client = invocation.connect()
    info = client.schema(schema)
    request = wire.Export(info.label, None, include_expired, hash, since, until)
    is_whole = hash is None and since is None and until is None
    activity = Activity(f"Exporting {info.label}", total=info.rows if is_whole else None)

    def rows_of(page: wire.Exported) -> list[Fields]:
        if page.left_behind:
            output.note(f"The export leaves out this schema's {' and '.join(page.left_behind)}; a backup has them.")
        activity.done += len(page.rows) + (page.hidden_expired or 0)
        return page.rows

    pages = client.export_pages_as(wire.Exported if format == "csv" else wire.RawExported, request)
    with (
        noting_what_is_left_out(pages) as pages,
        nullcontext() if sys.stdout.isatty() else progress.watching(lambda: activity),
    ):
        if format == "csv":
            from lastdb_cli.files.csv_export import write_csv

            shown = io.BytesIO() if sys.stdout.isatty() else None
            write_csv(chain.from_iterable(map(rows_of, pages)), info, shown or sys.stdout.buffer)
            output.say(*shown.getvalue().decode("utf-8-sig").split("\r\n")[:-1] if shown else ())
        else:
            output.rows("rows", map(rows_of, pages), client.user_hash)
