"""Why retention is not keeping up: the verdict of `status --check`, and the warnings of `status`."""

from collections.abc import Iterator

from lastdb_cli import kill_switch
from node.errors import command
from node.system.environment import KILL_SWITCH
from node.values.units import format_duration
from node.wire.status import PolicyStatus, Status

DEFAULT_MAX_LAG_SECS = 600

_LAG_CAUSES = {
    "backup": "waiting for a backup to finish",
    "schedule": "waiting for its schedule",
    "delete rate": "held back by its delete rate",
    "clock": "waiting for the clock",
}


def short_duration(seconds: int) -> str:
    return format_duration(abs(seconds), parts=2)


def of_node(status: Status, max_lag_secs: int = DEFAULT_MAX_LAG_SECS) -> Iterator[str]:
    retention = status.local_retention
    if not retention.enabled:
        yield f"The sweep is disabled by the kill switch, {KILL_SWITCH}=0."
    if kill_switch.is_ignored(daemon_sweeps=status.running and retention.enabled):
        yield f"{kill_switch.IGNORED} Try: {kill_switch.REMEDY}"
    if retention.paused:
        yield "The node is paused. Try: lastdb schema-retention resume"
    if step := retention.clock_step_secs:
        yield (
            f"The clock jumped {short_duration(step)} {'ahead' if step > 0 else 'back'}, so reads go by the later "
            "time, the sweep by the earlier, and caps wait. If the clock is right: lastdb sweep --accept-clock"
        )
    if status.disk.full:
        yield "The disk is full, so writes are refused."
    if (backup := status.scheduled_backup) and backup.failures:
        yield f"The backup to {backup.destination} failed: {backup.last_error} To try now: lastdb backup create"
    elif backup and backup.overdue_secs > max_lag_secs:
        yield f"The backup to {backup.destination} is overdue by {short_duration(backup.overdue_secs)}."


def of_policy(schema: str, policy: PolicyStatus, max_lag_secs: int, *, running: bool) -> str | None:
    if policy.state == "failing":
        return f"failing: {policy.last_error}"
    if policy.reason == "paused":
        return f"paused. Try: {command('schema-retention', 'resume', '--schema', schema)}"
    if policy.reason == "pinned":
        return "paused, since the whole schema is pinned."
    # Between runs from cron, overdue rows are normal; only their age tells.
    if policy.state == "stalled" and running:
        return "stalled: it is due, and the sweep has made no progress."
    if policy.lag_secs > max_lag_secs:
        cause = _LAG_CAUSES.get(policy.reason or "", policy.state)
        return f"lag of {short_duration(policy.lag_secs)} is over {format_duration(max_lag_secs)} ({cause})."
    return None


def everything(status: Status, max_lag_secs: int, *, needs_daemon: bool) -> Iterator[str]:
    if needs_daemon and not status.running:
        yield "The node is not running. Try: lastdb node start"
    if not status.disk.live_bytes:
        yield f"There is no home at {status.home}. Check --data-dir or LASTDB_HOME."
    yield from of_node(status, max_lag_secs)
    for schema, policy in status.local_retention.policies.items():
        if fault := of_policy(schema, policy, max_lag_secs, running=status.running):
            yield f"{schema}: {fault}"
