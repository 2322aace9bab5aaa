"""What the figures were measured on."""

import os
import platform
import statistics
from importlib.metadata import version
from pathlib import Path

import apsw
import psutil

from benchmarks.bench import SLOW_PEER_SECS, Bench
from benchmarks.measure import p99, timed
from benchmarks.report import SECS


def fsync_secs(folder: Path) -> list[float]:
    with open(folder / "fsync", "wb", buffering=0) as file:
        return [timed(lambda: (file.write(os.urandom(4096)), os.fsync(file.fileno()))) for _ in range(300)]


def describe(bench: Bench) -> list[str]:
    syncs = fsync_secs(bench.scratch)
    packages = ", ".join(f"{name} {version(name)}" for name in ("lastdb", "apsw", "diskcache", "sqlite-utils"))
    return [
        f"Machine: {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.platform()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start.",
        f"A 4 KiB append and fsync: median {SECS.show(statistics.median(syncs))}, p99 {SECS.show(p99(syncs))}.",
        f"Python {platform.python_version()}, SQLite {apsw.sqlite_lib_version()}, {packages}.",
        f"Scale {bench.scale:g}. Drains and imports are medians of {bench.runs} runs; "
        f"a peer gets no further run once it has taken {SLOW_PEER_SECS} s.",
        "lastdb has its default settings, except that the self-check is held off so that a drain starts on request.",
    ]
