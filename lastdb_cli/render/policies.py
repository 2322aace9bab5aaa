"""Policies, and changes to them, in words."""

from collections.abc import Iterator

from lastdb_cli.output import compact_json
from lastdb_cli.policy_text import to_table
from lastdb_cli.render.keys import key_words
from node.errors import command, quoted
from node.values import limits
from node.values.policy import SETTINGS, Settings
from node.values.units import counted, duration_in_words
from node.wire.retention import Impact, PolicyChange, PolicyView, RetentionReply, UndoWindow

_WHEN_UNSET = {"hash_partitions": "the whole schema", "schedule": "automatic", "delete_rate": "unlimited"}


def lifetime(policy: Settings | None) -> str:
    """Short enough for a table."""
    if policy is None:
        return "unset"
    return ", ".join(brief(value) for name, value in policy.given().items() if (brief := SETTINGS[name].brief))


def _settings(view: PolicyView, policy: Settings) -> Iterator[tuple[str, str]]:
    inherited = view.pace.inherited if view.pace else []
    for name, setting in SETTINGS.items():
        value = getattr(view.pace if name in inherited else policy, name)
        if isinstance(value, dict):
            yield from ((setting.label, setting.words(*entry)) for entry in value.items())
        elif text := setting.words(value) if value else _WHEN_UNSET.get(name):
            yield setting.label, text + " (inherited)" * (name in inherited)
        if name == "ttl_seconds" and value:
            yield "cutoff", f"{view.cutoff}"


def kept_in_doubt(undated: int, far_ahead: int) -> Iterator[str]:
    if undated:
        yield f"{counted(undated, 'undated row')} kept: the time is unreadable"
    if far_ahead:
        more = " or more" * (far_ahead >= limits.BACKLOG_ROWS)
        yield f"{counted(far_ahead, 'row')}{more} kept: dated over a year ahead"


def proposal(schema: str, settings: Settings) -> str:
    accept = command("schema-retention", "accept", "--schema", schema)
    return f"the app proposes {lifetime(settings)}; nothing expires by it until: {accept}"


def undo_window(schema: str, undo: UndoWindow | None) -> Iterator[str]:
    if undo:
        yield f"The change was not confirmed, so nothing is erased before {undo.ends_at}."
        yield from (f"To undo it: {each}" for each in undo.commands)
        yield f"To erase now: {command('sweep', '--schema', schema)}"


def view(shown: PolicyView) -> Iterator[str]:
    policy = shown.retention_policy
    if shown.error:
        yield f"{shown.schema}: every row is kept, because {shown.error}"
    else:
        yield f"{shown.schema}:" if policy else "unset"
    facts = list(_settings(shown, policy)) if policy else []
    if shown.gather_secs:
        facts.append(
            ("gathering", f"overdue rows wait up to {duration_in_words(shown.gather_secs)}, then go at the next look")
        )
    facts += [("proposal", proposal(shown.schema, shown.proposal))] if shown.proposal else []
    facts += [("paused", "nothing is erased until resume")] * shown.paused
    facts += [
        ("pinned", (key_words(pin.key) or "the whole schema") + (f" ({pin.reason})" if pin.reason else ""))
        for pin in shown.pins
    ]
    facts += [("pinned", f"and {shown.pin_count - len(shown.pins)} more")] * (shown.pin_count > len(shown.pins))
    facts += [("note", text) for text in kept_in_doubt(shown.rows_undated, shown.rows_far_ahead)]
    facts += [("failing", shown.failure)] if shown.failure else []
    facts += [("note", shown.rollup_trouble)] if shown.rollup_trouble else []
    if shown.empty_partitions:
        facts.append(
            ("note", f"no rows yet, so check the spelling: {', '.join(map(quoted, shown.empty_partitions[:10]))}")
        )
    yield from (f"  {name:<12} {text}" for name, text in facts)


def effects(impact: Impact, *, erases: bool) -> Iterator[str]:
    if erases:
        yield f"{counted(impact.rows_expired, 'row')} past the cutoff."
    if impact.rows_over_cap:
        yield f"{counted(impact.rows_over_cap, 'row')} over the cap."
    if impact.rows_visible_again or not erases:
        yield f"{counted(impact.rows_visible_again, 'unswept row')} visible again."


def changed(reply: RetentionReply) -> Iterator[str]:
    if reply.retention_policy is None and reply.previous_policy:
        yield f"Cleared the policy of {reply.schema} ({lifetime(reply.previous_policy)})."
    yield from view(reply)
    if reply.impact and (reply.retention_policy or reply.previous_policy):
        yield from effects(reply.impact, erases=reply.retention_policy is not None)
    yield from undo_window(reply.schema, reply.undo)
    if reply.dry_run:
        yield "Dry run: nothing was changed."
    elif reply.sweep_blocked and reply.retention_policy:
        yield f"Note: {reply.sweep_blocked}."


def diff(changes: list[PolicyChange]) -> Iterator[str]:
    for change in changes:
        yield f"{change.schema}:"
        before, after = (to_table(policy) if policy else {} for policy in (change.before, change.after))
        for name in before | after:
            if before.get(name) != after.get(name):
                sides = (("-", before), ("+", after))
                yield from (f"  {sign} {name} = {compact_json(side[name])}" for sign, side in sides if name in side)
        yield from (f"  {line}" for line in effects(change.impact, erases=True))
        yield from (f"  {line}" for line in undo_window(change.schema, change.undo))
