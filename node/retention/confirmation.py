"""What a change would take, and whether that needs the owner's word."""

from typing import Any

import msgspec

from node.errors import Conflict
from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import preview, summary
from node.store.expiry.preview import Scenario
from node.store.rows import reads
from node.store.rows.reads import Span
from node.values.units import counted
from node.wire.retention import Confirmation, Impact

_EVERYTHING = Span()


def impact(session: Session, schema: Schema, old: Scenario, new: Scenario, span: Span = _EVERYTHING) -> Impact:
    """Of going from `old` to `new`, which differ only for rows within `span`."""
    rows = preview.compare(session, schema, old, new, span)
    over_cap = newly_over = preview.over_cap(session, schema, new, span)
    if over_cap and preview.over_cap(session, schema, old, span):
        newly_over = preview.newly_over_cap(session, schema, old, new, span)
    taken = rows.newly_expired + newly_over
    return Impact(max(rows.covered_alive, taken), taken, rows.expired, over_cap, rows.visible_again)


def overdue(session: Session, schema: Schema, now_us: int, *, past_grace: bool = False) -> Impact:
    """Of letting the sweep run: it would take rows that are stored, though not all of them are alive."""
    if past_grace and schema.ready:
        expired = summary.expired_total(session, schema, now_us, past_grace=True)
    else:
        expired = reads.count(session, schema, _EVERYTHING, now_us)[1]
    over_cap = preview.over_cap(session, schema, Scenario(schema.rules, now_us), _EVERYTHING)
    covered = None if schema.own_lifetimes or not schema.ready else schema.rules.classes_with_a_rule
    return Impact(summary.class_total(session, schema, "rows", covered), expired + over_cap, expired, over_cap)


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
