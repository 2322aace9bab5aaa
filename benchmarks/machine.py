"""What the figures were measured on."""

import os
import platform
import statistics
from pathlib import Path

import apsw
import psutil

from benchmarks import lastdb, processes, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.measure import timed
from benchmarks.peers import influx, postgres, redis_server


def _fsync_secs(folder: Path) -> float:
    with open(folder / "fsync", "wb", buffering=0) as file:
        return statistics.median(
            timed(lambda: (file.write(os.urandom(4096)), os.fsync(file.fileno()))) for _ in range(100)
        )


def describe(bench: Bench) -> str:
    versions = {"Python": platform.python_version(), "SQLite": apsw.sqlite_lib_version()}
    versions |= bench.beside({peer.NAME: peer.version for peer in (postgres, influx, redis_server)})
    ours, baseline = lastdb.with_baseline(bench, lambda install: processes.output(install.program, "--version").strip())
    return (
        f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()} on "
        f"{platform.machine()}; load average {os.getloadavg()[0]:.1f} at the start. A 4 KiB append and fsync takes "
        f"{report.secs(_fsync_secs(bench.scratch))}. {', '.join(map(' '.join, versions.items()))}, {ours}"
        f"{f'; the baseline is {baseline[BASELINE]}' if baseline else ''}. Scale {bench.scale:g}. The gauges are "
        f"{'real series, replayed' if bench.replayed else 'seeded'}."
    )
