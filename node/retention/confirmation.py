"""How many rows a change would take, and whether the owner must confirm it."""

from collections.abc import Callable
from typing import Any

import msgspec

from node import store
from node.errors import Conflict
from node.retention.clock_guard import ClockReading
from node.values.units import counted
from node.wire.retention import Confirmation, Impact


def shown(impact: store.Impact) -> Impact:
    return msgspec.convert(impact, Impact, from_attributes=True)


def of_change(clock: ClockReading, preview: Callable[[int], store.Impact]) -> Impact:
    """While the clock is in doubt, a change is counted at both times, and judged by the one at which it takes more.

    At a time far ahead every row has expired already, and no change would seem to take any.
    """
    impacts = map(preview, dict.fromkeys((clock.now_us, clock.sweep_us)))
    return shown(max(impacts, key=lambda impact: impact.rows_taken))


def require(given: Confirmation, impacts: dict[str, Impact], **details: Any) -> None:
    """Refuse an unconfirmed change that takes over half of the rows that it covers, or with `ask` any.

    Each schema is judged alone, so that a large one cannot hide the loss of a small one.
    """
    if given.confirm_expire_existing or given.dry_run:
        return
    too_large = {
        label: each
        for label, each in impacts.items()
        if each.rows_taken and (given.ask or 2 * each.rows_taken > each.rows_covered)
    }
    if too_large:
        losses = [
            f"{each.rows_taken} of the {counted(each.rows_covered, 'row')} that it covers in {label}"
            for label, each in too_large.items()
        ]
        totals = {
            name: sum(getattr(each, name) for each in too_large.values()) for name in ("rows_taken", "rows_covered")
        }
        raise needed(f"let the sweep erase {', and '.join(losses)}", **totals, impacts=too_large, **details)


def needed(effect: str, **details: Any) -> Conflict:
    return Conflict(
        f"This would {effect}. Nothing was changed.",
        "If that is what you want, add --yes (over HTTP: confirm_expire_existing).",
        code="confirmation_required",
        details=msgspec.to_builtins(details),
    )
