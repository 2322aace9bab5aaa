"""`schema-retention explain`: when one row goes, or why it stays."""

from typing import Literal

from node.errors import quoted
from node.retention.cadence import Block
from node.store import Reading, Row, Schema, keys
from node.values.policy import AGE_SOURCES
from node.values.times import format_second, format_time
from node.values.units import SECOND_US, duration_in_words, format_size
from node.wire.retention import Explanation


def explain(tx: Reading, schema: Schema, row: Row, now_us: int, block: Block | None) -> Explanation:
    key = schema.key(row.hash, row.key_text)
    if pins := tx.pins_covering(schema, row.hash, row.key_text):
        reasons = [
            f"Pinned since {format_second(pin.at_us)}" + (f": {pin.reason}" if pin.reason else ".") for pin in pins
        ]
        return Explanation(schema.label, key, "pinned", None, reasons)

    rules, spec = schema.rules, schema.rules.spec
    cls, _ = spec.class_and_cap(row.hash)
    stamp, deadline, undated = spec.expiry_of(
        row.hash, row.at, keys.is_dated(row.rest), row.written, row.expires, tx.fields(row)
    )
    age_end, deadline_end = ends = rules.expiries(cls, stamp, deadline)
    end_us = min(filter(None, ends), default=0)
    reasons = [_why_no_rule_applies(schema, cls, undated)]
    if age_end and stamp:
        owner = "Its partition's" if row.hash in rules.policy.hash_ttl_seconds else "The policy's"
        lifetime = duration_in_words(rules.lifetimes_us[cls] // SECOND_US)
        source = AGE_SOURCES.get(spec.age_from, f"the field {quoted(spec.age_field)}")
        reasons.append(
            f"{owner} lifetime of {lifetime}, counted from {source} ({format_second(stamp)}), "
            f"ends at {format_second(age_end)}."
        )
    if deadline and deadline_end:
        source = "Its own lifetime" if deadline == row.expires else f"The field {quoted(spec.expires_field)}"
        reasons.append(f"{source} ends it at {format_second(deadline)}.")
    if not end_us:
        reasons.append("No lifetime ends it.")

    state: Literal["live", "expired", "over_cap"] = "live"
    if row.expired:
        state = "expired"
        grace_us = rules.grace_us(cls)
        erasable = f" from {format_second(end_us + grace_us)}, after the grace" if grace_us else ""
        reasons.append(f"It has expired: reads leave it out, and the sweep erases it{erasable}.")
    elif caps := _caps(schema, row, cls, stamp, now_us):
        if tx.is_over_cap(schema, (row.hash, (row.at, row.rest)), now_us):
            state = "over_cap"
        verdict = "It is beyond" if state == "over_cap" else "For now it is within"
        reasons.append(f"{verdict} the cap: {'; '.join(caps)}.")
    if block:
        reasons.append(f"Nothing is erased while {block.sentence}.")
    expires_us = deadline if end_us == deadline_end else end_us
    return Explanation(
        schema.label, key, state, (expires_us and format_time(expires_us)) or None, [r for r in reasons if r]
    )


def _why_no_rule_applies(schema: Schema, cls: int, undated: bool) -> str:
    """Empty when the policy does apply."""
    if schema.policy_error:
        return f"The schema keeps its rows, because {schema.policy_error}."
    if schema.policy is None:
        return "The schema has no policy."
    if cls not in schema.rules.classes_with_a_rule:
        return "The policy does not cover its partition."
    return "It is undated: a time that the policy needs is unreadable, so that rule keeps it." if undated else ""


def _caps(schema: Schema, row: Row, cls: int, stamp: int | None, now_us: int) -> list[str]:
    policy = schema.rules.policy
    caps = [f"the newest {row.last_n} rows written with last:"] if row.last_n else []
    if cls in schema.rules.classes_in_scope and stamp is not None and stamp < schema.rules.ahead_from_us(now_us):
        if policy.keep_last:
            caps.append(f"the newest {policy.keep_last} rows")
        if policy.max_bytes:
            caps.append(f"the newest {format_size(policy.max_bytes)}")
    return caps
