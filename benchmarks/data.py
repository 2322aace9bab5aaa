"""The seeded rows that every contender gets, and their files."""

import csv
import random
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from benchmarks import samples

T = TypeVar("T")
Fields = dict[str, Any]
Kind = Literal["gauges", "logs", "text", "wide", "large"]
LABELS = {"gauges": "gauges", "logs": "log lines", "text": "random text"}

# Fixed times, so that a kept store stays valid. Lifetimes are worked out from the cutoff that is wanted.
START = 1_577_836_800
STEP_SECS = 60
# Between the halves, so that the cutoff can move with the clock during a drain.
_GAP_SECS = 86_400
_FAR_SECS = 50 * 365 * 86_400
_WIDE_FIELDS = 100


@dataclass(frozen=True)
class Dataset:
    """Each minute every partition gets a row, in shuffled order. The older half is what a drain erases."""

    kind: Kind
    count: int
    partitions: int
    order: Literal["timely", "late", "shuffled"] = "timely"
    keyed: bool = False  # then each row has a random key of its own
    replayed: Path | None = None  # a folder of real series, in place of the seeded gauges
    start: int = START

    @property
    def name(self) -> str:
        layout = "keyed" if self.keyed else self.partitions
        return f"{self.replayed.name if self.replayed else self.kind}-{self.count}-{layout}-{self.order}"

    @property
    def half(self) -> int:
        return self.count // 2

    @property
    def cutoff(self) -> int:
        """The time that half of the rows are before."""
        return self.time(self.half - 1) + STEP_SECS

    @property
    def end(self) -> int:
        """A time that all of the rows are before."""
        return self.time(self.count)

    def time(self, index: int) -> int:
        return self.start + index // self.partitions * STEP_SECS + (_GAP_SECS if index >= self.half else 0)

    def example(self) -> Fields:
        return next(self._in_time_order())

    def rows(self) -> Iterable[Fields]:
        rows, rng = self._in_time_order(), random.Random(1)
        if self.order == "timely":
            return rows
        # A late row, one in twenty, arrives after all those that were on time.
        return sorted(rows, key=lambda _: rng.random() if self.order == "shuffled" else rng.random() < 0.05)

    def later_rows(self, start: int | None = None) -> Iterator[Fields]:
        """Endless rows for the same partitions, all newer than these."""
        return replace(self, count=10**12, start=start or self.end)._in_time_order()

    def random_keys(self, count: int) -> list[tuple[str, int]]:
        """The hosts and times of rows that exist. Not for log lines, whose times are uneven."""
        rng = random.Random(2)
        return [(host(rng.randrange(self.partitions)), self.time(rng.randrange(self.count))) for _ in range(count)]

    def _in_time_order(self) -> Iterator[Fields]:
        rng = random.Random(0)
        fields = _FIELDS[self.kind]
        # Each partition replays one of the series, from an offset of its own.
        pools = cycle([samples.log_lines()] if self.kind == "logs" else samples.gauges(self.replayed))
        sources = [(host(number), rng.getrandbits(30), next(pools)) for number in range(self.partitions)]
        for tick, first in enumerate(range(0, self.count, self.partitions)):
            rng.shuffle(sources)
            for index, (name, offset, pool) in enumerate(sources, first):
                key = rng.randbytes(8).hex() if self.keyed else name
                yield {"host": key, **fields(rng, self.time(index), pool, offset + tick, index < self.half)}


def _gauge(rng: random.Random, at: int, pool: Sequence[float], place: int, old: bool) -> Fields:
    return {"time": at, "value": pool[place % len(pool)]}


def _log_line(rng: random.Random, at: int, pool: Sequence[str], place: int, old: bool) -> Fields:
    return {"time": at + int(rng.random() * STEP_SECS), "message": pool[place % len(pool)]}


def _text(rng: random.Random, at: int, pool: Sequence[float], place: int, old: bool) -> Fields:
    """About 170 bytes as JSON, which hardly compress."""
    numbers = {"cpu": rng.getrandbits(13) / 100, "memory": rng.getrandbits(32)}
    return {"time": at, "expires": at if old else at + _FAR_SECS, **numbers, "note": _noise(rng, 68)}


def _wide(rng: random.Random, at: int, pool: Sequence[float], place: int, old: bool) -> Fields:
    return {"time": at} | {f"f{number}": pool[(place + 37 * number) % len(pool)] for number in range(_WIDE_FIELDS)}


def _large(rng: random.Random, at: int, pool: Sequence[float], place: int, old: bool) -> Fields:
    return {"time": at, "note": _noise(rng, 1_000_000)}


_FIELDS = {"gauges": _gauge, "logs": _log_line, "text": _text, "wide": _wide, "large": _large}


def _noise(rng: random.Random, length: int) -> str:
    return b64encode(rng.randbytes(length * 3 // 4), b"Az").decode()


def host(number: int) -> str:
    return f"host-{number:06}"


def batched(items: Iterable[T], size: int = 10_000) -> Iterator[list[T]]:
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])


def json_lines(rows: Iterable[Fields]) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, batched(rows))


def point(gauge: Fields) -> str:
    """In InfluxDB's line protocol, with a time in seconds."""
    return f"cpu,host={gauge['host']} value={gauge['value']} {gauge['time']}\n"


def write_file(path: Path, data: Dataset, form: Literal["jsonl", "csv", "line"]) -> None:
    rows = data.rows()
    with open(path, "w", newline="") as file:
        if form == "csv":
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(data.example())
            writer.writerows(map(dict.values, rows))
        elif form == "line":
            file.writelines(map(point, rows))
        else:  # keyed rows age by their last write, which an import can set
            file.buffer.writelines(
                json_lines({**row, "_written_at": row["time"]} if data.keyed else row for row in rows)
            )
