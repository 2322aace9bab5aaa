"""One run's options and folders, and the data that its cases share."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.data import Dataset, Kind, write_file
from benchmarks.processes import NotInstalled

T = TypeVar("T")

PARTITIONS = 1000
BASELINE = "baseline"
# A measurement is not repeated once it has taken this long, with its preparation.
REPEAT_SECS = 3
# Enough waits for a 99th percentile, and how long to go on gathering them.
_WAITS, _GATHER_SECS = 400, 8


@dataclass(eq=False)
class Bench:
    scratch: Path
    kept: Path
    scale: float
    runs: int
    peers: bool
    baseline: Path | None  # the bin folder of an older lastdb
    replayed: Path | None
    servers: ExitStack  # those that last for the whole run
    failures: list[str] = field(default_factory=list)

    def dataset(self, kind: Kind, rows: int = 1_000_000, partitions: int = PARTITIONS, **shape: Any) -> Dataset:
        """A small scale has fewer partitions before it has shorter ones. Each has an even number of rows."""
        partitions = self.at_most(partitions, 1)
        count = max(1, round(rows * self.scale / (2 * partitions))) * 2 * partitions
        return Dataset(kind, count, partitions, replayed=self.replayed if kind == "gauges" else None, **shape)

    def short_partitions(self) -> Dataset:
        return self.dataset("gauges", 800_000, 200_000)

    def at_most(self, full: int, least: int) -> int:
        """For samples and waits, which a small scale shortens and a large one leaves alone."""
        return max(least, round(full * min(self.scale, 1)))

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder)

    def stored(self, name: str, fill: Callable[[Path], object], *, keep: bool = True) -> Path:
        """A folder that is filled once and never changed."""
        path = (self.kept if keep else self.scratch) / name
        if not path.exists():
            partial = path.with_name(f"{name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            fill(partial)
            for file in partial.rglob("*"):
                _sync(file)
            partial.rename(path)
        return path

    def file(self, data: Dataset, form: str = "jsonl") -> Path:
        name = f"rows.{form}"
        return self.stored(f"{form}-{data.name}", lambda folder: write_file(folder / name, data, form)) / name

    @contextmanager
    def copy(self, source: Path) -> Iterator[Path]:
        with self.folder() as folder:
            yield shutil.copytree(source, folder / "copy", copy_function=lambda *ends: _sync(shutil.copy2(*ends)))

    def repeat(self, once: Callable[[], T]) -> T:
        """The middle result, or the lower of the two in the middle."""
        end, results = time.monotonic() + REPEAT_SECS, [once()]
        while len(results) < self.runs and time.monotonic() < end:
            results.append(once())
        return sorted(results)[(len(results) - 1) // 2]

    def gather(self, once: Callable[[], list[float]]) -> list[float]:
        """The waits of as many runs as a percentile needs."""
        end, waits = time.monotonic() + _GATHER_SECS, once()
        while len(waits) < self.at_most(_WAITS, 1) and time.monotonic() < end:
            waits += once()
        return waits

    def beside(self, peers: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """The figures of those peers that are wanted and installed. One that fails costs no other figure."""
        figures = {}
        for name, measure in peers.items():
            if self.baseline if name == BASELINE else self.peers:
                with self.reporting(name):
                    figures[name] = measure()
        return figures

    @contextmanager
    def reporting(self, name: str, *also: type[BaseException]) -> Iterator[None]:
        try:
            yield
        except NotInstalled as error:
            print(f"  {name} is left out: {error}")
        except (Exception, *also) as error:
            self.failures.append(f"{name}: {type(error).__name__}: {' '.join(str(error).split())}")
            print(f"  FAILED {self.failures[-1]}", flush=True)


def _sync(path: str | Path) -> None:
    # Otherwise the first timed checkpoint would pay for flushing it.
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
