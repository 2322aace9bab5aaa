"""The one erase path. Other code moves a row between its plain and packed forms, or overwrites it, and no more."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, compress, islice
from math import ceil

from node.store.catalog import audit
from node.store.catalog.schemas import Schema
from node.store.engine.session import Event, Session, WrongErasure
from node.store.rows import key_ranges, keys, partitions
from node.store.rows.blocks import Packed
from node.store.rows.counters import Entry, Partition
from node.store.rows.key_ranges import BlockRange, KeyRange
from node.store.rows.orderings import NEVER, PINNED_ROW
from node.values import limits
from node.wire.base import Fields

# Some rows of one partition: plain ones, or part of a block.
Piece = list[Entry] | Packed

# Work is measured in plain rows erased. A Due ends with its batch once it has enough, and at once when it has the most.
# These are for a usual step, which takes about a third of a millisecond.
_ENOUGH_WORK, _MOST_WORK = 96, 256
_BLOCK_WORK, _RANGE_WORK, _PARTITION_WORK, _TRIM_WORK = 1, 3, 6, 14
# Erased bytes are overwritten, and so pass through the WAL.
_ENOUGH_BYTES, _BYTES_A_WORK = 256 * 1024, 2048
# Coming back to a partition for its last few blocks would cost more than taking them.
_FEWEST_BLOCKS = 16

ERASE_KEY = f"DELETE FROM rows WHERE part = ? AND at = ? AND rest = ? AND exempt < {PINNED_ROW}"


class Due:
    """A few batches of rows that are to be erased for one reason: about as many as one step should take."""

    def __init__(
        self, reason: str, batch_keys: int = limits.ERASE_BATCH_KEYS, most_rows: int = NEVER, steps: float = 1
    ) -> None:
        """It takes the work of that many usual steps."""
        self._enough_work, self._most_work = ceil(_ENOUGH_WORK * steps), _MOST_WORK * steps
        self.reason = reason
        self.pieces: list[tuple[Partition, Piece]] = []
        self.ranges: list[KeyRange] = []  # only where nobody needs to read the rows first
        self.block_ranges: list[BlockRange] = []
        self.batches: list[int] = []
        self.left: set[str] = set()  # the partitions of which `only` left rows out
        self.rows = self.bytes = self._work = 0
        self._batch_keys, self._most_rows = batch_keys, most_rows
        self._batch_numbers: list[int] = []  # for each piece

    @property
    def steps(self) -> float:
        """The work so far, in usual steps."""
        return self._work / max(_ENOUGH_WORK, 1)

    def has_time(self, work: int = _PARTITION_WORK) -> bool:
        """Counts work that takes no row, such as a look at a partition."""
        self._work += work
        return self._work < self._most_work

    def would_cut(self, piece: Packed) -> bool:
        """Whether `take` might take only part of the block."""
        return min(len(piece.indexes), self._batch_keys, self._most_rows - self.rows) < piece.block.rows

    def take(self, partition: Partition, piece: Piece, *, at_any_pace: bool = False) -> bool:
        """Takes the piece's rows from its first. False when it is full, and so may not have taken them all."""
        batches, keys, most_rows = self.batches, self._batch_keys, self._most_rows
        if at_any_pace and self.rows < most_rows:
            keys, most_rows = limits.ERASE_BATCH_KEYS, NEVER
        while count := len(piece):
            room = max(keys - batches[-1], 0) if batches else 0
            # Cutting a block costs more than a short batch does.
            if starts := not room or (type(piece) is Packed and room < count <= keys):
                room = keys
            room = min(room, most_rows - self.rows)
            if room <= 0 or self.bytes >= _ENOUGH_BYTES or (starts and batches and self._work >= self._enough_work):
                return False
            head = piece if count <= room else piece[:room]
            if isinstance(head, Packed):
                is_whole = len(head) == head.block.rows
                self._work += (_BLOCK_WORK if is_whole else _TRIM_WORK) + head.block.stored // _BYTES_A_WORK
                self.bytes += head.block.stored
            else:
                totals = list(accumulate([0 if row.chunk else row.size for row in head], initial=self.bytes))
                if totals[-1] > _ENOUGH_BYTES:
                    head = head[: sum(total < _ENOUGH_BYTES for total in totals)]
                self._work += len(head)
                self.bytes = totals[len(head)]
            if starts:
                batches.append(0)
            self._add(partition, head)
            if head is piece:
                break
            piece = piece[len(head) :]
        # Saying so now spares the caller reading another page of rows, only to have it refused.
        return self.bytes < _ENOUGH_BYTES and not (self._work >= self._enough_work and batches[-1:] == [keys])

    def take_range(self, rows: KeyRange) -> bool:
        """False when there is no room for it."""
        batches = self.batches
        starts = not batches or batches[-1] + rows.rows > self._batch_keys
        is_full = self.bytes >= _ENOUGH_BYTES or (starts and batches and self._work >= self._enough_work)
        if is_full or rows.rows > min(self._batch_keys, self._most_rows - self.rows):
            return False
        if starts:
            batches.append(0)
        self.ranges.append(rows)
        batches[-1] += rows.rows
        self.rows, self.bytes, self._work = self.rows + rows.rows, self.bytes + rows.size, self._work + _RANGE_WORK
        return True

    def room_in_blocks(self) -> int:
        """How many whole blocks it can still take, each as a batch."""
        room = (self._enough_work - self._work) // _BLOCK_WORK
        if self._batch_keys < limits.ERASE_BATCH_KEYS or room <= 0:
            return 0
        return min(max(room, _FEWEST_BLOCKS), (self._most_rows - self.rows) // limits.ERASE_BATCH_KEYS)

    def take_blocks(self, blocks: BlockRange) -> None:
        self.block_ranges.append(blocks)
        self.batches += blocks.counts
        self.rows += sum(blocks.counts)
        self._work += len(blocks.counts) * _BLOCK_WORK

    def _add(self, partition: Partition, piece: Piece) -> None:
        self.pieces.append((partition, piece))
        self._batch_numbers.append(len(self.batches) - 1)
        self.batches[-1] += len(piece)
        self.rows += len(piece)

    def only(self, marks: Iterable[bool]) -> "Due":
        """The rows that are marked. There is a mark for each row, in the order in which `groups_of` gives them."""
        narrowed, marks, last_number = Due(self.reason), iter(marks), -1
        for (partition, piece), number in zip(self.pieces, self._batch_numbers, strict=True):
            kept = marked(piece, list(islice(marks, len(piece))))
            if len(kept) < len(piece):
                self.left.add(partition.hash)
            if kept:
                narrowed.batches += [0] * (number != last_number)
                narrowed._add(partition, kept)
                last_number = number
        return narrowed


def marked(piece: Piece, marks: list[bool]) -> Piece:
    if all(marks) and len(marks) == len(piece):
        return piece
    return piece.where(marks) if isinstance(piece, Packed) else list(compress(piece, marks))


def erase(session: Session, schema: Schema, due: Due, caller: str, now_us: int) -> int:
    """Erase the rows and audit each batch, in the caller's transaction. Returns the number of rows."""
    if not due.rows:
        return 0
    touched = dict.fromkeys([each for each, _ in due.pieces] + [each.partition for each in due.block_ranges])
    hashes = [each.hash for each in touched] + [each.hash for each in due.ranges]
    if schema.pins.whole or not schema.pins.partitions.isdisjoint(hashes):
        raise WrongErasure(f"a batch of {schema.label} reached into a pin")
    for partition in touched:
        partitions.changing(session, schema, partition, now_us)
    plain, files = [], []
    packed = key_ranges.erase_blocks(session, due.block_ranges) if due.block_ranges else 0
    for partition, piece in due.pieces:
        if isinstance(piece, Packed):
            partition.cut(piece)
            packed += len(piece.indexes)
            continue
        for row in piece:
            partition.count(row, -1)
            plain.append((partition.id, row.at, row.rest))
            if row.chunk:
                files.append((row.chunk,))

    erased = packed + (session.count_changes(ERASE_KEY, plain) if plain else 0)
    if due.ranges:
        erased += session.count_changes(key_ranges.ERASE, [(each.part, each.below) for each in due.ranges])
    if erased != sum(due.batches) or max(due.batches) > limits.ERASE_BATCH_KEYS:
        raise WrongErasure(f"batches of {schema.label} chose {sum(due.batches)} rows but matched {erased}")
    if due.ranges:
        key_ranges.subtract(session, schema, due.ranges)
    if files:
        session.run_many("UPDATE chunk_files SET orphaned = 1 WHERE name = ?", files)
    audit.record_erasures(
        session, schema.id, audit.Erasure(now_us, schema.label, caller, erased, due.reason), due.batches
    )
    session.events.append(Event(schema.id, _event_lines(schema, due)))
    session.flush()
    return erased


def _event_lines(schema: Schema, due: Due) -> Iterator[tuple[str, Fields]]:
    counts = Counter({each.hash: each.rows for each in due.ranges})
    for each in due.block_ranges:
        counts[each.partition.hash] += sum(each.counts)
    for partition, piece in due.pieces:
        if schema.layout == "Hash" and isinstance(piece, list):
            counts.update(keys.key_text(row.at, row.rest) for row in piece)
        else:
            counts[partition.hash] += len(piece)
    for hash, count in counts.items():
        yield hash, {"event": "erase", "count": count, "reason": due.reason}
