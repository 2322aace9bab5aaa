"""What the health samples say: trends, and the schemas that are growing."""

from contextlib import closing
from itertools import islice

from msgspec.structs import asdict

from node.store import Reading, Schema, Span, keys
from node.upkeep.health import NODE_SUBJECT, subject_of
from node.values.times import parse_time_us
from node.values.units import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from node.wire.base import Fields
from node.wire.schemas import HEALTH_SCHEMA
from node.wire.status import Growing, Trends, Usage

_TREND_POINTS = 40
_GROWING_SHOWN = 20
# The short window notices a new stream soon, and the long one a job that runs once a day.
_WINDOWS_US = (HOUR_US, DAY_US, 7 * DAY_US)
_NOTHING = {"rows": 0, "bytes": 0}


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


def usage(tx: Reading, now_us: int) -> dict[str, Usage]:
    """By label, for every schema but the node's own."""
    rows, sizes, start_us = tx.rows_by_schema(), tx.bytes_by_schema(), now_us - DAY_US
    found = {}
    for schema in tx.all_schemas():
        if not schema.info.system:
            now = {"rows": rows.get(schema.id, 0), "bytes": sizes.get(schema.id, 0)}
            then = now | _stored_at(tx, schema, start_us)
            gains = now["rows"] - then["rows"], now["bytes"] - then["bytes"]
            found[schema.label] = Usage(now["rows"], now["bytes"], *gains)
    return found


def growing(tx: Reading, usages: dict[str, Usage], now_us: int) -> list[Growing]:
    """Those that gained most bytes come first."""
    ranked = sorted(usages.items(), key=lambda item: -item[1].bytes_gained)
    found = (
        Growing(schema=label, **asdict(each))
        for label, each in ranked
        if each.rows_gained > 0
        and not ((schema := tx.schema(label)).policy_set_us or schema.own_lifetimes)
        and any(_grew_throughout(tx, schema, each.rows, now_us, window_us) for window_us in _WINDOWS_US)
    )
    return list(islice(found, _GROWING_SHOWN))


def _grew_throughout(tx: Reading, schema: Schema, rows: int, now_us: int, window_us: int) -> bool:
    """Whether it gained rows in each third of the window, which one import does not, however large.

    It goes by rows since a lifetime does nothing for a schema whose few rows are rewritten ever larger.
    """
    window_us = min(window_us, now_us - _created_us(schema))
    for step in (1, 2, 3):
        earlier = _stored_at(tx, schema, now_us - window_us * step // 3).get("rows", rows)
        if earlier >= rows:
            return False
        rows = earlier
    return True


def _stored_at(tx: Reading, schema: Schema, at_us: int) -> Fields:
    """The sample in force at that time, or else the first one after it. Empty when there is none."""
    created_us, subject = _created_us(schema), subject_of(schema)
    if at_us <= created_us:
        return _NOTHING
    sample = _nearest(tx, subject, at_us, before=True)
    if sample and sample[0] >= created_us:  # an older one is of a dropped schema that had the same name
        return sample[1]
    sample = _nearest(tx, subject, at_us, before=False)
    return sample[1] if sample else {}


def _created_us(schema: Schema) -> int:
    return parse_time_us(schema.info.created_at, any_year=True)
