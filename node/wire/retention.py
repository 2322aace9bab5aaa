"""Changing and inspecting retention."""

from typing import Literal

from msgspec import Struct

from node.wire.base import Key, Reply, Strict
from node.wire.policy import Settings
from node.wire.rows import RowRef


class Confirmation(Strict, kw_only=True):
    """A change that takes over half of the rows that it covers needs `confirm_expire_existing`.

    With `ask`, so does one that takes any.
    """

    confirm_expire_existing: bool = False
    ask: bool = False
    dry_run: bool = False


class Impact(Struct):
    """What a change would do to the rows as they are now."""

    rows_covered: int = 0
    rows_taken: int = 0
    rows_expired: int = 0
    rows_over_cap: int = 0
    rows_visible_again: int = 0


class Retention(Settings, kw_only=True):
    action: Literal["set", "get", "clear", "accept", "undo"]
    schema: str
    all_partitions: bool = False
    only: list[str] = []
    confirm_expire_existing: bool = False
    ask: bool = False
    dry_run: bool = False


class Pace(Struct):
    """The pace in force, and which parts of it come from the node's defaults."""

    schedule: str | None
    delete_rate: int | None
    batch_size: int
    inherited: list[str]


class Pin(Struct):
    key: Key
    reason: str | None
    at: str


class UndoWindow(Struct):
    """After an unconfirmed change that took live rows: when erasure may start, and the commands that undo it."""

    ends_at: str
    commands: list[str]


class PolicyView(Struct, kw_only=True):
    """`gather_secs` is the longest that the sweep lets overdue rows wait, to erase them together.

    `failure` is why its last pass failed, if it did.
    """

    schema: str
    retention_policy: Settings | None
    cutoff: str | None = None
    pace: Pace | None = None
    gather_secs: int | None = None
    undo: UndoWindow | None = None
    proposal: Settings | None = None
    paused: bool = False
    pin_count: int = 0
    pins: list[Pin] = []
    rows_undated: int = 0
    rows_far_ahead: int = 0
    empty_partitions: list[str] = []
    rollup_trouble: str | None = None
    failure: str | None = None
    error: str | None = None


class RetentionReply(PolicyView, kw_only=True):
    """`sweep_blocked` says why nothing will be erased for now, if that is so."""

    ok: bool = True
    user_hash: str = ""
    previous_policy: Settings | None = None
    impact: Impact | None = None
    dry_run: bool = False
    sweep_blocked: str | None = None


class Policies(Reply):
    policies: list[PolicyView]
    node_paused: bool


class Apply(Confirmation):
    policies: dict[str, Settings]


class PolicyChange(Struct):
    schema: str
    before: Settings | None
    after: Settings | None
    impact: Impact
    undo: UndoWindow | None = None


class Applied(Reply):
    changes: list[PolicyChange]
    unchanged: list[str]
    dry_run: bool


class Pause(Confirmation):
    paused: bool
    schema: str | None = None


class Paused(Reply):
    schema: str | None
    paused: bool
    changed: bool
    rows_overdue: int = 0
    sweep_blocked: str | None = None


class SetPin(Confirmation):
    schema: str
    pinned: bool
    key: Key = Key()
    reason: str | None = None


class Pinned(Reply):
    schema: str
    key: Key
    pinned: bool
    changed: bool
    rows: int
    impact: Impact
    undo: UndoWindow | None = None


class Explain(RowRef):
    pass


class Explanation(Reply):
    schema: str
    key: Key
    state: Literal["live", "expired", "over_cap", "pinned"]
    expires_at: str | None
    reasons: list[str]


class Sweep(Confirmation):
    schema: str | None = None
    accept_clock: bool = False


class SweptSchema(Struct):
    rows_reaped: int = 0
    skipped: str | None = None
    error: str | None = None


class Swept(Reply):
    """In a dry run, `rows_reaped` is what a sweep would erase."""

    rows_reaped: int
    schemas: dict[str, SweptSchema]
    dry_run: bool
    clock_accepted: bool = False
    clock_in_doubt: bool = False
