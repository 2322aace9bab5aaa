"""Reading every row, and reading only the first."""

from collections.abc import Iterator
from functools import partial

from benchmarks import lastdb, measure, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.report import Row, Target


def _everything(command: str, bench: Bench) -> Iterator[Row]:
    data = bench.dataset("gauges")

    def rate(install: lastdb.Install) -> float:
        with install.loaded(data) as node:
            return bench.repeat(lambda: node.read_rate(command, data))

    rates = lastdb.with_baseline(bench, rate)
    yield Row(f"`{command}` of {data.count:,} gauges", report.rate, *rates, Target("at least", 3, BASELINE))


def first_row(bench: Bench) -> Iterator[Row]:
    """It should cost the same however many rows follow it, and however many expired ones come before it."""
    ours, large, small = lastdb.ours(bench), bench.dataset("gauges", 200_000, 1), bench.dataset("gauges", 2000, 1)
    request, name = {"schema_name": lastdb.SCHEMA, "limit": 1, "count": False}, f"among {small.count:,}"
    with ours.loaded(small) as few, ours.loaded(large) as many, ours.loaded(large) as expired:
        expired.set_policy(lastdb.ttl(large.cutoff))
        works = [partial(node.http.call, "/api/query", **request) for node in (few, many, expired)]
        base, *figures = measure.medians(works, bench.at_most(20, 2), 10)
    for work, secs in zip((f"among {large.count:,}", f"behind {large.half:,} expired ones"), figures, strict=True):
        yield Row(f"The first row {work}", report.secs, secs, {name: base}, Target("at most", 1.5, name))


CASES = {"query": partial(_everything, "query"), "export": partial(_everything, "export"), "first-row": first_row}
