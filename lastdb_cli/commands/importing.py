"""lastdb import"""

from functools import partial
from typing import Annotated

import typer

from lastdb_cli import loading
from lastdb_cli.files.reading import ReadOptions
from lastdb_cli.invocation import connect
from lastdb_cli.options import JsonOption, SchemaOption, examples, group

app = group()


@app.command(
    "import",
    epilog=examples(
        "lastdb import --schema Cpu --set host=web1 web1.csv",
        "lastdb import --schema Cpu --tz Europe/Oslo --time-format '%d/%m/%Y %H:%M' old.csv.gz",
    ),
)
def import_rows(
    schema: SchemaOption,
    files: loading.FilesArgument,
    constants: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Give every row this value; repeatable.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a different row that has the key.")] = False,
    tz: loading.TzOption = None,
    time_format: loading.TimeFormatOption = None,
    dst: loading.DstOption = None,
    decimal: loading.DecimalOption = None,
    encoding: loading.EncodingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Load rows from files. Stores the good rows, names each bad line, and exits 1 if there was one.

    It is safe to repeat. In a time series, a different row with the same time is kept beside the first.
    """
    client = connect()
    info = client.schema(schema)
    send = partial(client.import_rows, info.label, replace=replace)
    options = ReadOptions(loading.parse_constants(constants or []), tz, time_format, dst, decimal, encoding)
    loader = loading.Loader(info, options, send, ("imported", "unchanged", "replaced", "rejected", "already_expired"))
    loader.load(files)
    loader.report()
