"""Which stored rows are in the archive, and may therefore be erased.

The store keeps a digest of each such row's line, from before its file is sent until the transaction that erases the
row. So a row that was sent and then outlived a crash, a pin or a longer lifetime is known when it next falls due.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice, repeat
from typing import Any

from msgspec import msgpack
from xxhash import xxh3_128_digest

from node.archive import files
from node.store import Address, Due, RowGroup, Schema, Writing

_DIGEST_BYTES = 16
# A receipt is rewritten when some of its rows are erased, so each is kept short.
_DIGESTS_A_RECEIPT = 64
_MOST_LOOKED_UP = 200

_Versions = tuple[str, range | bytes, range | bytes, range | bytes, bytes]


def _versions(group: RowGroup) -> _Versions:
    """The keys of a group's rows, their write times and a digest of their content, in little memory.

    The write times alone would miss an edit that is imported with its old `_written_at`.
    """
    return group.hash, _small(group.times), _small(group.rests), _small(group.written), xxh3_128_digest(group.content())


def _small(column: Sequence[Any]) -> range | bytes:
    return column if type(column) is range else msgpack.encode(column)


def _each_version(versions: _Versions) -> Iterator[tuple[Address, int]]:
    hash = versions[0]
    columns: list[Any] = [each if isinstance(each, range) else msgpack.decode(each) for each in versions[1:4]]
    times, rests, written = columns
    return zip(zip(repeat(hash), zip(times, rests or repeat(b""), strict=False)), written, strict=True)


def digests(lines: Iterable[bytes]) -> list[bytes]:
    return list(map(xxh3_128_digest, lines))


def pieces(digests: list[bytes]) -> list[list[bytes]]:
    """The digests of each receipt for one file."""
    return [digests[at : at + _DIGESTS_A_RECEIPT] for at in range(0, len(digests), _DIGESTS_A_RECEIPT)]


def split(stored: bytes) -> list[bytes]:
    return [stored[at : at + _DIGEST_BYTES] for at in range(0, len(stored), _DIGEST_BYTES)]


class Archived:
    """The receipts whose files are at the destination."""

    def __init__(self) -> None:
        self.receipt_of: dict[bytes, int] = {}
        self.rows_taken = 0
        self._receipts: dict[int, Sequence[bytes]] = {}
        self._groups: dict[_Versions, list[bytes]] = {}

    def add_receipt(self, id: int, digests: Sequence[bytes]) -> None:
        self._receipts[id] = digests
        self.receipt_of.update(zip(digests, repeat(id)))

    def remember(self, group: RowGroup, digests: list[bytes]) -> None:
        """Most groups come up for erasure just as they were sent, and their lines then need not be made again."""
        self._groups[_versions(group)] = digests

    def take(self, tx: Writing, schema: Schema, due: Due) -> Due:
        """Those of the due rows that are in the archive. The caller must erase them in the same transaction."""
        met: list[bytes] = []
        for group in tx.groups_of(schema, due):
            met += self._groups.pop(_versions(group), []) or digests(files.lines(schema, group))
        marks = list(map(self.receipt_of.__contains__, met))
        self._drop(tx, compress(met, marks))
        self.rows_taken += sum(marks)
        return due.only(marks)

    def forget_missing(self, tx: Writing, schema: Schema, now_us: int) -> None:
        """Rows that were deleted or rewritten before the sweep reached them need their receipts no more."""
        unerased = (
            (digest, *version)
            for versions, digests in self._groups.items()
            if not self.receipt_of.keys().isdisjoint(digests)
            for digest, version in zip(digests, _each_version(versions), strict=True)
            if digest in self.receipt_of
        )
        gone = [
            digest
            for digest, address, written_us in islice(unerased, _MOST_LOOKED_UP)
            if (row := tx.find(schema, address, now_us)) is None or row.written != written_us
        ]
        self._drop(tx, gone)

    def _drop(self, tx: Writing, gone: Iterable[bytes]) -> None:
        counts, is_kept = Counter(map(self.receipt_of.pop, gone)), self.receipt_of.__contains__
        left = {id: self._receipts[id] if count < len(self._receipts[id]) else () for id, count in counts.items()}
        self._receipts |= {id: list(filter(is_kept, digests)) for id, digests in left.items()}
        tx.shorten_receipts({id: b"".join(self._receipts[id]) for id in counts})
