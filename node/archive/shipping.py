"""Sending one shipment of due rows to the archive. It holds the write lock only to store their receipts."""

from collections import defaultdict

from node import chunk_files
from node.archive import files, receipts
from node.archive.receipts import Archived
from node.destinations import Destination
from node.store import Reading, RowGroup, Schema, Store
from node.system.home import Home
from node.values.units import DAY_US

# A shipment is held in memory, and is one file for each of its dates.
MOST_ROWS = 200_000
MOST_BYTES = 64 * 1024 * 1024
# On a full disk, the receipts must fit in the room that the reserve gives up.
_MOST_ROWS_ON_A_FULL_DISK = 5_000
_RECEIPTS_A_COMMIT = 200


class _File:
    def __init__(self) -> None:
        self.content = bytearray()
        self.digests: list[bytes] = []


class Shipment:
    """After `send`, `archived` has the rows that may be erased."""

    def __init__(self, store: Store, home: Home, schema: Schema, destination: Destination) -> None:
        self._store, self._home, self._schema, self._destination = store, home, schema, destination
        self.archived = Archived()
        self.rows = self.bytes = 0
        self.is_full = False
        self._files: defaultdict[int, _File] = defaultdict(_File)
        self._times: list[int] = []

    def check_receipts(self) -> int | None:
        """Keep those whose files arrived. If some did not, returns the time for which their rows were chosen."""
        with self._store.reading() as tx:
            stored = tx.receipts(self._schema)
        here = [each for each in stored if each.destination == self._destination.address]
        arrived = {file for file in {(each.folder, each.name) for each in here} if self._destination.has(*file)}
        void = {each.id: b"" for each in stored}
        for each in here:
            if (each.folder, each.name) in arrived:
                self.archived.add_receipt(each.id, each.digests)
                del void[each.id]
        if void:
            with self._store.writing() as tx:
                tx.shorten_receipts(void)
        return min((each.due_us for each in here if each.id in void), default=None)

    def send(self, due_us: int, caps: bool) -> None:
        """Sends the rows that are due at that time, or as many of them as make a shipment."""
        most_rows = _MOST_ROWS_ON_A_FULL_DISK if self._store.full else MOST_ROWS
        with self._store.reading() as tx:
            schema, user_hash = tx.reload(self._schema), tx.setting("user_hash", str) or ""
            # Rows that a user has asked to erase must not be archived first.
            for due in () if schema.erasing else tx.rehearse(schema, due_us, caps=caps):
                for group in tx.groups_of(schema, due):
                    if not self.is_full:
                        self._add(tx, schema, group)
                        self.is_full = self.rows >= most_rows or self.bytes >= MOST_BYTES
                if self.is_full:
                    break
        named = {(files.folder(schema, day), files.name(user_hash, f.digests)): f for day, f in self._files.items()}
        self._files.clear()
        if named:
            self._store_receipts(named, due_us)
        for place in sorted(named):
            self._store.require_running()
            self._destination.put(*place, files.pack(named.pop(place).content))

    def _add(self, tx: Reading, schema: Schema, group: RowGroup) -> None:
        lines, times = files.lines(schema, group), files.row_times(group)
        digests = receipts.digests(lines)
        self._times += min(times), max(times)
        for index, name in enumerate(group.chunks):
            if name:
                lines[index] = self._samples(tx, schema, name, lines[index])
        rows, already_sent = self.archived.rows, self.archived.receipt_of
        for version, digest, line, time_us in zip(receipts.versions(group), digests, lines, times, strict=True):
            if line:
                rows[version] = digest
                if digest not in already_sent:
                    file = self._files[time_us // DAY_US]
                    file.content += line
                    file.digests.append(digest)
        self.rows += len(lines)
        self.bytes += sum(map(len, lines))

    def _samples(self, tx: Reading, schema: Schema, chunk: str, manifest_line: bytes) -> bytes:
        """Empty when the chunk has just been deleted."""
        file = tx.chunk_file(chunk)
        if file is None or (packed := chunk_files.read(self._store, self._home.chunks, file)) is None:
            return b""
        content = chunk_files.unpack(packed)
        self._times.append(content.times_us[0])
        return files.sample_lines(schema, manifest_line, content)

    def _store_receipts(self, named: dict[tuple[str, str], _File], due_us: int) -> None:
        """They are on disk before any file is sent, or a crash could leave a file that nothing knows of."""
        address = self._destination.address
        pieces = [(*place, piece) for place, file in named.items() for piece in receipts.pieces(file.digests)]
        for start in range(0, len(pieces), _RECEIPTS_A_COMMIT):
            with self._store.writing(durable=start + _RECEIPTS_A_COMMIT >= len(pieces)) as tx:
                schema = tx.reload(self._schema)
                tx.widen_archive(schema, address, min(self._times), max(self._times))
                for folder, name, piece in pieces[start : start + _RECEIPTS_A_COMMIT]:
                    self.archived.add_receipt(tx.add_receipt(schema, address, folder, name, due_us, piece), piece)
