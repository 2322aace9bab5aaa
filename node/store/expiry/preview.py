"""Previews: what a set of rules would make of the rows as they are. These scan, so they run off the writer."""

from collections.abc import Sequence

from msgspec import Struct

from node.store.catalog.schemas import Schema
from node.store.engine.session import Session
from node.store.expiry import rehearsal, summary
from node.store.expiry.rules import Rules, in_classes
from node.store.expiry.spec import Columns
from node.store.rows import blocks, keys, reads
from node.store.rows.orderings import UNDATED_KEY
from node.store.rows.reads import ALL_ROWS, Span


class Scenario(Struct):
    """Rules at an instant. `unpins_row` disregards the pins of the rows in the span that is previewed."""

    rules: Rules
    now_us: int
    unpins_row: bool = False

    def columns(self, schema: Schema) -> Columns:
        columns = schema.columns_for(self.rules.spec)
        if not self.unpins_row:
            return columns
        in_range = "(r.at, r.rest) >= (:low_at, :low_rest) AND (r.at, r.rest) < (:high_at, :high_rest)"
        return columns._replace(pinned=f"{columns.pinned} AND NOT (p.hash = :hash AND {in_range})")

    def expired_sql(self, schema: Schema) -> str:
        return self.rules.expired_sql(self.columns(schema), str(self.now_us))


class Impact(Struct):
    rows_covered: int = 0
    rows_taken: int = 0
    rows_expired: int = 0
    rows_over_cap: int = 0
    rows_visible_again: int = 0


_EVERYTHING = Span()


def impact(session: Session, schema: Schema, old: Scenario, new: Scenario, span: Span = _EVERYTHING) -> Impact:
    """Of going from `old` to `new`, which differ only for rows within `span`."""
    rows = compare(session, schema, old, new, span)
    over_cap = newly_over = _over_cap(session, schema, new, span)
    if over_cap and _over_cap(session, schema, old, span):
        newly_over = newly_over_cap(session, schema, old, new, span)
    taken = rows.newly_expired + newly_over
    return Impact(max(rows.covered_alive, taken), taken, rows.expired, over_cap, rows.visible_again)


def overdue(session: Session, schema: Schema, now_us: int, *, past_grace: bool = False) -> Impact:
    """Of letting the sweep run: it would take rows that are stored, though not all of them are alive."""
    if past_grace and schema.ready:
        expired = summary.expired_total(session, schema, now_us, past_grace=True)
    else:
        expired = reads.count(session, schema, _EVERYTHING, now_us)[1]
    if schema.ready:
        over_cap = sum(due.rows for due in rehearsal.rehearse(session, schema, now_us, expired=False))
    else:
        over_cap = _over_cap(session, schema, Scenario(schema.rules, now_us), _EVERYTHING)
    if schema.own_lifetimes or not schema.ready:
        covered = summary.stored_rows(session, schema)
    else:
        covered = summary.rows_in_classes(session, schema, schema.rules.classes_with_a_rule)
    return Impact(covered, expired + over_cap, expired, over_cap)


def _from_all_rows(select: str, where: str, scenarios: Sequence[Scenario] = ()) -> str:
    """The query over plain, packed and waiting rows alike, where `weight` says how many rows each one stands for.

    Given scenarios, a block whose rows they all treat alike stays closed, and is one row of its own weight.
    """
    opened = "true"
    if scenarios and all(each.rules.spec.packs for each in scenarios):
        cutoffs = {each.now_us - lifetime for each in scenarios for lifetime in each.rules.lifetimes_us.values()}
        cutoffs |= {each.rules.ahead_from_us(each.now_us) for each in scenarios}
        opened = " OR ".join(f"(b.first_at < {cutoff} AND b.last_at >= {cutoff})" for cutoff in cutoffs)
    packed = "0 AS exempt, 0 AS undated, NULL AS stamp, NULL AS deadline, NULL AS recency, NULL AS expires"
    hash = "(SELECT hash FROM partitions WHERE id = b.part)"
    listed = f"""{packed}, j.value ->> 0 AS at, CAST(j.value ->> 1 AS BLOB) AS rest, 1 AS weight,
        j.value ->> 2 AS size, j.value ->> 3 AS written, j.value ->> 4 AS shape, j.value ->> 5 AS body"""
    sources = (
        "SELECT *, 1 AS weight FROM rows NOT INDEXED",
        f"""SELECT b.part, {packed}, b.first_at AS at, b.first_rest AS rest, b.rows AS weight, b.bytes AS size
            FROM blocks b WHERE NOT ({opened})""",
        f"""SELECT b.part, {listed} FROM blocks b
            CROSS JOIN json_each(block_rows({hash}, {blocks.COLUMNS}, {blocks.BODY})) j WHERE {opened}""",
        f"""SELECT w.id AS part, {listed} FROM partitions w CROSS JOIN json_each(waiting_rows(w.id, w.hash)) j
            WHERE EXISTS (SELECT 1 FROM inbox)""",
    )
    return " UNION ALL ".join(
        f"SELECT {select} FROM partitions p CROSS JOIN ({source}) r ON r.part = p.id WHERE {where}"
        for number, source in enumerate(sources)
        if number != 1 or opened != "true"
    )


class Comparison(Struct):
    covered_alive: int
    expired: int
    newly_expired: int
    visible_again: int


