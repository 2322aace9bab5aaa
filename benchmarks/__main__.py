"""Measure lastdb beside its peers, and print the figures as Markdown."""

import argparse
import inspect
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import machine, report
from benchmarks.bench import Bench
from benchmarks.peers import disk_cache, postgres, redis_server, sqlite_job
from benchmarks.sections import commands, drains, footprint, importing, latency, overhead

SECTIONS: dict[str, Callable[[Bench], Iterator[report.Row | report.Growth]]] = {
    "drain": drains.drain,
    "shapes": drains.shapes,
    "steady": drains.steady,
    "latency": latency.latency,
    "hold": drains.hold,
    "idle": overhead.idle,
    "import": importing.importing,
    "requests": overhead.requests,
    "startup": overhead.startup,
    "memory": footprint.memory,
    "disk": footprint.disk,
    "commands": commands.commands,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", metavar="SECTION[,SECTION]", default=",".join(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--scale", metavar="F", type=float, default=1.0, help="multiplies all row counts")
    parser.add_argument("--runs", metavar="N", type=int, default=3, help="runs for each median (default 3)")
    parser.add_argument("--no-peers", action="store_true", help="measure lastdb alone")
    parser.add_argument(
        "--keep", metavar="DIR", type=Path, help="keep loaded stores here; empty it when the store's format changes"
    )
    options = parser.parse_args()
    options.only = options.only.split(",")
    if unknown := [name for name in options.only if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if not (options.scale > 0 and options.runs > 0):
        parser.error("--scale and --runs must be above zero")
    return options


def run_section(name: str, bench: Bench) -> bool:
    """False when it failed. The figures so far are still printed, and the other sections still run."""
    began, rows, passed = time.monotonic(), [], True
    try:
        for row in SECTIONS[name](bench):
            rows.append(row)
    except Exception:
        traceback.print_exc()
        passed = False
    method = " ".join(inspect.cleandoc(SECTIONS[name].__doc__ or "").split())
    print(f"\n## {name} ({time.monotonic() - began:.0f} s{'' if passed else ', FAILED'})\n\n{method}\n")
    print(report.table(rows), flush=True)
    return passed


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinding stops the servers
    with tempfile.TemporaryDirectory(prefix="lastdb-bench-") as scratch:
        stores = (options.keep or Path(scratch, "stores")).absolute()
        bench = Bench(Path(scratch), stores, options.scale, options.runs, peers=not options.no_peers)
        facts = machine.describe(bench)
        if bench.peers:
            facts += [sqlite_job.SETTINGS, postgres.describe(), redis_server.describe(), disk_cache.SETTINGS]
        print("# lastdb benchmark\n", *(f"- {fact}" for fact in facts), sep="\n", flush=True)
        passed = [run_section(name, bench) for name in options.only]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
