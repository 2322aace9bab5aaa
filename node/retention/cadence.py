"""When the sweep next looks at a policy, at what pace it erases, and what stops it."""

from typing import NamedTuple

from node.config import Config
from node.errors import Invalid, command
from node.retention.progress import Progress, SweepState
from node.store import Reading, Schema
from node.system.environment import KILL_SWITCH
from node.values.policy import Settings
from node.values.schedule import next_run_us
from node.values.units import MINUTE_US, SECOND_US
from node.wire.retention import Pace
from node.wire.status import State

_LONGEST_BACK_OFF_US = 5 * MINUTE_US
# Each look counts whether enough rows have gathered for a file, which costs more than other looks do.
_ARCHIVE_CADENCE_US = 10 * SECOND_US


class Block(NamedTuple):
    """Why the sweep must leave a schema alone. `sentence` ends "Nothing is erased while"."""

    state: State
    reason: str
    sentence: str


KILLED = Block("disabled", "kill switch", f"the kill switch {KILL_SWITCH}=0 is set")
NODE_PAUSED = Block("paused", "node paused", f"the node is paused ({command('schema-retention', 'resume')})")
PAUSED = Block("paused", "paused", "the schema is paused")
PINNED = Block("paused", "pinned", "the whole schema is pinned")
BACKUP = Block("waiting", "backup", "a backup is in progress")
UNDO_WINDOW = Block("waiting", "undo window", "an unconfirmed change can still be undone")


def node_paused(tx: Reading) -> bool:
    return bool(tx.setting("paused", bool))


def blocked(state: SweepState, paused_node: bool, schema: Schema | None) -> Block | None:
    if not state.enabled:
        return KILLED
    if paused_node:
        return NODE_PAUSED
    if schema and schema.paused:
        return PAUSED
    if schema and schema.pins.whole:
        return PINNED
    if state.backup_running:
        return BACKUP
    return UNDO_WINDOW if schema and schema.id in state.undo_windows else None


def pace(policy: Settings | None, config: Config) -> Pace:
    """The policy's own settings, with the node's defaults for those that it leaves out."""
    own = {name: getattr(policy, name, None) for name in ("schedule", "delete_rate", "batch_size")}
    in_force = {name: value or getattr(config, name) for name, value in own.items()}
    return Pace(**in_force, inherited=[name for name, value in own.items() if value is None])


def cadence_us(schema: Schema) -> int:
    """The time between looks: a tenth of the shortest lifetime, within 1 to 60 seconds.

    Caps and deadlines can fall due at any moment, so they get the least.
    """
    rules = schema.rules
    if rules.policy.archive:
        return _ARCHIVE_CADENCE_US
    if schema.has_deadlines or rules.policy.keep_last or rules.policy.max_bytes:
        return SECOND_US
    return min(max(min(rules.lifetimes_us.values(), default=0) // 10, SECOND_US), MINUTE_US)


def latest_past(now_us: int, *times_us: int | None) -> int:
    """0 if there is none. A time from before the clock was set back would put off the sweep by as much."""
    return max((each for each in times_us if each and each <= now_us), default=0)


def due_us(schema: Schema, progress: Progress, config: Config, now_us: int) -> int:
    """When the sweep should next look at the schema."""
    counters = progress.counters
    last_run_us, set_us = latest_past(now_us, counters.last_run_us), latest_past(now_us, schema.policy_set_us)
    if counters.failures_in_a_row and progress.woken_us is None and latest_past(now_us, counters.last_failure_us):
        back_off_us = SECOND_US << min(counters.failures_in_a_row - 1, 20)
        return counters.last_failure_us + min(back_off_us, _LONGEST_BACK_OFF_US)
    schedule = pace(schema.policy, config).schedule
    if schedule and not counters.failures_in_a_row:
        try:
            return next_run_us(schedule, max(last_run_us, set_us))
        except Invalid:  # the pass fails on it, and so reports it
            return now_us
    if progress.woken_us is not None:
        return min(progress.woken_us, now_us)
    if last_run_us < set_us:
        return set_us
    if latest_past(now_us, progress.gathering_seen_us) > last_run_us:
        return progress.next_look_us
    return last_run_us + cadence_us(schema)
