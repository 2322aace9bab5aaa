"""Status as plain lines, for pipes and scripts."""

from collections.abc import Iterator

from msgspec import structs

from lastdb_cli.output import compact_json
from node.wire.status import PolicyStatus, Status


def _pairs(**values: object) -> str:
    return " ".join(f"{name}={compact_json(value)}" for name, value in values.items())


def backlog(policy: PolicyStatus) -> str:
    return f"{policy.backlog}{'+' * policy.backlog_more}"


def _policy_line(schema: str, policy: PolicyStatus, size: int) -> str:
    always = ("ttl_seconds", "rows_reaped", "batches", "exclusive_hold_us", "max_hold_us", "lag_secs")
    when_set = ("reason", "failures", "rows_undated", "rows_far_ahead", "pins", "last_error")
    values = {name: getattr(policy, name) for name in always}
    extra = {name: value for name in when_set if (value := getattr(policy, name))}
    line = f"  {schema}: state={policy.state} {_pairs(**values, bytes=size)}"
    return f"{line}{f' backlog={backlog(policy)}' * bool(policy.backlog)} {_pairs(**extra)}".rstrip()


def lines(status: Status) -> Iterator[str]:
    retention = status.local_retention
    if not status.running:
        yield f"The node is not running, so nothing is being erased. This is what {status.home} holds."
    names = ("passes", "rows_reaped", "failures", "settled", "in_flight", "skipped_backup")
    counters = {name: getattr(retention, name) for name in names}
    yield f"Local retention: {_pairs(enabled=retention.enabled, policies=len(retention.policies), **counters)}"
    yield from (_policy_line(s, policy, status.schemas[s].bytes) for s, policy in retention.policies.items())
    for schema, usage in status.schemas.items():
        if schema not in retention.policies:
            yield f"No policy for {schema}: {_pairs(**structs.asdict(usage))}"
    yield f"Disk: {_pairs(total_bytes=status.disk.total_bytes, **structs.asdict(status.disk))}"
    last = status.last_backup
    taken = {"last_at": last.at, "last_id": last.id, "destination": last.destination} if last else {"last_at": None}
    shown = ("schedule", "next_run_secs", "overdue_secs", "failures") if status.scheduled_backup else ()
    scheduled = {name: getattr(status.scheduled_backup, name) for name in shown}
    yield f"Backup: {_pairs(running=status.backup_running, **taken, **scheduled)}"
    if retention.clock_wait_secs or retention.clock_step_secs:
        yield f"Clock: {_pairs(step_secs=retention.clock_step_secs, accepted_in_secs=retention.clock_wait_secs)}"
    if waiting := {schema: policy.undo for schema, policy in retention.policies.items() if policy.undo}:
        from lastdb_cli.render.policies import undo_window

        yield from (f"{schema}: {line}" for schema, undo in waiting.items() for line in undo_window(schema, undo))
    if retention.proposals:
        from lastdb_cli.render.policies import proposal

        yield from (f"Proposal for {s}: {proposal(s, each)}" for s, each in retention.proposals.items())
