"""A status as Prometheus metrics."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from node.values.times import parse_time_us
from node.values.units import SECOND_US
from node.wire.status import State, Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_SCHEMA_METRICS = (("rows", "Rows stored, expired or not."), ("bytes", "Bytes on disk, chunk files included."))
# Name, field of PolicyStatus, the field's units in one of the metric's, help.
_POLICY_METRICS = (
    ("rows", "rows", 1, "Rows stored, expired or not."),
    ("ttl_seconds", "ttl_seconds", 1, "The lifetime."),
    ("backlog_rows", "backlog", 1, "Rows that the sweep may erase now, counted up to 10000."),
    ("lag_seconds", "lag_secs", 1, "How long the oldest erasable row has been overdue."),
    ("undated_rows", "rows_undated", 1, "Rows kept because their time is unreadable."),
    ("max_hold_seconds", "max_hold_us", SECOND_US, "The longest hold of the write lock."),
    ("rows_reaped_total", "rows_reaped", 1, "Rows that the sweep has erased."),
    ("batches_total", "batches", 1, "Batches that the sweep has erased."),
    ("failures_total", "failures", 1, "Slices of the sweep that failed."),
    ("exclusive_hold_seconds_total", "exclusive_hold_us", SECOND_US, "Time with the write lock held."),
)


def _family(name: str, help: str, labels: list[str]) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"lastdb_{name}", help, labels=labels)


class _Collector:
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, retention, disk = self._status, self._status.local_retention, self._status.disk
        backup_us = parse_time_us(status.last_backup.at, any_year=True) if status.last_backup else 0
        backups = status.scheduled_backup
        for name, value, help in (
            ("up", status.running, "Whether the node is running."),
            ("sweep_enabled", retention.enabled, "0 when the kill switch is set."),
            ("sweep_paused", retention.paused, "Whether the whole node is paused."),
            ("sweep_passes_total", retention.passes, "Passes completed."),
            ("sweep_skipped_backup_total", retention.skipped_backup, "Passes held back by a backup."),
            ("clock_step_seconds", retention.clock_step_secs or 0, "A jump of the clock that is in doubt."),
            ("live_bytes", disk.live_bytes, "Bytes of the store in use."),
            ("reclaimable_bytes", disk.reclaimable_bytes, "Bytes free inside the store."),
            ("wal_bytes", disk.wal_bytes, "Size of the write-ahead log."),
            ("chunk_bytes", disk.chunk_bytes, "Space that the chunk files take."),
            ("disk_full", disk.full, "Whether writes are refused for lack of space."),
            (
                "last_backup_timestamp_seconds",
                backup_us // SECOND_US,
                "When the last backup began; 0 for never.",
            ),
            ("backup_scheduled", bool(backups), "Whether config.toml asks for backups."),
            ("backup_failing", bool(backups and backups.failures), "Whether the last scheduled backup failed."),
            ("backup_overdue_seconds", backups.overdue_secs if backups else 0, "How late the scheduled backup is."),
        ):
            family = _family(name, help, [])
            family.add_metric([], value)
            yield family
        for name, help in _SCHEMA_METRICS:
            family = _family(f"schema_{name}", help, ["schema"])
            for schema, usage in status.schemas.items():
                family.add_metric([schema], getattr(usage, name))
            yield family
        for name, field, scale, help in _POLICY_METRICS:
            family = _family(f"policy_{name}", help, ["schema"])
            for schema, policy in retention.policies.items():
                if (value := getattr(policy, field)) is not None:
                    family.add_metric([schema], value / scale)
            yield family
        family = _family("policy_state", "1 for the state that the policy is in.", ["schema", "state"])
        for schema, policy in retention.policies.items():
            for state in get_args(State):
                family.add_metric([schema, state], policy.state == state)
        yield family


def render(status: Status) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(status))
    return generate_latest(registry)
