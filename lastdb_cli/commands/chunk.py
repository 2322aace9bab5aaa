"""lastdb chunk"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from msgspec import structs

from lastdb_cli import loading, output
from lastdb_cli.files.reading import ReadOptions
from lastdb_cli.invocation import connect
from lastdb_cli.options import HashOption, JsonOption, SchemaOption, SinceOption, UntilOption, examples, group
from node.values import limits
from node.wire.base import Fields
from node.wire.schemas import KeyFields

app = group(
    "chunk", "Store and read raw samples in compressed chunks.", "lastdb chunk put --schema Raw --hash web1 samples.csv"
)

_PAGE_SAMPLES = 2000


@app.command(epilog=examples("lastdb chunk put --schema Raw --hash web1 samples.csv"))
def put(
    schema: SchemaOption,
    files: loading.FilesArgument,
    hash: HashOption = None,
    columns: loading.ColumnsOption = None,
    tz: loading.TzOption = None,
    time_format: loading.TimeFormatOption = None,
    dst: loading.DstOption = None,
    decimal: loading.DecimalOption = None,
    encoding: loading.EncodingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Store samples in chunks of at most an hour. Each has one manifest row, which carries its lifetime.

    Each sample needs the schema's time field. Putting the same file again stores nothing new.
    """
    client = connect()
    info = client.schema(schema)
    send = partial(client.put_samples, info.label, hash)
    send([])  # refuses a wrong schema or --hash before any file is read
    # --hash names the partition, so the file needs no column for it.
    unpartitioned = structs.replace(info, schema_type="Range", key=KeyFields(range_field=info.key.range_field))
    options = ReadOptions(tz, time_format, dst, decimal, encoding, columns)
    counts = ("samples", "chunks", "bytes", "unchanged", "already_expired")
    loader = loading.Loader(
        unpartitioned, options, lambda request, _: send(request.decoded().rows()), limits.BATCH_ROWS, counts
    )
    loader.load(files)
    loader.report()


@app.command(epilog=examples("lastdb chunk get --schema Raw --hash web1 --since 2h"))
def get(
    schema: SchemaOption,
    hash: HashOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the samples of a time range, in order. As JSON Lines; checksums are verified."""
    client = connect()
    client.schema(schema)
    samples = client.samples(schema, hash, since=since, until=until)
    pages: Iterator[list[Fields]] = iter(lambda: list(islice(samples, _PAGE_SAMPLES)), [])
    output.rows("samples", pages, client.user_hash)
