"""Loading rows in bulk: each good row is stored, each bad one is named, and a repeat changes nothing."""

import msgspec

from node.api.inputs import Part, Resume
from node.api.loading import Added, Loader
from node.api.row_checks import parse_row_ttl
from node.api.writing import check_batch_size
from node.errors import Invalid, NodeError, quoted
from node.runtime import Node
from node.store import PLAIN, RowOptions, Writing
from node.values import limits
from node.values.times import parse_time_us
from node.wire.base import Fields, Key
from node.wire.rows import Import, Imported, Rejection
from node.wire.schemas import EXPORT_FIELDS


def import_rows(node: Node, request: Import) -> Imported:
    if request.columns:
        if request.rows or len(set(map(len, request.columns.values()))) > 1:
            raise Invalid("An import has rows, or columns that are all of one length.", "Send one or the other.")
        request.rows = [
            dict(zip(request.columns, row, strict=True)) for row in zip(*request.columns.values(), strict=True)
        ]
    check_batch_size(request.rows, limits.IMPORT_ROWS)
    before = Resume.parse(request.resume)

    def work(tx: Writing) -> Imported:
        clock, first_us = node.guard.read(), node.guard.reserve_write_times(len(request.rows))
        part, report = Part(before, first_us, len(request.rows)), Imported()
        loader = Loader(node, tx, request.schema, clock, part)
        loader.require_date()
        for index, fields in enumerate(request.rows):
            try:
                added = _add(loader, fields, first_us + index, request.replace)
            except NodeError as error:
                report.rejected += 1
                report.rejections.append(Rejection(index, error.message))
                continue
            report.unchanged += added.unchanged
            report.imported += not (added.unchanged or added.existed)
            report.replaced += added.existed and not added.unchanged
            report.already_expired += added.expired
        report.erased = loader.finish()
        report.resume = part.resume().token()
        return report

    report = node.store.write(work, grows=True)
    node.rows_written += report.imported + report.replaced
    return report


def _add(loader: Loader, fields: Fields, written_us: int, replace: bool) -> Added:
    if fields.keys().isdisjoint(EXPORT_FIELDS):
        address = loader.locator.from_fields(fields)
        loader.checker.check(fields)
        return loader.add(address, fields, written_us, PLAIN, replace=replace)
    fields = dict(fields)
    given_key, written_at, expires_at, ttl = (fields.pop(name, None) for name in EXPORT_FIELDS)
    if written_at:
        written_us = parse_time_us(written_at)
    own = PLAIN
    if ttl:
        if (parsed := parse_row_ttl(str(ttl))).ephemeral:
            raise Invalid("An ephemeral row cannot be imported.", "Send it with `lastdb put`.")
        own = parsed.own(written_us)
    if expires_at:
        own = RowOptions(parse_time_us(expires_at), own.last_n)
    try:
        key = msgspec.convert(given_key or {}, Key)
    except msgspec.ValidationError:
        raise Invalid(f"_key is {quoted(given_key)}, not a hash and a range.", "Leave it out.") from None
    address = loader.locator.with_key(fields, key)
    loader.checker.check(fields)
    if not (key.range or written_at):
        return loader.add(address, fields, written_us, own, replace=replace)
    return loader.add_exported(
        address, fields, written_us, own, keyed=bool(key.range), aged=bool(written_at), replace=replace
    )
