"""The node's record of its own health: an ordinary series, under an ordinary policy."""

import os
import resource
import sys
from pathlib import Path

from node.retention.report import Reporter
from node.runtime import Node, View
from node.store import (
    SWEEP,
    Reading,
    Schema,
    SchemaRecord,
    Writing,
)
from node.values import limits
from node.values.times import format_second
from node.values.units import DAY_US, HOUR_US, SECOND_US
from node.wire.base import Fields
from node.wire.policy import Settings
from node.wire.schemas import HEALTH_SCHEMA, Definition, KeyFields, describe
from node.wire.status import Disk

_LIFETIME = Settings(ttl_seconds=30 * DAY_US // SECOND_US, age_from="key")
NODE_SUBJECT = "node"


def ensure_series(node: Node) -> None:
    def create(tx: Writing) -> None:
        owner, name = HEALTH_SCHEMA.split("/")
        key, now_us = KeyFields("subject", "time"), node.guard.now_us()
        definition = Definition(name, key=key, fields=["subject", "time"], time_series=True, any_fields=True)
        info = describe(owner, definition, format_second(now_us))
        info.system = True
        tx.save_policy(tx.create_schema(SchemaRecord.like(info), name), _LIFETIME, now_us)

    with node.store.reading() as tx:
        exists = tx.label_taken(HEALTH_SCHEMA)
    if not exists:
        node.store.write(create)


def disk_usage(view: View, tx: Reading) -> Disk:
    store = view.store
    live, reclaimable = tx.page_bytes() if store.exists else (0, 0)
    return Disk(
        live_bytes=live,
        reclaimable_bytes=reclaimable,
        wal_bytes=store.wal_bytes(),
        chunk_bytes=tx.chunk_bytes(),
        free_bytes=store.free_bytes() if store.exists else 0,
        full=store.full,
    )


def memory_bytes() -> int:
    """Resident memory; on macOS its peak."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Recorder:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._writes = (node.rows_written, node.guard.clock.elapsed_us())
        self._last: dict[str, tuple[Fields, int]] = {}

    def sample(self) -> None:
        node, clock = self._node, self._node.guard.read()
        if clock.jump_us or clock.is_unset:  # a sample with a wrong time would spoil the trends
            return
        now_us = clock.now_us
        with node.store.reading() as tx:
            samples = self._schema_samples(tx)
            usage = disk_usage(node, tx)
        writes, self._writes = self._writes, (node.rows_written, node.guard.clock.elapsed_us())
        seconds = max(self._writes[1] - writes[1], SECOND_US) / SECOND_US
        rows = sum(sample["rows"] for sample in samples.values())
        # Many quiet schemas would otherwise push the history of the busy ones out of the cap.
        last = {subject: self._last.get(subject, ({}, 0)) for subject in samples}
        fresh = {s: sample for s, sample in samples.items() if sample != last[s][0] or now_us - last[s][1] >= HOUR_US}
        self._last = last | {subject: (sample, now_us) for subject, sample in fresh.items()}
        fresh[NODE_SUBJECT] = {
            "memory_bytes": memory_bytes(),
            "disk_bytes": usage.total_bytes,
            "live_bytes": usage.live_bytes,
            "wal_bytes": usage.wal_bytes,
            "chunk_bytes": usage.chunk_bytes,
            "rows": rows,
            "writes_per_sec": round((self._writes[0] - writes[0]) / seconds, 2),
        }
        if not node.store.full:
            with node.store.writing() as tx:
                _write(tx, fresh, now_us)

    def _schema_samples(self, tx: Reading) -> dict[str, Fields]:
        node, rows, sizes = self._node, tx.rows_by_schema(), tx.bytes_by_schema()
        policies = Reporter(tx, node.state, node.guard, node.config, most_rows=1).local_retention().policies
        samples = {}
        for schema in tx.all_schemas():
            if not schema.info.system:
                sample = samples[subject_of(schema)] = {
                    "rows": rows.get(schema.id, 0),
                    "bytes": sizes.get(schema.id, 0),
                }
                if status := policies.get(schema.label):
                    sample |= {name: getattr(status, name) for name in ("rows_reaped", "lag_secs", "exclusive_hold_us")}
        return samples


def subject_of(schema: Schema) -> str:
    return f"schema:{schema.label}"


def _write(tx: Writing, samples: dict[str, Fields], now_us: int) -> None:
    schema = tx.schema(HEALTH_SCHEMA)
    # The cap is kept here, not by the sweep, so that it holds when the sweep is off.
    surplus = tx.stored_rows(schema) + len(samples) - limits.HEALTH_ROWS
    while surplus > 0 and (due := tx.oldest_rows(schema, surplus, "health-cap")).rows:
        surplus -= tx.erase(schema, due, SWEEP, now_us)
    writer = tx.rows(schema, now_us)
    for subject, sample in samples.items():
        address = (subject, (now_us - now_us % SECOND_US, b""))
        fields = {"subject": subject, "time": format_second(now_us), **sample}
        writer.put(address, fields, now_us, writer.find(address))
