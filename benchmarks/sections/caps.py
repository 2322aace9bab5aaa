"""A cap beside as many rows that it must leave alone. Its time should grow only with the rows that it erases."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks import lastdb, measure, report
from benchmarks.bench import Bench
from benchmarks.data import Dataset
from benchmarks.measure import timed, verify
from benchmarks.report import Row, Target


def _passes(bench: Bench, data: Dataset, options: list[str]) -> tuple[float, float]:
    """The seconds of the pass that enforces the cap, and of a later one that has nothing to do."""
    with lastdb.ours(bench).loaded(data) as node:
        node.set_policy("--keep-last=1", *options)
        first = timed(lambda: verify("rows erased", node.sweep(), data.half - 1))
        return first, measure.medians([node.sweep], 9)[0]


def _beside(where: str, options: list[str], bench: Bench) -> Iterator[Row]:
    small = bench.dataset("text", 8000, 1, keyed=True)
    large, name = replace(small, count=10 * small.count), "a tenth of the rows"
    less, more = (_passes(bench, data, options) for data in (small, large))
    for place, (work, times) in enumerate((("Enforcing a cap", 15), ("A pass with nothing to do, with a cap", 2))):
        work, target = f"{work} beside {large.half:,} rows {where}", Target("at most", times, name)
        yield Row(work, report.secs, more[place], {name: less[place]}, target)


# The older half of the rows expired years ago, and the newer half expires decades from now.
CASES = {
    "grace": partial(_beside, "in their grace", ["--expires-field=expires", "--grace=99y"]),
    "future": partial(_beside, "in the future", ["--age-from=field:expires"]),
}
