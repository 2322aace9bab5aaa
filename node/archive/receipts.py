"""Which stored rows are in the archive, and may therefore be erased.

The store keeps a digest of each such row, from before its file is sent until the transaction that erases the row. So
a row that outlives its file's sending, through a crash, a pin or a longer lifetime, is known when it next falls due.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2s
from itertools import chain, islice, repeat

from node.store import Due, RowGroup, Schema, Writing

# A row's partition, its position there, and its write time, which changes when it is rewritten.
Version = tuple[str, int, bytes, int]

_DIGEST_BYTES = 12
# A receipt is rewritten when some of its rows are erased, so each is kept short.
_DIGESTS_A_RECEIPT = 64
_MOST_LOOKED_UP = 200


def digests(lines: Sequence[bytes]) -> list[bytes]:
    return [blake2s(line, digest_size=_DIGEST_BYTES).digest() for line in lines]


def versions(group: RowGroup) -> Iterator[Version]:
    return zip(repeat(group.hash), group.times, group.rests or repeat(b""), group.written)


def pieces(digests: Sequence[bytes]) -> list[bytes]:
    """The contents of the receipts for one file."""
    return [b"".join(digests[at : at + _DIGESTS_A_RECEIPT]) for at in range(0, len(digests), _DIGESTS_A_RECEIPT)]


def _split(piece: bytes) -> list[bytes]:
    return [piece[at : at + _DIGEST_BYTES] for at in range(0, len(piece), _DIGEST_BYTES)]


class Archived:
    """The receipts whose files are at the destination, and the due rows that they were found to cover."""

    def __init__(self) -> None:
        self.rows: dict[Version, bytes] = {}
        self.receipt_of: dict[bytes, int] = {}
        self._pieces: dict[int, bytes] = {}

    def add_receipt(self, id: int, piece: bytes) -> None:
        self._pieces[id] = piece
        self.receipt_of.update(zip(_split(piece), repeat(id)))

    def take(self, tx: Writing, schema: Schema, due: Due) -> Due:
        """Those of the due rows that are in the archive. The caller must erase them in the same transaction."""
        met = chain.from_iterable(map(versions, tx.groups_of(schema, due)))
        found = list(map(self.rows.pop, met, repeat(None)))
        self._drop_digests(tx, filter(None, found))
        return due.only(map(bool, found))

    def forget_missing(self, tx: Writing, schema: Schema, now_us: int) -> None:
        """Rows that were deleted or rewritten before the sweep reached them need their receipts no more."""
        gone = [
            digest
            for (hash, at, rest, written_us), digest in islice(self.rows.items(), _MOST_LOOKED_UP)
            if (row := tx.find(schema, (hash, (at, rest)), now_us)) is None or row.written != written_us
        ]
        self._drop_digests(tx, gone)

    def _drop_digests(self, tx: Writing, gone: Iterable[bytes]) -> None:
        touched = set(map(self.receipt_of.pop, gone))
        left = {id: b"".join(filter(self.receipt_of.__contains__, _split(self._pieces[id]))) for id in touched}
        tx.shorten_receipts(left)
