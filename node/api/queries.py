"""Reading rows, a page at a time. No read holds the store open between pages."""

import base64
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import repeat
from typing import Any

import msgspec

from node import records
from node.api import addresses, paging
from node.api.row_checks import FieldChecker
from node.errors import Invalid, NotFound, TooLarge, command
from node.runtime import View
from node.stats.where import Where
from node.store import Reading, Schema, Span, keys
from node.values import limits
from node.values.times import format_time
from node.wire import rows as wire
from node.wire.base import Fields, Key

_DEFAULT_PAGE_ROWS = 100
_NO_METADATA: Iterable[Fields] = repeat({})


def get(view: View, request: wire.Get) -> wire.Got:
    with view.store.reading() as tx:
        schema = tx.schema(request.schema)
        row = tx.find(schema, addresses.address_of(schema, request.key), view.guard.now_us())
        if row is None:
            raise addresses.no_such_row(schema)
        if row.expired and not request.include_expired:
            raise NotFound(
                f"That row of {schema.label} has expired.",
                command("schema-retention", "explain", "--schema", schema.label, *request.key.options()),
            )
        return wire.Got(schema.key(row.hash, row.key_text), tx.fields(row))


def is_point_read(view: View, request: wire.Query) -> bool:
    """Whether the query is sure to be quick."""
    wanted = request.filter
    if wanted is None or wanted.hash_range_key is not None:
        return wanted is not None
    with view.store.reading() as tx:
        layout = tx.schema(request.schema_name).layout
    return (wanted.hash_key if layout == "Hash" else wanted.range_key if layout == "Range" else None) is not None


def query(view: View, request: wire.Query) -> wire.Page:
    if request.where:  # it may pass over any number of rows
        return view.store.long_read(lambda tx: _query(tx, request, view.guard.now_us()))
    with view.store.reading() as tx:
        return _query(tx, request, view.guard.now_us())


def _query(tx: Reading, request: wire.Query, now_us: int) -> wire.Page:
    schema, descending = tx.schema(request.schema_name), request.sort_order == "desc"
    limit = min(_DEFAULT_PAGE_ROWS if request.limit is None else request.limit, request.most_rows)
    offset = 0 if request.cursor else request.offset or 0
    if request.fields or request.where:
        FieldChecker(schema).check_names([*(request.fields or ()), *request.where])
    where = Where(request.where) if request.where else None
    spans = [_within_times(schema, span, request, now_us) for span in _spans(schema, request.filter)]
    after = addresses.cursor_address(schema, request.cursor) if request.cursor else None

    def results(group: paging.Rows) -> Sequence[Any]:
        if request.bare:
            return records.fields(group, request.fields)
        return list(map(wire.Result, records.keys(schema, group), records.fields(group, request.fields), _NO_METADATA))

    damaged: list[str] = []
    read = partial(
        tx.listing, after=after, descending=descending, include_expired=request.include_expired, damaged=damaged
    )
    page = paging.Page(schema, results, limit)
    page.fill((read(schema, span, now_us) for span in (reversed(spans) if descending else spans)), where, offset)

    total = request.cursor.total_count if request.cursor else None
    hidden = None
    if after is None and page.rows == len(spans) and all(span.address for span in spans):
        total, hidden = page.rows, 0  # each key that was named has been found
    elif request.count and total is None:  # the first page, or a cursor that is a bare key
        counts = [_count(tx, schema, span, where, now_us, damaged) for span in spans]
        left_out = 0 if request.include_expired else sum(expired for _, expired in counts)
        total, hidden = sum(stored for stored, _ in counts) - left_out, None if after else left_out
    skips_undated = any(span.dated for span in spans) and tx.has_undated_keys(schema)
    following = wire.Cursor(last.hash, last.range, total) if (last := page.cursor) else None
    return wire.Page(
        page.items,
        total,
        hidden,
        page.rows,
        limit,
        offset,
        page.has_more,
        following,
        skips_undated,
        list(dict.fromkeys(damaged)),
    )


def _count(
    tx: Reading, schema: Schema, span: Span, where: Where | None, now_us: int, damaged: list[str]
) -> tuple[int, int]:
    """The stored rows that match, and how many of them are expired."""
    if where is None:
        return tx.count(schema, span, now_us)
    stored = expired = 0
    with closing(tx.groups(schema, span, now_us, include_expired=True, damaged=damaged)) as groups:
        for group in groups:
            stored += len(chosen := where.select(group))
            expired += sum(map(group.expired.__getitem__, chosen)) if group.expired else 0
    return stored, expired


