"""Measure lastdb beside its peers, and judge each figure by its target. docs/performance.md has the method."""

import argparse
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import machine, report
from benchmarks.bench import Bench
from benchmarks.sections import (
    caps,
    collecting,
    commands,
    disk,
    drain,
    footprint,
    importing,
    reading,
    requests,
    shapes,
    steady,
    writers,
)

SECTIONS = {
    "drain": drain,
    "disk": disk,
    "steady": steady,
    "import": importing,
    "read": reading,
    "collect": collecting,
    "requests": requests,
    "writers": writers,
    "caps": caps,
    "shapes": shapes,
    "footprint": footprint,
    "commands": commands,
}
CASES = {f"{name}.{case}": run for name, section in SECTIONS.items() for case, run in section.CASES.items()}
_ON_REQUEST = ("commands",)
_CASE_SECS = 180


class TooSlow(BaseException):
    """Not an Exception, so that it ends the whole case and not just one peer's part."""


def _path(text: str) -> Path:
    return Path(text).absolute()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=f"Cases: {', '.join(CASES)}")
    option, usual = parser.add_argument, ",".join(name for name in SECTIONS if name not in _ON_REQUEST)
    option("--only", metavar="NAME[,NAME]", default=usual, help=f"sections or cases (default: {usual})")
    option("--scale", metavar="F", type=float, default=1.0, help="multiplies all row counts")
    option("--runs", metavar="N", type=int, default=3, help="the most runs for each median (default 3)")
    option("--no-peers", action="store_true", help="leave out the other databases")
    option("--baseline", metavar="BIN", type=_path, help="compare with the lastdb in this bin folder of a virtualenv")
    option("--series", metavar="DIR", type=_path, help="as gauges, replay the last column of these CSV files")
    option("--keep", metavar="DIR", type=_path, help="keep the input files and the others' loaded stores here")
    option("--save", metavar="FILE", type=_path, help="write the figures to this file as Markdown, after each case")
    options = parser.parse_args()
    chosen = {name: [case for case in CASES if name in (case, case.split(".")[0])] for name in options.only.split(",")}
    if unknown := [name for name, cases in chosen.items() if not cases]:
        parser.error(f"there is no section or case {unknown[0]!r}; --help lists them")
    if not (options.scale > 0 and options.runs > 0):
        parser.error("--scale and --runs must be above zero")
    if options.series and not any(options.series.glob("*.csv")):
        parser.error(f"{options.series} has no CSV files")
    if options.baseline and not all((options.baseline / name).exists() for name in ("python", "lastdb")):
        parser.error(f"{options.baseline} is not the bin folder of a virtualenv that has lastdb")
    options.cases = [case for cases in chosen.values() for case in cases]
    return options


def _too_slow(*_: object) -> None:
    raise TooSlow("it took too long")


def run(bench: Bench, cases: list[str], save: Path | None) -> None:
    about, rows, missed, start = machine.describe(bench), [], {}, time.monotonic()
    print(about)
    for case in cases:
        began = time.monotonic()
        print(f"\n{case}", flush=True)
        signal.alarm(round(_CASE_SECS * max(1, bench.scale)))
        with bench.reporting(case, TooSlow):
            for row in CASES[case](bench):
                print(row.text(), flush=True)
                rows.append(row)
                missed |= {case: True} if row.missed else {}
        signal.alarm(0)
        print(f"  ({time.monotonic() - began:.0f} s)")
        if save:
            save.write_text(report.markdown(about, rows, bench.failures))
    print(f"\n{len(rows)} figures in {time.monotonic() - start:.0f} s. Missed: {','.join(missed) or 'none'}")
    print(*(f"Failed: {failure}\n" for failure in bench.failures), sep="", end="")


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinding stops the servers
    signal.signal(signal.SIGALRM, _too_slow)
    with tempfile.TemporaryDirectory(prefix="lastdb-bench-") as folder, ExitStack() as servers:
        scratch, peers = Path(folder), not options.no_peers
        kept = options.keep or scratch
        bench = Bench(scratch, kept, options.scale, options.runs, peers, options.baseline, options.series, servers)
        run(bench, options.cases, options.save)
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
