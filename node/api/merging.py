"""Points of one series and time merge into one row, as in InfluxDB, so sending a point again changes nothing.

Different series share a partition when its key is one of their tags. The first to reach a time has that time's key,
and each of the others adds a digest of its series to it.
"""

import hashlib
from collections.abc import Iterable
from operator import itemgetter

import msgspec

from node.api.loading import Added, Loader
from node.api.points import series_of
from node.store import PLAIN, Address, Row, RowOptions, keys
from node.wire.base import Fields


def merge_point(loader: Loader, fields: Fields, written_us: int) -> Added:
    loader.checker.check(fields)
    address, old, stored = _find(loader, fields)
    own = PLAIN
    if old and old.expired and not loader.rows.would_expire(address, fields, written_us, own):
        loader.require_verdict(address, old)  # a row that will be visible must not bring back expired fields
    elif old:  # an expired row may still be waiting for its rollup, so its fields are kept too
        fields = stored | fields
        if old.expires or old.last_n:
            own = RowOptions(old.expires, old.last_n)
    return loader.keep(address, fields, written_us, own, old)


def joined_parts(rows: list[Fields], series: Iterable[str], time_field: str) -> list[Fields] | None:
    """A row for each point, as when Telegraf sends `system` as three lines. `series` is each row's, as it was spelt.

    None if no point came in parts, or if one part would overwrite another.
    """
    points: dict[tuple[str, int], Fields] = {}
    for point, row in zip(zip(series, map(itemgetter(time_field), rows), strict=True), rows, strict=True):
        if (earlier := points.setdefault(point, row)) is not row:
            if len(earlier.keys() & row.keys()) > len(series_of(row, time_field)) + 1:
                return None
            points[point] = earlier | row
    return list(points.values()) if len(points) < len(rows) else None


def _find(loader: Loader, fields: Fields) -> tuple[Address, Row | None, Fields]:
    """Where the point belongs, and the row that is there with its fields."""
    time, time_field = loader.locator.from_fields(fields), loader.schema.info.time_field or ""
    if time[1][0] > loader.rows.last_time(time[0]):
        return time, None, {}
    series = series_of(fields, time_field)
    if (first := loader.rows.find(time)) and series_of(stored := loader.rows.fields(first), time_field) == series:
        return time, first, stored
    digest = hashlib.sha256(msgspec.json.encode(series)).hexdigest()[:16]
    beside = (time[0], keys.series_position(f"{keys.key_text(*time[1])}#{digest}"))
    if other := loader.rows.find(beside):
        return beside, other, loader.rows.fields(other)
    return beside if first else time, None, {}
