"""What the health samples say: trends, and the schemas that are growing."""

from contextlib import closing

from node.store import Reading, Span, keys
from node.upkeep.health import NODE_SUBJECT, subject_of
from node.values.times import parse_time_us
from node.values.units import DAY_US, MINUTE_US, SECOND_US
from node.wire.base import Fields
from node.wire.schemas import HEALTH_SCHEMA
from node.wire.status import Growing, Trends

_TREND_POINTS = 40
_GROWING_SHOWN = 20


def _nearest(tx: Reading, subject: str, at_us: int, *, before: bool) -> tuple[int, Fields] | None:
    """The sample at this time, or else the closest one before or after it, with its own time."""
    series = tx.schema(HEALTH_SCHEMA)
    span = Span(subject, high=keys.after((at_us, b""))) if before else Span(subject, low=(at_us, b""))
    with closing(tx.scan(series, span, at_us, descending=before, include_expired=True)) as rows:
        return next(((row.at, tx.fields(row)) for row in rows), None)


def trends(tx: Reading, now_us: int) -> Trends:
    """The node's last day, from evenly spaced samples, so that it costs a few seeks however many there are."""
    first = tx.label_taken(HEALTH_SCHEMA) and _nearest(tx, NODE_SUBJECT, now_us - DAY_US, before=False)
    if not first or first[0] > now_us:
        return Trends()
    span_us = now_us - first[0]
    points = min(_TREND_POINTS, span_us // MINUTE_US + 1)
    instants = (first[0] + span_us * step // points for step in range(1, points + 1))
    samples = dict([first, *filter(None, (_nearest(tx, NODE_SUBJECT, at, before=True) for at in instants))]).values()
    names = [name for name in Trends.__struct_fields__ if name != "span_secs"]
    return Trends(span_us // SECOND_US, *([sample[name] for sample in samples] for name in names))


def growing(tx: Reading, now_us: int) -> list[Growing]:
    """Schemas with no policy that gained rows over the last day, most first."""
    found, rows, start_us = [], tx.rows_by_schema(), now_us - DAY_US
    for schema in tx.all_schemas():
        if not rows.get(schema.id) or schema.policy_set_us or schema.info.system or schema.own_lifetimes:
            continue
        baseline = 0  # its rows a day ago
        if parse_time_us(schema.info.created_at, any_year=True) < start_us:
            subject = subject_of(schema)
            sample = _nearest(tx, subject, start_us, before=True) or _nearest(tx, subject, start_us, before=False)
            baseline = sample[1]["rows"] if sample else rows[schema.id]
        if rows[schema.id] > baseline and schema.layout != "Single":
            found.append(Growing(schema.label, rows[schema.id], rows[schema.id] - baseline))
    return sorted(found, key=lambda each: -each.rows_gained)[:_GROWING_SHOWN]
