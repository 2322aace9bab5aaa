"""The seeded rows that every contender gets: about 170 bytes each as JSON."""

import csv
import random
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec

from node.wire.base import Fields

T = TypeVar("T")

COLUMNS = ("host", "time", "expires", "cpu", "memory", "note")
# Fixed times, so that a kept store stays valid. Lifetimes are worked out from the cutoff that is wanted.
START = 1_577_836_800
_SPAN_SECS = 100_000_000
# Between the halves, so that the cutoff can move with the clock during a drain.
_GAP_SECS = 86_400
_FAR_SECS = 50 * 365 * 86_400


@dataclass(frozen=True)
class Dataset:
    """At each tick every partition gets a row, in shuffled order. The older half is what a drain erases."""

    count: int
    partitions: int
    keyed: bool = False  # then each row has a random key of its own

    @property
    def name(self) -> str:
        return f"{self.count}-{'keyed' if self.keyed else self.partitions}"

    @property
    def half(self) -> int:
        return self.count // 2

    def time(self, index: int) -> int:
        step = max(1, _SPAN_SECS * self.partitions // self.count)
        return START + index // self.partitions * step + (_GAP_SECS if index >= self.half else 0)

    def cutoff(self, expired: int) -> int:
        """The time that exactly this many rows are before: half of them, or a whole number of ticks."""
        return self.time(expired - 1) + 1

    def rows(self) -> Iterator[Fields]:
        rng, hosts = random.Random(0), [host(number) for number in range(self.partitions)]
        for first in range(0, self.count, self.partitions):
            rng.shuffle(hosts)
            old, new = self.time(first), self.time(first + self.partitions - 1)
            for index, name in enumerate(hosts, first):
                at, expires = (old, old) if index < self.half else (new, new + _FAR_SECS)
                yield row(rng, rng.randbytes(8).hex() if self.keyed else name, at, expires)


def host(number: int) -> str:
    return f"host-{number:06}"


def row(rng: random.Random, key: str, at: int, expires: int) -> Fields:
    return {
        "host": key,
        "time": at,
        "expires": expires,
        "cpu": rng.getrandbits(13) / 100,
        "memory": rng.getrandbits(32),
        "note": b64encode(rng.randbytes(51), b"Az").decode(),
    }


def new_rows(partitions: int) -> Iterator[Fields]:
    """Endless rows for random partitions, each newer than any that a dataset has."""
    rng, at = random.Random(1), START + _SPAN_SECS + 2 * _GAP_SECS
    while at := at + 1:
        yield row(rng, host(rng.randrange(partitions)), at, at + _FAR_SECS)


def batched(items: Iterable[T], size: int = 10_000) -> Iterator[list[T]]:
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])


def json_lines(rows: Iterable[Fields]) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, batched(rows))


def write_files(folder: Path, data: Dataset) -> None:
    """rows.jsonl and rows.csv."""
    with open(folder / "rows.jsonl", "wb") as lines, open(folder / "rows.csv", "w", newline="") as table:
        writer = csv.writer(table, lineterminator="\n")
        writer.writerow(COLUMNS)
        for batch in batched(data.rows()):
            lines.writelines(json_lines(batch))
            writer.writerows(fields.values() for fields in batch)