def compare(session: Session, schema: Schema, old: Scenario, new: Scenario, span: Span) -> Comparison:
    columns = new.columns(schema)
    covered = f"({in_classes(columns.cls, new.rules.classes_with_a_rule)} AND NOT ({columns.pinned}))"
    rows = _from_all_rows(
        f"{covered} AS covered, {old.expired_sql(schema)} AS old, {new.expired_sql(schema)} AS new, r.weight",
        span.where(),
        (old, new) if span == Span(span.hash) and schema.spec.packs else (),
    )
    totals = (f"total(weight * ({each}))" for each in ("(covered OR new) AND NOT old", "new", "new > old", "old > new"))
    # The LIMIT stops SQLite from copying each expression into every aggregate.
    counts = session.one(f"SELECT {', '.join(totals)} FROM ({rows} LIMIT -1)", span.params(schema, new.now_us))
    return Comparison(*map(int, counts))


def undated_keys(session: Session, schema: Schema, rules: Rules) -> tuple[int, str]:
    """How many unpinned keys in the covered partitions hold no time, and one of them."""
    if schema.ready and schema.spec.age_from == "key" and not summary.class_total(session, schema, "undated"):
        return 0, ""
    count, rest = session.one(
        f"""SELECT count(*), min(r.rest) FROM {ALL_ROWS} WHERE p.schema = ? AND r.exempt = {UNDATED_KEY}
            AND {in_classes(schema.columns_for(rules.spec).cls, rules.classes_with_a_rule)}""",
        (schema.id,),
    )
    return count, keys.key_text(0, rest) if count else ""


def _over_cap(session: Session, schema: Schema, scenario: Scenario, span: Span) -> int:
    """The live rows that the caps would take. `span` only says which rows the scenario unpins.

    The sweep's own walk cannot tell this, since it needs counters and indexes that are made for the stored policy.
    """
    policy = scenario.rules.policy
    if scenario.rules.frozen or not (schema.own_lifetimes or policy.keep_last or policy.max_bytes):
        return 0
    params = span.params(schema, scenario.now_us)
    if not (schema.own_lifetimes or policy.max_bytes):
        # Counting needs no ranks, and so no sort.
        ranked = f"({_candidates(schema, scenario, whole_blocks=True)}) WHERE stamp IS NOT NULL"
        excess = f"SELECT sum(weight) - {policy.keep_last} AS excess FROM {ranked} GROUP BY part"
        return int(session.one(f"SELECT total(max(excess, 0)) FROM ({excess})", params))
    return int(session.one(f"SELECT count(*) FROM ({_taken_by_caps(schema, scenario)})", params))


def newly_over_cap(session: Session, schema: Schema, old: Scenario, new: Scenario, span: Span) -> int:
    """The rows that the new caps would take and the old ones would not, given that each takes some."""
    rows = f"{_taken_by_caps(schema, new)} EXCEPT {_taken_by_caps(schema, old)}"
    return int(session.one(f"SELECT count(*) FROM ({rows})", span.params(schema, new.now_us)))


def _candidates(schema: Schema, scenario: Scenario, *, whole_blocks: bool = False) -> str:
    """The live, unpinned rows. A recency or stamp that no cap counts is null."""
    columns, ahead_us = scenario.columns(schema), schema.rules.ahead_from_us(scenario.now_us)
    counted = f"{in_classes(columns.cls, scenario.rules.classes_in_scope)} AND {columns.stamp} < {ahead_us}"
    return _from_all_rows(
        f"""r.part, r.at, r.rest, r.size, r.weight, p.last_n,
        iif(r.recency < {ahead_us}, r.recency, NULL) AS recency, iif({counted}, {columns.stamp}, NULL) AS stamp""",
        f"p.schema = :schema AND {columns.cls} >= 0 AND NOT ({columns.pinned}) AND NOT {scenario.expired_sql(schema)}",
        [scenario] if whole_blocks and schema.spec.packs else (),
    )


def _taken_by_caps(schema: Schema, scenario: Scenario) -> str:
    """In the sweep's order: last:N, then keep-last, then each row that is over the byte cap by itself, then bytes."""
    policy, ranked = scenario.rules.policy, "stamp IS NOT NULL"
    newest_first = "ORDER BY {} DESC, part DESC, at DESC, rest DESC ROWS UNBOUNDED PRECEDING"
    by_stamp = newest_first.format("stamp")
    survives = f"FILTER (WHERE {ranked} AND NOT gone)"
    tests = []
    if schema.own_lifetimes:
        window = f"PARTITION BY part {newest_first.format('recency')}"
        tests.append(f"recency IS NOT NULL AND count(recency) OVER ({window}) > last_n")
    if policy.keep_last:
        tests.append(f"{ranked} AND count(*) {survives} OVER (PARTITION BY part {by_stamp}) > {policy.keep_last}")
    if policy.max_bytes:
        tests.append(f"{ranked} AND size > {policy.max_bytes}")
        tests.append(f"{ranked} AND sum(size) {survives} OVER ({by_stamp}) > {policy.max_bytes}")
    rows = f"SELECT *, 0 AS gone FROM ({_candidates(schema, scenario)})"
    for test in tests:
        rows = f"SELECT part, at, rest, size, last_n, recency, stamp, (gone OR ({test})) IS TRUE AS gone FROM ({rows})"
    return f"SELECT part, at, rest FROM ({rows}) WHERE gone"
