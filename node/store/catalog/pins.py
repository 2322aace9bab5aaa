"""Pins. A pinned row carries a flag; a wider pin takes effect through the schema's spec."""

from typing import Literal

from msgspec import Struct

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry.rules import Pins
from node.store.rows import blocks, filing, inbox, packing, partitions, reads
from node.store.rows.orderings import PINNED_ROW
from node.store.rows.reads import Span
from node.wire.base import Key


class PinTarget(Struct, frozen=True):
    scope: Literal["schema", "partition", "row"]
    hash: str = ""
    key: str = ""

    def span(self, schema: Schema) -> Span:
        if self.scope == "row":
            return Span.point(self.hash, schema.position(self.key))
        return Span(self.hash if self.scope == "partition" else None)

    def public_key(self, schema: Schema) -> Key:
        return schema.key(self.hash, self.key) if self.scope == "row" else Key(self.hash or None)

    def lifted_from(self, pins: Pins) -> Pins:
        if self.scope == "partition":
            return Pins(pins.whole, pins.partitions - {self.hash})
        return Pins(pins.whole and self.scope != "schema", pins.partitions)


class Pin(Struct):
    key: Key
    reason: str | None
    at_us: int


_THIS_PIN = "schema = ? AND scope = ? AND hash = ? AND key = ?"


def find(session: Session, schema: Schema, target: PinTarget) -> Pin | None:
    found = session.one(
        f"SELECT reason, at FROM pins WHERE {_THIS_PIN}", (schema.id, target.scope, target.hash, target.key)
    )
    return Pin(target.public_key(schema), *found) if found else None


def covering(session: Session, schema: Schema, hash: str, key: str) -> list[Pin]:
    targets = (PinTarget("schema"), PinTarget("partition", hash), PinTarget("row", hash, key))
    return [pin for target in targets if (pin := find(session, schema, target))]


def first(session: Session, schema: Schema, limit: int) -> list[Pin]:
    found = session.all("SELECT scope, hash, key, reason, at FROM pins WHERE schema = ? LIMIT ?", (schema.id, limit))
    return [Pin(PinTarget(*target).public_key(schema), reason, at) for *target, reason, at in found]


def count(session: Session, schema: Schema) -> int:
    return int(session.one("SELECT count(*) FROM pins WHERE schema = ?", (schema.id,)))


def add(session: Session, schema: Schema, target: PinTarget, reason: str | None, now_us: int) -> None:
    session.run(
        "INSERT OR REPLACE INTO pins VALUES (?, ?, ?, ?, ?, ?)",
        (schema.id, target.scope, target.hash, target.key, reason, now_us),
    )
    _flag_row(session, schema, target, f"exempt | {PINNED_ROW}", now_us)


def remove(session: Session, schema: Schema, target: PinTarget, now_us: int) -> None:
    session.run(f"DELETE FROM pins WHERE {_THIS_PIN}", (schema.id, target.scope, target.hash, target.key))
    _flag_row(session, schema, target, f"exempt & ~{PINNED_ROW}", now_us)


def _flag_row(session: Session, schema: Schema, target: PinTarget, exempt: str, now_us: int) -> None:
    address = (target.hash, schema.position(target.key))
    if target.scope == "row" and (partition := partitions.get(session, schema, target.hash)):
        filing.file(session, inbox.look(session), [partition])
        partitions.changing(session, schema, partition, now_us)
        if piece := blocks.find(session, partition.id, address[1]):
            packing.unpack(session, partition, piece)
        if old := reads.find(session, schema, address, now_us):
            session.run(
                f"UPDATE rows SET exempt = {exempt} WHERE part = ? AND at = ? AND rest = ?", (partition.id, *address[1])
            )
            partition.count(old, -1)
            partition.count(reads.find(session, schema, address, now_us) or old, 1)
    session.refresh()
