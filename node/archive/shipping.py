"""Sending one shipment of due rows to the archive. It holds the write lock only to store their receipts."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from node import chunk_files
from node.archive import files, receipts
from node.archive.files import File
from node.archive.receipts import Archived
from node.destinations import Destination
from node.store import Due, Reading, Schema, Store
from node.system.home import Home
from node.values.units import DAY_US

# A shipment is held in memory, and is one file for each of its dates.
MOST_ROWS = 200_000
MOST_BYTES = 64 * 1024 * 1024
# On a full disk, the receipts must fit in the room that the reserve gives up.
_MOST_ROWS_ON_A_FULL_DISK = 5_000
_RECEIPTS_A_COMMIT = 200


class Shipment:
    """After `send`, `archived` has the rows that may be erased."""

    def __init__(self, store: Store, home: Home, schema: Schema, destination: Destination) -> None:
        self._store, self._home, self._schema, self._destination = store, home, schema, destination
        self.archived = Archived()
        self.rows = self.bytes = 0
        self.is_full = False
        self._times: list[int] = []

    def check_receipts(self) -> int | None:
        """Drops those whose files never arrived. If there were any, returns the time for which their rows were due."""
        files.require_folder(self._schema, self._destination.address)
        with self._store.reading() as tx:
            stored = tx.receipts(self._schema)
        here = [each for each in stored if each.destination == self._destination.address]
        sent = {(each.folder, each.name) for each in here}
        arrived = {file for file in sent if self._destination.has(*file)}
        for file in sent - arrived:
            self._destination.remove_partial(*file)
        void = {each.id: b"" for each in stored}
        for each in here:
            if (each.folder, each.name) in arrived:
                self.archived.add_receipt(each.id, receipts.split(each.digests))
                del void[each.id]
        if void:
            with self._store.writing() as tx:
                tx.shorten_receipts(void)
        return min((each.due_us for each in here if each.id in void), default=None)

    def send(self, due_us: int, caps: bool) -> None:
        """Sends the rows that are due at that time, or as many of them as make a shipment."""
        with ThreadPoolExecutor(1, "archive-gzip") as compressing:
            by_day: defaultdict[int, File] = defaultdict(lambda: File(compressing))
            with self._store.reading() as tx:
                schema, user_hash = tx.reload(self._schema), tx.setting("user_hash", str) or ""
                # Rows that a user has asked to erase must not be archived first.
                if not schema.erasing:
                    self._fill(tx, schema, tx.rehearse(schema, due_us, caps=caps), by_day)
        named = {(files.folder(schema, day), file.name(user_hash)): file for day, file in by_day.items()}
        by_day.clear()
        self._store_receipts(named, due_us)
        for place in sorted(named):
            self._store.require_running()
            files.require_folder(schema, self._destination.address)
            self._destination.put(*place, named.pop(place).content())

    def _fill(self, tx: Reading, schema: Schema, dues: Iterable[Due], by_day: dict[int, File]) -> None:
        most_rows = _MOST_ROWS_ON_A_FULL_DISK if self._store.full else MOST_ROWS
        for group in (group for due in dues for group in tx.groups_of(schema, due)):
            lines, times = files.lines(schema, group), files.row_times(group)
            self.archived.remember(group, digests := receipts.digests(lines))
            for index, chunk in enumerate(group.chunks):
                if chunk:
                    lines[index] = self._samples(tx, schema, chunk, lines[index])
            ends = (times[0], times[-1]) if type(times) is range else times
            self._times += (first_us := min(ends)), (last_us := max(ends))
            sent = self.archived.receipt_of
            if first_us // DAY_US == last_us // DAY_US and all(lines) and sent.keys().isdisjoint(digests):
                by_day[first_us // DAY_US].add(lines, digests)
            else:
                for line, digest, time_us in zip(lines, digests, times, strict=True):
                    if line and digest not in sent:
                        by_day[time_us // DAY_US].add([line], [digest])
            self.rows += len(lines)
            self.bytes += sum(map(len, lines))
            if self.rows >= most_rows or self.bytes >= MOST_BYTES:
                self.is_full = True
                return

    def _samples(self, tx: Reading, schema: Schema, chunk: str, manifest_line: bytes) -> bytes:
        """Empty when the chunk has just been deleted."""
        file = tx.chunk_file(chunk)
        if file is None or (packed := chunk_files.read(self._store, self._home.chunks, file)) is None:
            return b""
        content = chunk_files.unpack(packed)
        self._times.append(content.times_us[0])
        return files.sample_lines(schema, manifest_line, content)

    def _store_receipts(self, named: dict[tuple[str, str], File], due_us: int) -> None:
        """They are on disk before any file is sent, or a crash could leave a file that nothing knows of."""
        address, span = self._destination.address, (min(self._times, default=0), max(self._times, default=0))
        pieces = [(*place, piece) for place, file in named.items() for piece in receipts.pieces(file.digests)]
        for start in range(0, len(pieces), _RECEIPTS_A_COMMIT):
            with self._store.writing(durable=start + _RECEIPTS_A_COMMIT >= len(pieces)) as tx:
                schema = tx.reload(self._schema)
                tx.widen_archive(schema, address, *span)
                for folder, name, piece in pieces[start : start + _RECEIPTS_A_COMMIT]:
                    id = tx.add_receipt(schema, address, folder, name, due_us, b"".join(piece))
                    self.archived.add_receipt(id, piece)
