"""The undo window: after an unconfirmed change that takes live rows, the sweep leaves the schema alone for a while.

The rows are hidden at once, so a slip such as `--ttl 9d` for `90d` shows before it has cost anything.
"""

import threading

from msgspec import Struct, json

from node.retention.clock_guard import ClockReading
from node.retention.policy import longest_lifetime_us
from node.store import Reading, Schema, Writing
from node.values.policy import Settings, from_stored
from node.values.times import format_second
from node.values.units import MINUTE_US
from node.wire import retention as wire

_LONGEST_US = 10 * MINUTE_US
_SETTING = "undo_windows"


class Window(Struct):
    ends_us: int
    commands: list[str]  # those that undo the changes
    stored_policy: bytes | None  # the policy before the first of them

    @property
    def old_policy(self) -> Settings | None:
        return from_stored(self.stored_policy) if self.stored_policy else None


class UndoWindows(dict[int, Window]):
    """By schema id. A window stays here, even past its end, until the sweep is ready to erase."""

    # Keeps the sweep from closing a window just as a second change extends it.
    _lock = threading.Lock()

    def load(self, tx: Reading) -> None:
        self.clear()
        self.update(tx.setting(_SETTING, dict[int, Window]) or {})

    def save(self, tx: Writing) -> None:
        tx.save_setting(_SETTING, dict(self) or None)

    def open(self, tx: Writing, schema: Schema, policy: Settings | None, command: str, now_us: int) -> None:
        """Call it in the transaction that gives `schema` this policy. A second slip extends the first one's window."""
        lifetime_us = longest_lifetime_us(policy)
        ends_us = now_us + min((lifetime_us or 10 * _LONGEST_US) // 10, _LONGEST_US)
        with self._lock:
            first = self.get(schema.id) or Window(0, [], json.encode(schema.policy.stored()) if schema.policy else None)
            commands = list(dict.fromkeys([*first.commands, command]))
            self[schema.id] = Window(max(first.ends_us, ends_us), commands, first.stored_policy)
        self.save(tx)

    def close(self, schema: Schema, clock: ClockReading | None = None) -> bool:
        """With `clock`, only if it has run out. It is saved with the counters, so a crash may reopen it for a while."""
        with self._lock:
            return not (clock and self.running(schema, clock)) and self.pop(schema.id, None) is not None

    def undone(self, schema: Schema, command: str) -> None:
        """The window closes once each of its changes has been undone."""
        if (window := self.get(schema.id)) and command in window.commands:
            window.commands.remove(command)
            if not window.commands:
                self.close(schema)

    def running(self, schema: Schema, clock: ClockReading) -> Window | None:
        window = self.get(schema.id)
        if window and window.ends_us > clock.now_us + _LONGEST_US:  # it was opened under a clock since set back
            window.ends_us = clock.now_us + _LONGEST_US
        return window if window and window.ends_us > clock.sweep_us else None

    def shown(self, schema: Schema, clock: ClockReading) -> wire.UndoWindow | None:
        window = self.running(schema, clock)
        return wire.UndoWindow(format_second(window.ends_us), window.commands) if window else None
