"""Letting overdue rows gather, so that the sweep erases many in one visit.

Coming back for each single row would rewrite the same pages again and again, which wears out small disks. Reads
already hide expired rows, so only their space waits. A cap hides nothing, so it is let go over by only a hundredth.
"""

from node.retention.cadence import latest_past
from node.retention.clock_guard import ClockReading
from node.retention.progress import Progress
from node.store import Reading, Schema
from node.values import limits
from node.values.units import HOUR_US, MINUTE_US

_SHARE = 100
_LONGEST_WAIT_US = 15 * MINUTE_US
# Each pass adds a file to an archive. So that files are not tiny, passes are this far apart unless there is a fileful.
ARCHIVE_WAIT_US = HOUR_US
_FILEFUL_ROWS = 100_000
_FILEFUL_BYTES = 32 * 1024 * 1024


def wait_us(lifetime_us: int | None) -> int:
    return _LONGEST_WAIT_US if lifetime_us is None else min(lifetime_us // _SHARE, _LONGEST_WAIT_US)


def lateness_us(
    tx: Reading, schema: Schema, progress: Progress, clock: ClockReading, *, gathers: bool = True
) -> int | None:
    """How long ago the sweep should have started: negative while rows gather, and None when no row is overdue."""
    if not schema.ready or schema.rules.frozen:
        return None
    now_us, policy = clock.sweep_us, schema.rules.policy
    late = [overdue - gathers * wait_us(lifetime) for overdue, lifetime in tx.oldest_overdue(schema, now_us)]
    may_be_over = (policy.keep_last or policy.max_bytes or schema.own_lifetimes) and not clock.step_us
    if may_be_over and (rows := tx.backlog(schema, now_us, limits.BACKLOG_ROWS).over_cap):
        # When a row went over a cap is not recorded, but it was after the last complete pass.
        since_us = latest_past(now_us, progress.counters.last_run_us, schema.policy_set_us) or now_us
        if gathers and rows < _allowed_excess(tx, schema):
            late.append(now_us - since_us - _LONGEST_WAIT_US)
        else:
            late.append(now_us - latest_past(now_us, since_us, progress.gathering_seen_us))
    if late and gathers and policy.archive:
        return min(max(late), _archive_lateness_us(tx, schema, progress, now_us))
    return max(late, default=None)


def _archive_lateness_us(tx: Reading, schema: Schema, progress: Progress, now_us: int) -> int:
    counters = progress.counters
    late_us = now_us - latest_past(now_us, counters.last_archive_us) - ARCHIVE_WAIT_US
    if late_us < 0:
        fileful = min(_FILEFUL_ROWS, _FILEFUL_BYTES // max(counters.archived_row_bytes, 1) + 1)
        overdue = tx.backlog(schema, now_us, fileful)
        if overdue.expired + overdue.over_cap >= fileful:
            return now_us - latest_past(now_us, counters.last_archive_us, progress.gathering_seen_us)
    return late_us


def _allowed_excess(tx: Reading, schema: Schema) -> int:
    """A hundredth of the schema's rows, where that is a fair measure of a hundredth of the cap."""
    policy = schema.rules.policy
    if schema.own_lifetimes or policy.hash_partitions or (policy.keep_last or _SHARE) < _SHARE:
        return 0
    return min(tx.stored_rows(schema) // _SHARE, limits.BACKLOG_ROWS)
