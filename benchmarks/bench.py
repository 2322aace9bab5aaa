"""One run's options and folders."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.data import Dataset
from benchmarks.measure import Run

SLOW_PEER_SECS = 10
PARTITIONS = 1000


@dataclass(frozen=True)
class Bench:
    scratch: Path
    stores: Path
    scale: float
    runs: int
    peers: bool

    def rows(self, full: int) -> int:
        """Scaled so that every partition still has an even number of rows."""
        return max(1, round(full * self.scale / (2 * PARTITIONS))) * 2 * PARTITIONS

    def at_most(self, full: int, least: int) -> int:
        """For samples and waits, which a small scale shortens and a large one leaves alone."""
        return max(least, round(full * min(self.scale, 1)))

    def series(self, full: int = 1_000_000) -> Dataset:
        return Dataset(self.rows(full), PARTITIONS)

    def folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.scratch)

    def stored(self, owner: str, data: Dataset, load: Callable[[Path, Dataset], object]) -> Path:
        """A folder that is loaded once and never changed."""
        path = self.stores / f"{owner}-{data.name}"
        if not path.exists():
            partial = path.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            load(partial, data)
            partial.rename(path)
        return path

    @contextmanager
    def copy(self, source: Path) -> Iterator[Path]:
        with self.folder() as folder:
            yield shutil.copytree(source, Path(folder, "copy"), copy_function=_copy_to_disk)

    def repeat(self, once: Callable[[], Run]) -> Run:
        return _median([once() for _ in range(self.runs)])

    def repeat_peer(self, once: Callable[[], Run]) -> Run:
        runs: list[Run] = []
        while len(runs) < self.runs and sum(run.secs for run in runs) < SLOW_PEER_SECS:
            runs.append(once())
        return _median(runs)


def _copy_to_disk(source: str, target: str) -> None:
    # Otherwise the first timed checkpoint would pay for flushing the whole copy.
    with open(shutil.copy2(source, target), "rb") as file:
        os.fsync(file.fileno())


def _median(runs: list[Run]) -> Run:
    return Run(0.0, median(run.secs for run in runs), median(run.p99_hold_secs for run in runs))
