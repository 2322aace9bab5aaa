"""Reading rows, a page at a time. No read holds the store open between pages."""

import base64
from contextlib import closing
from itertools import islice

import msgspec

from node.api import addresses
from node.api.row_checks import FieldChecker
from node.errors import Invalid, NotFound, TooLarge, command
from node.runtime import View
from node.store import (
    Address,
    Reading,
    Row,
    Schema,
    Span,
    keys,
)
from node.values import limits
from node.values.times import format_time
from node.wire import rows as wire
from node.wire.base import Fields, Key

_DEFAULT_PAGE_ROWS = 100
_PAGE_BYTES = 16 * 1024 * 1024
_EXPORT_ROWS = 4000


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
    limit = min(_DEFAULT_PAGE_ROWS if request.limit is None else request.limit, limits.PAGE_ROWS)
    offset = 0 if request.cursor else request.offset or 0
    with view.store.reading() as tx:
        schema, now_us = tx.schema(request.schema_name), view.guard.now_us()
        if request.fields:
            FieldChecker(schema).check_names(request.fields)
        spans = [_within_times(schema, span, request, now_us) for span in _spans(schema, request.filter)]
        after = addresses.cursor_address(schema, request.cursor) if request.cursor else None
        rows, has_more = _page(
            tx,
            schema,
            spans,
            now_us,
            after,
            limit,
            offset,
            request.sort_order == "desc",
            request.include_expired,
        )
        results = [wire.Result(schema.key(row.hash, row.key_text), tx.fields(row)) for row in rows]
        total = request.cursor.total_count if request.cursor else None
        hidden = None
        if after is None and len(rows) == len(spans) and all(span.address for span in spans):
            total, hidden = len(rows), 0  # each key that was named has been found
        elif request.count and total is None:  # the first page, or a cursor that is a bare key
            counts = [tx.count(schema, span, now_us) for span in spans]
            left_out = 0 if request.include_expired else sum(expired for _, expired in counts)
            total, hidden = sum(stored for stored, _ in counts) - left_out, None if after else left_out
        skips_undated = any(span.dated for span in spans) and tx.has_undated_keys(schema)
    if names := request.fields:
        for result in results:
            result.fields = {name: result.fields[name] for name in names if name in result.fields}
    following = wire.Cursor(results[-1].key.hash, results[-1].key.range, total) if has_more and results else None
    return wire.Page(results, total, hidden, len(results), limit, offset, has_more, following, skips_undated)


def _page(
    tx: Reading,
    schema: Schema,
    spans: list[Span],
    now_us: int,
    after: Address | None,
    limit: int,
    offset: int = 0,
    descending: bool = False,
    include_expired: bool = False,
) -> tuple[list[Row], bool]:
    rows: list[Row] = []
    size = 0
    for span in reversed(spans) if descending else spans:
        scan = tx.scan(schema, span, now_us, after=after, descending=descending, include_expired=include_expired)
        with closing(scan):
            if offset:
                offset -= sum(1 for _ in islice(scan, offset))
            for row in scan:
                if len(rows) == limit or size > _PAGE_BYTES:
                    return rows, True
                rows.append(row)
                size += len(row.body)
    return rows, False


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
        rows, has_more = _page(tx, schema, [Span()], view.guard.now_us(), after, limit)
    found = [schema.key(row.hash, row.key_text) for row in rows]
    following = base64.b16encode(msgspec.json.encode(found[-1])).decode() if has_more else None
    return wire.Listed(wire.KeyPage(found, has_more, following))


def export(view: View, request: wire.Export) -> wire.Exported:
    with view.store.reading() as tx:
        schema, now_us = tx.schema(request.schema), view.guard.now_us()
        after = addresses.cursor_address(schema, request.cursor) if request.cursor else None
        rows, has_more = _page(
            tx, schema, [Span()], now_us, after, _EXPORT_ROWS, include_expired=request.include_expired
        )
        hidden = None if after or request.include_expired else tx.count(schema, Span(), now_us)[1]
        exported = [_exported(tx, schema, row) for row in rows]
        extras = {} if after else {"chunk files": schema.has_chunks, "pins": tx.pin_count(schema)}
    following = exported[-1]["_key"] if has_more else None
    return wire.Exported(exported, hidden, following, [name for name, has in extras.items() if has])


def _exported(tx: Reading, schema: Schema, row: Row) -> Fields:
    fields = tx.fields(row)
    fields["_key"] = schema.key(row.hash, row.key_text)
    fields["_written_at"] = format_time(row.written)
    # Only the row's own deadline: one that a policy implies would outlive a change to that policy.
    fields["_expires_at"] = row.expires and format_time(row.expires)
    if row.last_n:
        fields["_ttl"] = f"last:{row.last_n}"
    return fields
