"""Loading a file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import ours
from benchmarks.bench import Bench
from benchmarks.data import write_files
from benchmarks.measure import Run, verify
from benchmarks.peers import postgres, sqlite_job
from benchmarks.report import RATE, Row, compare


def _import(bench: Bench, file: Path, count: int) -> Run:
    with ours.empty(bench) as node:
        cost = node.command("import", "--schema", ours.SCHEMA, file)
        verify("rows imported", node.client.count(ours.SCHEMA), count)
    return Run(0.0, cost.secs)


def importing(bench: Bench) -> Iterator[Row]:
    """The whole command, into an empty series of a running daemon. COPY cannot read JSON Lines into columns, so its
    figure for CSV stands for both.
    """
    data = bench.series(500_000)
    files, count, copy = bench.stored("files", data, write_files), data.count, {}
    if bench.peers and postgres.program():
        copy["PostgreSQL COPY"] = count / postgres.copy(bench, files / "rows.csv", count).secs
    for form, file in (("JSON Lines", files / "rows.jsonl"), ("CSV", files / "rows.csv")):
        rate, utils = count / bench.repeat(partial(_import, bench, file, count)).secs, {}
        if bench.peers:
            insert = partial(sqlite_job.insert_with_sqlite_utils, bench, file, count)
            utils["sqlite-utils"] = count / bench.repeat_peer(insert).secs
        for peers, times in ((copy, 1), (utils, 5)):
            yield compare(f"Import {count:,} rows, {form}", RATE, rate, peers, "at least", times)
