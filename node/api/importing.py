"""Loading rows in bulk: each good row is stored, each bad one is named, and a repeat changes nothing."""

import hashlib
import re

import msgspec

from node.api.row_checks import parse_row_ttl
from node.api.writing import Target, check_batch_size
from node.errors import Conflict, Invalid, NodeError, quoted
from node.runtime import Node
from node.store import (
    PLAIN,
    Address,
    Row,
    RowOptions,
    Span,
    Writing,
    check_depth,
    keys,
)
from node.values import limits
from node.values.times import parse_time_us
from node.wire.base import Fields, Key
from node.wire.rows import Import, Imported, Rejection
from node.wire.schemas import EXPORT_FIELDS

_DIGEST = re.compile("[0-9a-f]{16}")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def import_rows(node: Node, request: Import) -> Imported:
    if request.columns:
        request.rows = [
            dict(zip(request.columns, row, strict=True)) for row in zip(*request.columns.values(), strict=True)
        ]
    check_batch_size(request.rows, limits.IMPORT_ROWS)

    def work(tx: Writing) -> Imported:
        target = Target(tx, request.schema, node.guard.now_us())
        loader = _Loader(target, replace=request.replace)
        loader.load(request.rows, node.guard.reserve_write_times(len(request.rows)))
        return loader.report

    report = node.store.write(work, grows=True)
    node.rows_written += report.imported + report.replaced
    return report


class _Loader:
    def __init__(self, target: Target, *, replace: bool) -> None:
        self.report = Imported()
        self._target = target
        self._replace = replace
        self._time_field = target.schema.info.time_field

    def load(self, rows: list[Fields], first_us: int) -> None:
        target, report = self._target, self.report
        check, locate = target.checker.check, target.locator.from_fields
        find, put = target.rows.find, target.rows.put
        for index, fields in enumerate(rows):
            try:
                if fields.keys().isdisjoint(EXPORT_FIELDS):
                    address, written_us, own, aged = locate(fields), first_us + index, PLAIN, False
                else:
                    fields = dict(fields)
                    address, written_us, own, aged = self._exported(fields, first_us + index)
                check(fields)
                if (old := find(address)) is None:
                    report.already_expired += put(address, fields, written_us, None, own)
                    report.imported += 1
                else:
                    self._reconcile(address, fields, written_us, own, aged, old)
                    if old and self._replace and self._time_field and not aged:
                        self._erase_twins(old)
            except NodeError as error:
                report.rejected += 1
                report.rejections.append(Rejection(index, error.message))

    def _exported(self, fields: Fields, written_us: int) -> tuple[Address, int, RowOptions, bool]:
        """Takes out what export added. The flag says whether the row brought its own write time."""
        key, written_at, expires_at, ttl = (fields.pop(name, None) for name in EXPORT_FIELDS)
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
            address = self._target.locator.with_key(fields, msgspec.convert(key or {}, Key))
        except msgspec.ValidationError:
            raise Invalid(f"_key is {quoted(key)}, not a hash and a range.", "Leave it out.") from None
        return address, written_us, own, bool(written_at)

    def _reconcile(
        self, address: Address, fields: Fields, written_us: int, own: RowOptions, aged: bool, old: Row | None
    ) -> None:
        target, report = self._target, self.report
        check_depth(fields)
        address, old = self._beside_a_different_row(address, fields, old)
        same = old is not None and self._is_same(old, fields, own) and not (aged and written_us > old.written)
        revives = old is not None and old.expired and not target.rows.would_expire(address, fields, written_us, own)
        if old and same and not (revives or self._would_renew(old, aged)):
            report.unchanged += 1
            report.already_expired += old.expired
            return
        alive = old is not None and not old.expired
        if old and alive and aged and written_us < old.written and not self._replace:
            raise Conflict("The stored row was written later than this one; --replace overwrites it.", "")
        expired = target.rows.put(address, fields, written_us, old, own)
        report.already_expired += expired
        report.imported += not alive
        report.unchanged += alive and same
        report.replaced += alive and not same

    def _beside_a_different_row(self, address: Address, fields: Fields, old: Row | None) -> tuple[Address, Row | None]:
        """In a time series both are kept. Even beside an expired row: a longer lifetime must bring back both."""
        if old is None or not self._time_field or self._replace or self._has_content(old, fields):
            return address, old
        digest = hashlib.sha256(self._content(fields)).hexdigest()[:16]
        address = (address[0], keys.series_position(f"{old.key_text}#{digest}"))
        return address, self._target.rows.find(address)

    def _erase_twins(self, replaced: Row) -> None:
        """The rows that earlier imports kept beside this one: replacing a time leaves one row for it."""
        writer, prefix = self._target.rows, f"{replaced.key_text}#"
        for twin in writer.rows_in(Span(replaced.hash, keys.series_position(prefix), keys.prefix_end(prefix))):
            if _DIGEST.fullmatch(twin.key_text, len(prefix)) and not (twin.chunk or twin.pinned_in(writer.schema)):
                writer.delete(twin, "replace")

    def _is_same(self, old: Row, fields: Fields, own: RowOptions) -> bool:
        return (old.expires, old.last_n) == (own.expires_us, own.last_n) and self._has_content(old, fields)

    def _would_renew(self, old: Row, aged: bool) -> bool:
        """Where age counts from the last write, a row that is imported again is still wanted."""
        schema = self._target.schema
        return schema.rules.policy.age_from == "written" and not (
            aged or old.expired or old.chunk or old.pinned_in(schema)
        )

    def _has_content(self, old: Row, fields: Fields) -> bool:
        return self._content(self._target.rows.fields(old)) == self._content(fields)

    def _content(self, fields: Fields) -> bytes:
        """Without the time, whose spelling does not make a row different."""
        return _encode_sorted({name: value for name, value in fields.items() if name != self._time_field})