def _spans(schema: Schema, wanted: wire.Filter | None) -> list[Span]:
    """In key order."""
    given = [value for value in msgspec.structs.astuple(wanted) if value is not None] if wanted else []
    if wanted is None or not given:
        return [Span()]
    if len(given) > 1:
        raise Invalid("A query takes one filter.", "HashRangePrefix and HashRangeRange combine a hash and a range.")
    if wanted.hash_range_key or wanted.hash_range_keys is not None:
        pairs = [(given[0].hash, given[0].range)] if wanted.hash_range_key else given[0]
        if len(pairs) > limits.BATCH_ROWS:
            raise TooLarge(f"A filter names at most {limits.BATCH_ROWS} keys.", "Ask in parts.")
        return [Span.point(*address) for address in sorted({addresses.address_of(schema, Key(*p)) for p in pairs})]
    if wanted.hash_key is not None:
        addresses.check_key_parts(schema, Key(hash="any"))
        return [Span(wanted.hash_key) if schema.partitioned else Span.point("", keys.plain_position(wanted.hash_key))]

    hash = getattr(given[0], "hash", None)
    addresses.check_key_parts(schema, Key(hash, "any"))
    if not schema.partitioned:
        hash = ""
    if wanted.range_key is not None:
        return [Span.point(hash, addresses.range_position(schema, wanted.range_key))]
    if ends := wanted.range_range or wanted.hash_range_range:
        return [Span(hash, addresses.bound_position(schema, ends.start), addresses.bound_position(schema, ends.end))]
    prefix = wanted.hash_range_prefix.prefix if wanted.hash_range_prefix else given[0]
    return [Span(hash, keys.series_position(prefix), keys.prefix_end(prefix))]


def _within_times(schema: Schema, span: Span, request: wire.Query, now_us: int) -> Span:
    """By the time in the key for a series, and by the last write otherwise."""
    if request.since is None and request.until is None:
        return span
    since_us, until_us = addresses.time_range_us(request.since, request.until, now_us)
    if schema.is_series:
        return msgspec.structs.replace(span.narrowed(span.hash, (since_us, b""), (until_us, b"")), dated=True)
    return msgspec.structs.replace(span, written_since=since_us, written_until=until_us)


def span_of(schema: Schema, hash: str | None, since: wire.Time | None, until: wire.Time | None, now_us: int) -> Span:
    """The rows that `query` reads with this --hash, --since and --until."""
    since_us, until_us = addresses.time_range_us(since, until, now_us)
    if since is not None and until is not None and since_us > until_us:
        raise Invalid(
            f"--since ({format_time(since_us)}) is after --until ({format_time(until_us)}).",
            "--since is the older of the two, as in --since 30d --until 7d.",
        )
    (span,) = _spans(schema, wire.Filter(hash_key=hash))
    return _within_times(schema, span, wire.Query(schema.label, since=since, until=until), now_us)


def list_keys(view: View, request: wire.ListKeys) -> wire.Listed:
    limit = min(request.limit or _DEFAULT_PAGE_ROWS, limits.PAGE_ROWS)
    try:
        cursor = msgspec.json.decode(base64.b16decode(request.cursor), type=Key) if request.cursor else None
    except ValueError:
        raise Invalid("That cursor did not come from this node.", "Pass next_cursor back unchanged.") from None
    with view.store.reading() as tx:
        schema = tx.schema(request.schema)
        after = addresses.cursor_address(schema, cursor) if cursor else None
        page = paging.Page(schema, lambda group: list(records.keys(schema, group)), limit)
        page.fill([tx.listing(schema, Span(), view.guard.now_us(), after=after)])
    following = base64.b16encode(msgspec.json.encode(last)).decode() if (last := page.cursor) else None
    return wire.Listed(wire.KeyPage(page.items, page.has_more, following))


def export(view: View, request: wire.Export) -> wire.Exported:
    damaged: list[str] = []
    with view.store.reading() as tx:
        schema, now_us, everything = tx.schema(request.schema), view.guard.now_us(), request.include_expired
        span = span_of(schema, request.hash, request.since, request.until, now_us)
        after = addresses.cursor_address(schema, request.cursor) if request.cursor else None
        page = paging.Page(schema, partial(records.exported, schema), limits.BULK_PAGE_ROWS)
        page.fill([tx.listing(schema, span, now_us, after=after, include_expired=everything, damaged=damaged)])
        hidden = None if after or everything else tx.count(schema, span, now_us)[1]
        undated = span.dated and not after and tx.has_undated_keys(schema)
        extras = {} if after else {"chunk files": schema.has_chunks, "pins": tx.pin_count(schema)}
    return wire.Exported(
        page.items, hidden, page.cursor, [name for name, has in extras.items() if has], undated, damaged
    )
