"""What `status` and `get` say of each policy. It uses only counters and short seeks, so a large home costs no more."""

from node import store
from node.config import Config
from node.retention import cadence, gathering
from node.retention.clock_guard import ClockGuard
from node.retention.policy import chunk_problem, longest_lifetime_us
from node.retention.progress import SweepState
from node.stats import chain
from node.store import Reading, Schema
from node.values import limits
from node.values.times import format_second
from node.values.units import SECOND_US
from node.wire.policy import Settings
from node.wire.retention import Pin, PolicyView
from node.wire.status import LocalRetention, PolicyStatus, State

_PINS_SHOWN = 100


class Reporter:
    def __init__(
        self, tx: Reading, state: SweepState, guard: ClockGuard, config: Config, most_rows: int = limits.BACKLOG_ROWS
    ) -> None:
        """Backlogs are counted up to `most_rows`, and counting one may open a block in each partition."""
        self._most_rows = most_rows
        self._tx = tx
        self._state = state
        self._config = config
        self._clock = guard.read()
        self._now_us = self._clock.now_us
        self._paused = cadence.node_paused(tx)

    def local_retention(self) -> LocalRetention:
        tx, state = self._tx, self._state
        totals = tx.erased_totals()
        schemas = tx.expiring_schemas()
        system = [schema for schema in schemas if schema.info.system]
        users = [schema for schema in schemas if not schema.info.system]
        policies, own = (
            {schema.label: self._status(schema, *totals.get(schema.id, (0, 0))) for schema in group}
            for group in (users, system)
        )
        wait_us = self._clock.step_us and self._clock.wait_us
        return LocalRetention(
            enabled=state.enabled,
            paused=self._paused,
            passes=state.counters.passes,
            rows_reaped=sum(rows for rows, _ in totals.values()) - sum(s.rows_reaped for s in own.values()),
            failures=state.counters.failures,
            settled=state.counters.settled,
            in_flight=any(state.schemas[schema.id].running for schema in users),
            skipped_backup=state.counters.skipped_backup,
            clock_step_secs=round(self._clock.jump_us / SECOND_US) or None,
            clock_wait_secs=_secs_up(wait_us) if wait_us else None,
            policies=policies,
            system=own,
            proposals={schema.label: schema.proposal for schema in tx.schemas_with_retention() if schema.proposal},
        )

    def view(self, schema: Schema, policy: Settings | None) -> PolicyView:
        """`policy` is the stored one, or one that is being tried out."""
        tx, counters = self._tx, self._state.schemas[schema.id].counters
        ttl_seconds = policy and policy.ttl_seconds
        named = sorted({*(policy.hash_partitions or ()), *policy.hash_ttl_seconds}) if policy else []
        pace = cadence.pace(policy, self._config) if policy else None
        gathers = pace and not pace.schedule
        gather_us = gathering.wait_us(longest_lifetime_us(policy))
        if policy and policy.archive:
            gather_us = gathering.ARCHIVE_WAIT_US
        return PolicyView(
            schema=schema.label,
            retention_policy=policy,
            cutoff=format_second(self._now_us - ttl_seconds * SECOND_US) if ttl_seconds else None,
            pace=pace,
            gather_secs=_secs_up(gather_us) if gathers else None,
            undo=self._state.undo_windows.shown(schema, self._clock),
            proposal=schema.proposal,
            paused=schema.paused,
            pin_count=tx.pin_count(schema),
            pins=list(map(shown_pin, tx.first_pins(schema, _PINS_SHOWN))),
            rows_undated=tx.undated_rows(schema),
            rows_far_ahead=tx.rows_ahead(schema, self._now_us, self._most_rows),
            empty_partitions=[hash for hash in named if not tx.has_partition(schema, hash)],
            error=schema.policy_error,
            rollup_trouble=chain.trouble(tx, schema, policy),
            failure=counters.last_error if counters.failures_in_a_row and policy == schema.policy else None,
        )

    def _status(self, schema: Schema, rows_reaped: int, batches: int) -> PolicyStatus:
        tx, now_us = self._tx, self._clock.sweep_us
        progress = self._state.schemas[schema.id]
        counters = progress.counters
        due_us = cadence.due_us(schema, progress, self._config, now_us)
        overdue = tx.backlog(schema, now_us, self._most_rows + 1)
        backlog = overdue.expired + (0 if self._clock.step_us else overdue.over_cap)
        gathers = not cadence.pace(schema.policy, self._config).schedule
        late_us = (backlog and gathering.lateness_us(tx, schema, progress, self._clock, gathers=gathers)) or 0
        if window := self._state.undo_windows.running(schema, self._clock):
            late_us = now_us - window.ends_us
        if late_us < 0:  # the sweep is waiting on purpose, and lag counts from when that ends
            due_us = max(due_us, now_us - late_us)
        state, reason = self._state_and_reason(schema, due_us, backlog, late_us)
        return PolicyStatus(
            state=state,
            reason=reason,
            ttl_seconds=schema.rules.policy.ttl_seconds,
            policy=schema.policy,
            rows=tx.stored_rows(schema),
            backlog=min(backlog, self._most_rows),
            backlog_more=backlog > self._most_rows,
            lag_secs=max(late_us, 0) // SECOND_US,
            passes=counters.passes,
            rows_reaped=rows_reaped,
            batches=batches,
            failures=counters.failures,
            exclusive_hold_us=counters.exclusive_hold_us,
            max_hold_us=counters.max_hold_us,
            p99_hold_us=progress.p99_hold_us,
            next_run_secs=None if state in ("paused", "disabled") else max(_secs_up(due_us - now_us), 0),
            last_error=_problem(schema) or counters.last_error,
            rows_undated=tx.undated_rows(schema),
            rows_far_ahead=tx.rows_ahead(schema, self._now_us, self._most_rows),
            pins=tx.pin_count(schema),
            undo=self._state.undo_windows.shown(schema, self._clock),
        )

    def _state_and_reason(self, schema: Schema, due_us: int, backlog: int, late_us: int) -> tuple[State, str | None]:
        progress = self._state.schemas[schema.id]
        block = cadence.blocked(self._state, self._paused, schema)
        if block and block.state != "waiting":
            return block.state, block.reason
        if _problem(schema) or progress.counters.failures_in_a_row:
            return "failing", None
        if block and (block is not cadence.UNDO_WINDOW or self._state.undo_windows.running(schema, self._clock)):
            return block.state, block.reason
        if progress.shipping.locked():
            return "progressing", "archive"
        pace = cadence.pace(schema.policy, self._config)
        # One more second allows for the self-check's tick.
        quiet_us = self._clock.sweep_us - max(due_us, progress.last_erase_us) - SECOND_US
        if backlog and quiet_us > cadence.cadence_us(schema):
            return "stalled", None
        if progress.running:
            return "progressing", "delete rate" if pace.delete_rate else None
        if self._clock.step_us:
            return "waiting", "clock"
        if pace.schedule and due_us > self._now_us:
            return "waiting", "schedule"
        return "idle", "gathering" if late_us < 0 else None


def _secs_up(duration_us: int) -> int:
    return -(-duration_us // SECOND_US)


def _problem(schema: Schema) -> str | None:
    """A home from before chunks were checked against their policy may have both."""
    return schema.policy_error or (chunk_problem(schema, schema.policy) if schema.has_chunks else None)


def shown_pin(pin: store.Pin) -> Pin:
    return Pin(pin.key, pin.reason, format_second(pin.at_us))
