"""An index by content of the rows that share a time, so that a row can join them without reading them all."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator

from node.api.addresses import number_in_time
from node.store import Address

# A time with fewer rows is quick enough to read again for each transaction.
_CROWDED_ROWS = 32
_REMEMBERED_ROWS = 200_000

DIGEST_BYTES = 16
_REST_START = DIGEST_BYTES + 8


class Crowd:
    """The rows of one time. An entry may outlive its row, so check the row before using it."""

    def __init__(self) -> None:
        # An entry is a row's digest, its write time and the rest of its key, as one short string of bytes.
        # They are kept sorted, in a list for each first byte so that inserting stays cheap.
        self._entries: dict[int, list[bytes]] = defaultdict(list)
        self.last: tuple[bytes, int] = (b"", -1)  # the rest and write time of the row with the greatest key
        self.next_number = 0
        self.size = self.size_when_read = 0
        # By digest, how far the input that came last has been found to account for every row, and its latest part.
        self.accounted_to: dict[bytes, tuple[int, bytes]] = {}
        self.part_last_us = -1

    def add(self, digest: bytes, written_us: int, rest: bytes) -> None:
        insort(self._entries[digest[0]], digest + written_us.to_bytes(8) + rest)
        if rest >= self.last[0]:
            self.last = (rest, written_us)
        self.next_number = max(self.next_number, number_in_time(rest) + 1)
        self.size += 1

    def first_equal(self, digest: bytes, written_us: int, rest: bytes) -> tuple[int, bytes] | None:
        """The write time and rest of the first row with this content, from the given ones on."""
        entries = self._entries[digest[0]]
        index = bisect_left(entries, digest + written_us.to_bytes(8) + rest)
        if index == len(entries) or not (entry := entries[index]).startswith(digest):
            return None
        return int.from_bytes(entry[DIGEST_BYTES:_REST_START]), entry[_REST_START:]

    def rests(self) -> Iterator[bytes]:
        """In key order."""
        return iter(sorted({entry[_REST_START:] for entries in self._entries.values() for entry in entries}))


# The crowds that a node has met lately, by schema and time, oldest first. Use it only under the write lock.
Crowds = dict[tuple[int, Address], Crowd]


def remember(known: Crowds, schema_id: int, met: dict[Address, Crowd]) -> None:
    for time, crowd in met.items():
        # Rows may be erased as fast as they come, so a crowd that has doubled is read afresh.
        if _CROWDED_ROWS <= crowd.size <= 2 * max(crowd.size_when_read, _CROWDED_ROWS):
            known[schema_id, time] = crowd
    total = sum(crowd.size for crowd in known.values())
    while total > _REMEMBERED_ROWS and len(known) > 1:
        total -= known.pop(next(iter(known))).size
