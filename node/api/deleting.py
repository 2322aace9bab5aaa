"""Erasing a row, a partition or a span of time because someone asked for it, with a record of who did."""

from contextlib import closing

from node.api import addresses, emptying, queries
from node.api.schemas import users_schema
from node.errors import Conflict, Invalid, command, quoted
from node.retention import confirmation
from node.runtime import Node
from node.stats import chain
from node.store import Erasing, Reading, Schema, Span, keys
from node.system import environment
from node.values.times import format_time
from node.values.units import HOUR_US, counted
from node.wire.base import Key
from node.wire.deleting import Delete, Deleted, Remnant
from node.wire.status import LastBackup


def delete(node: Node, request: Delete) -> Deleted:
    with node.store.reading() as tx:
        schema, now_us = users_schema(tx, request.schema), node.guard.now_us()
        times = _times(schema, request, now_us)
        span = _span(schema, request, now_us, by_time=bool(times))
        _require_no_pin(tx, schema, span, now_us)
        skips_undated = span.dated and tx.has_undated_keys(schema)
    key = addresses.key_of(schema, span.address) if span.address and not times else None
    bounds, confirmed = _bounds(request, times), bool(key) or request.confirm_expire_existing

    def count(tx: Reading) -> int:
        return tx.count(tx.reload(schema), span, now_us)[0]

    def require_confirmation(tx: Reading, rows: int) -> None:
        if rows and not confirmed:
            effect = f"erase {counted(rows, 'row')} of {schema.label}{_in_words(request, bounds)}"
            raise confirmation.needed(effect, rows_taken=rows, remnants=_remnants(tx, schema, span), **bounds)

    def check_at_start(tx: Reading, current: Schema) -> None:
        _require_no_pin(tx, current, span, now_us)
        # A request that finds nothing needs no confirmation, but a row may have come since it was counted.
        require_confirmation(tx, 0 if confirmed else count(tx))

    rows, rows_left = node.store.long_read(count), 0
    if not request.dry_run:
        with node.store.reading() as tx:
            require_confirmation(tx, rows)
        details = {"user": request.user or environment.user(), "note": request.note, **bounds}
        forgotten = None if times else (key.hash, key.range) if key else (request.hash, None)
        rows = emptying.erase(node, schema, Erasing("delete", span, details, forgotten), rows, check_at_start)
        rows_left = node.store.long_read(count)
    with node.store.reading() as tx:
        remnants = _remnants(tx, schema, span)
        if not (request.dry_run or rows_left):
            remnants += _damaged_blocks(tx, tx.reload(schema), span, now_us)
    return Deleted(
        schema=schema.label,
        rows_erased=rows,
        rows_left=rows_left,
        existed=rows > 0,
        dry_run=request.dry_run,
        key=key,
        remnants=remnants,
        skips_undated=skips_undated,
    )


def _times(schema: Schema, request: Delete, now_us: int) -> tuple[int, int] | None:
    if request.since is None and request.until is None:
        return None
    times = addresses.time_range_us(request.since, request.until, now_us)
    # A chunk is erased whole, and has samples of one clock hour.
    if schema.has_chunks and (inside := [at for at in times if at % HOUR_US and at != keys.DATED_END_US]):
        raise Invalid(
            f"{schema.label} holds chunks, which are erased by the hour, and {format_time(inside[0])} is inside one.",
            f"Give whole hours of UTC, such as {format_time(inside[0] - inside[0] % HOUR_US)}.",
        )
    return times


def _span(schema: Schema, request: Delete, now_us: int, *, by_time: bool) -> Span:
    # An unset variable in a script must not widen what is erased.
    if "" in (request.hash, request.range):
        raise Invalid("An empty --hash or --range names nothing.", "Give it a value.", code="bad_key")
    if request.range is not None and by_time:
        raise Invalid("--range names one row, and --since and --until a span of time.", "Give one or the other.")
    if schema.is_series and not by_time and request.hash is None and request.range is None:
        raise Invalid(
            "Nothing says which rows to erase.",
            f"Add a key, --since or --until. For every row: {command('schema', 'truncate', schema.label)}",
            code="bad_key",
        )
    if by_time or (schema.partitioned and request.range is None):
        return queries.span_of(schema, request.hash, request.since, request.until, now_us)
    return Span.point(*addresses.address_of(schema, Key(request.hash, request.range)))


def _bounds(request: Delete, times: tuple[int, int] | None) -> dict[str, str]:
    given = zip(("since", "until"), times or (), strict=False)
    return {name: format_time(at_us) for name, at_us in given if getattr(request, name) is not None}


def _in_words(request: Delete, bounds: dict[str, str]) -> str:
    where = f" with the hash {quoted(request.hash)}" if request.hash else ""
    return where + "".join(f" {name} {time}" for name, time in bounds.items())


def _require_no_pin(tx: Reading, schema: Schema, span: Span, now_us: int) -> None:
    for pin in tx.first_pins(schema, -1):
        if _is_pinned(tx, schema, span, pin.key, now_us):
            raise Conflict(
                f"A pin covers some of those rows of {schema.label}. Nothing was erased.",
                command("schema-retention", "unpin", "--schema", schema.label, *pin.key.options()),
                code="pinned",
            )


def _is_pinned(tx: Reading, schema: Schema, span: Span, pin: Key, now_us: int) -> bool:
    if pin == Key():
        overlap = span
    elif schema.partitioned and span.hash not in (None, pin.hash):
        return False
    elif schema.partitioned and pin.range is None:
        overlap = span.narrowed(pin.hash)
    else:
        hash, position = addresses.address_of(schema, pin)
        overlap = span.narrowed(hash, position, keys.after(position))
    with closing(tx.scan(schema, overlap, now_us, include_expired=True)) as rows:
        return next(rows, None) is not None


def _remnants(tx: Reading, schema: Schema, span: Span) -> list[Remnant]:
    schema = tx.reload(schema)
    found = [Remnant("rollup", label) for label in chain.still_holding(tx, schema, span)]
    archives = tx.archives_holding(schema, span)
    if schema.policy and schema.policy.archive:  # a file with some of the rows may be on its way there
        archives.append(schema.policy.archive)
    for rollup in chain.rollups(tx, schema):  # a summary is dated before the rows in it
        archives += tx.archives_holding(rollup, Span(span.hash, high=span.high))
    found += [Remnant("archive", address) for address in dict.fromkeys(archives)]
    if last := tx.setting("last_backup", LastBackup):
        found.append(Remnant("backup", last.destination))
    if (policy := schema.policy) and span.hash in (*policy.hash_ttl_seconds, *(policy.hash_partitions or ())):
        found.append(Remnant("policy", schema.label))
    if schema.erasing:
        found.append(Remnant("unfinished", schema.label))
    return found


def _damaged_blocks(tx: Reading, schema: Schema, span: Span, now_us: int) -> list[Remnant]:
    """A damaged block cannot be cut, so it stays unless the span covers all of it."""
    damaged: list[str] = []
    if schema.is_series:
        with closing(tx.scan(schema, span, now_us, include_expired=True, damaged=damaged)) as rows:
            next(rows, None)
    return [Remnant("damage", message) for message in damaged]
