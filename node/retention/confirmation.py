"""What a change would take, and whether that needs the owner's word."""

from typing import Any

import msgspec

from node import store
from node.errors import Conflict
from node.values.units import counted
from node.wire.retention import Confirmation, Impact


def shown(impact: store.Impact) -> Impact:
    return msgspec.convert(impact, Impact, from_attributes=True)


def require(consent: Confirmation, impacts: dict[str, Impact], **details: Any) -> None:
    """Each schema is judged alone, so that a large one cannot hide the loss of a small one."""
    if consent.confirm_expire_existing or consent.dry_run:
        return
    doubtful = {
        label: each
        for label, each in impacts.items()
        if each.rows_taken and (consent.ask or 2 * each.rows_taken > each.rows_covered)
    }
    if doubtful:
        losses = [
            f"{each.rows_taken} of the {counted(each.rows_covered, 'row')} that it covers in {label}"
            for label, each in doubtful.items()
        ]
        totals = {
            name: sum(getattr(each, name) for each in doubtful.values()) for name in ("rows_taken", "rows_covered")
        }
        raise needed(f"let the sweep erase {', and '.join(losses)}", **totals, impacts=doubtful, **details)


def needed(effect: str, **details: Any) -> Conflict:
    return Conflict(
        f"This would {effect}. Nothing was changed.",
        "If that is what you want, add --yes (over HTTP: confirm_expire_existing).",
        code="confirmation_required",
        details=msgspec.to_builtins(details),
    )
