"""An import is the whole command, into an empty series of a running daemon. COPY cannot read JSON Lines into columns,
so its figure for CSV stands for both.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks import lastdb, report
from benchmarks.bench import Bench
from benchmarks.data import LABELS, Kind
from benchmarks.peers import postgres
from benchmarks.report import Row, Target

_COPY = "PostgreSQL COPY"


def _import(kind: Kind, form: str, times: float, bench: Bench) -> Iterator[Row]:
    data = bench.dataset(kind)
    file = bench.file(data, form)

    def once() -> float:
        with lastdb.ours(bench).empty(stepped=False) as node:
            node.create(data)
            return data.count / node.load(file, data.count).secs

    rate, peers = bench.repeat(once), bench.beside({_COPY: lambda: postgres.table(bench, data, False).copy_rate})
    if kind == "gauges":
        peers |= bench.beside({postgres.PARTITIONED: lambda: postgres.table(bench, data, True).copy_rate})
    if form == "jsonl":
        peers |= lastdb.of_baseline(bench, lambda install: data.count / install.import_cost(data).secs)
    work = f"`import` of {'CSV' if form == 'csv' else 'JSON Lines'}, {LABELS[kind]}"
    yield Row(work, report.rate, rate, peers, Target("at least", times, _COPY))


CASES = {
    f"{kind}-{form}": partial(_import, kind, form, times)
    for kind, times in (("gauges", 1.5), ("text", 1))
    for form in ("csv", "jsonl")
}
