"""Policies, and changes to them, in words."""

from collections.abc import Iterator

from lastdb_cli.output import compact_json
from lastdb_cli.policy_text import to_table
from lastdb_cli.render.keys import key_words
from node.errors import command, quoted
from node.values import limits
from node.values.units import counted, duration_in_words, format_duration, format_size
from node.wire.policy import Settings
from node.wire.retention import Impact, PolicyChange, PolicyView, RetentionReply

_AGES = {"key": "the time in its key", "written": "its last write"}


def lifetime(policy: Settings | None) -> str:
    """Short enough for a table."""
    if policy is None:
        return "unset"
    parts = (
        policy.ttl_seconds and format_duration(policy.ttl_seconds),
        policy.hash_ttl_seconds and "per hash",
        policy.keep_last and f"last {policy.keep_last}",
        policy.max_bytes and format_size(policy.max_bytes),
        policy.expires_field and "by field",
    )
    return ", ".join(part for part in parts if part)


def _settings(view: PolicyView, policy: Settings) -> Iterator[tuple[str, str]]:
    if policy.ttl_seconds:
        yield "lifetime", f"{duration_in_words(policy.ttl_seconds)} (ttl_seconds={policy.ttl_seconds})"
        yield "cutoff", f"{view.cutoff}"
    for hash, seconds in policy.hash_ttl_seconds.items():
        yield "lifetime", f"{duration_in_words(seconds)} in partition {hash}"
    if policy.age_from:
        yield "age from", f"{policy.age_from}: {_AGES.get(policy.age_from, 'the time in that field')}"
    if policy.expires_field:
        yield "expires", f"at the time in the field {policy.expires_field}"
    if policy.keep_last:
        yield "keep last", counted(policy.keep_last, "row")
    if policy.max_bytes:
        yield "max bytes", format_size(policy.max_bytes)
    if policy.grace_seconds:
        yield "grace", duration_in_words(policy.grace_seconds)
    yield "covers", f"only {', '.join(policy.hash_partitions)}" if policy.hash_partitions else "the whole schema"
    if pace := view.pace:
        for name, text in (
            ("schedule", pace.schedule or "automatic"),
            ("delete_rate", f"{pace.delete_rate} rows a second" if pace.delete_rate else "unlimited"),
            ("batch_size", counted(pace.batch_size, "key")),
        ):
            yield name.replace("_", " "), text + " (inherited)" * (name in pace.inherited)


def kept_in_doubt(undated: int, far_ahead: int) -> Iterator[str]:
    if undated:
        yield f"{counted(undated, 'undated row')} kept: the time is unreadable"
    if far_ahead:
        more = " or more" * (far_ahead >= limits.BACKLOG_ROWS)
        yield f"{counted(far_ahead, 'row')}{more} kept: dated over a year ahead"


def proposal(schema: str, settings: Settings) -> str:
    accept = command("schema-retention", "accept", "--schema", schema)
    return f"the app proposes {lifetime(settings)}; nothing expires by it until: {accept}"


def view(shown: PolicyView) -> Iterator[str]:
    policy = shown.retention_policy
    if shown.error:
        yield f"{shown.schema}: every row is kept, because {shown.error}"
    else:
        yield f"{shown.schema}:" if policy else "unset"
    facts = list(_settings(shown, policy)) if policy else []
    facts += [("proposal", proposal(shown.schema, shown.proposal))] if shown.proposal else []
    facts += [("paused", "nothing is erased until resume")] * shown.paused
    facts += [
        ("pinned", (key_words(pin.key) or "the whole schema") + (f" ({pin.reason})" if pin.reason else ""))
        for pin in shown.pins
    ]
    facts += [("pinned", f"and {shown.pin_count - len(shown.pins)} more")] * (shown.pin_count > len(shown.pins))
    facts += [("note", text) for text in kept_in_doubt(shown.rows_undated, shown.rows_far_ahead)]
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
