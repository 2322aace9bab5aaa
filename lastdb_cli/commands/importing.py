"""lastdb import"""

from typing import Annotated

import typer

from lastdb_cli import loading
from lastdb_cli.batching import Request
from lastdb_cli.files.reading import ReadOptions
from lastdb_cli.invocation import connect
from lastdb_cli.options import JsonOption, SchemaOption, examples, group
from node.values import limits
from node.wire import routes
from node.wire.policy import Settings
from node.wire.rows import Import, Imported

app = group()


@app.command(
    "import",
    epilog=examples(
        "lastdb import --schema Cpu --set host=web1 web1.csv",
        "lastdb import --schema Cpu --tz Europe/Oslo --time-format '%d/%m/%Y %H:%M' old.csv.gz",
        "lastdb import --schema Cpu --columns time,host,load no-header.tsv",
    ),
)
def import_rows(
    schema: SchemaOption,
    files: loading.FilesArgument,
    constants: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Give every row this value; repeatable.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the stored rows of each time.")] = False,
    columns: loading.ColumnsOption = None,
    tz: loading.TzOption = None,
    time_format: loading.TimeFormatOption = None,
    dst: loading.DstOption = None,
    decimal: loading.DecimalOption = None,
    encoding: loading.EncodingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Load rows from files. Stores the good rows, names each bad line, and exits 1 if there was one.

    It is safe to repeat. In a time series every row of a file is kept, in order, even if it shares its time.
    """
    client = connect()
    info = client.schema(schema)
    given = loading.parse_constants(constants or [], info, decimal)
    policy = client.get_retention(info.label).retention_policy or Settings()
    options = ReadOptions(tz, time_format, dst, decimal, encoding, columns, given, policy)
    counts = ("imported", "unchanged", "replaced", "rejected", "already_expired")

    def send(request: Request, resume: str | None) -> Imported:
        return client.call(routes.IMPORT, Import(info.label, request.mixed, replace, request.columns, resume))

    loader = loading.Loader(info, options, send, limits.IMPORT_ROWS, counts)
    loader.load(files)
    loader.report()
