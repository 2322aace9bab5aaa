"""Loading rows in bulk: each good row is stored, each bad one is named, and a repeat changes nothing."""

import hashlib

import msgspec

from node.api.row_checks import parse_row_ttl
from node.api.writing import Writing, check_batch_size
from node.errors import Conflict, Invalid, NodeError, quoted
from node.runtime import Node
from node.store import keys
from node.store.reads import Address, Row
from node.store.session import Session
from node.store.writes import PLAIN, Own, check_depth
from node.times import parse_time_us
from node.wire.base import Fields, Key
from node.wire.rows import Import, Imported, Rejection
from node.wire.schemas import EXPORT_FIELDS

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def import_rows(node: Node, request: Import) -> Imported:
    check_batch_size(request.rows)

    def work(session: Session) -> Imported:
        target = Writing(session, request.schema, node.guard.now_us())
        loader = _Loader(target, replace=request.replace)
        loader.load(request.rows, node.guard.reserve_write_times(len(request.rows)))
        target.rows.flush()
        return loader.report

    report = node.store.write(work, grows=True)
    node.rows_written += report.imported + report.replaced
    return report


class _Loader:
    def __init__(self, target: Writing, *, replace: bool) -> None:
        self.report = Imported()
        self._target = target
        self._replace = replace
        self._time_field = target.schema.info.time_field

    def load(self, rows: list[Fields], first_us: int) -> None:
        target, report = self._target, self.report
        check, locate, find, put = (
            target.checker.check,
            target.locator.from_fields,
            target.rows.find,
            target.rows.put,
        )
        for index, fields in enumerate(rows):
            try:
                if fields.keys().isdisjoint(EXPORT_FIELDS):
                    address, written_us, own, aged = locate(fields), first_us + index, PLAIN, False
                else:
                    fields = dict(fields)
                    address, written_us, own, aged = self._exported(fields, first_us + index)
                check(fields)
                if (old := find(address)) is None and not target.followed:
                    report.already_expired += put(address, fields, written_us, None, own)
                    report.imported += 1
                else:
                    self._reconcile(address, fields, written_us, own, aged, old)
            except NodeError as error:
                report.rejected += 1
                report.rejections.append(Rejection(index, error.message))

    def _exported(self, fields: Fields, written_us: int) -> tuple[Address, int, Own, bool]:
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
            own = Own(parse_time_us(expires_at), own.last_n)
        try:
            address = self._target.locator.with_key(fields, msgspec.convert(key or {}, Key))
        except msgspec.ValidationError:
            raise Invalid(f"_key is {quoted(key)}, not a hash and a range.", "Leave it out.") from None
        return address, written_us, own, bool(written_at)

    def _reconcile(
        self, address: Address, fields: Fields, written_us: int, own: Own, aged: bool, old: Row | None
    ) -> None:
        target, report = self._target, self.report
        check_depth(fields)
        content = self._content(fields)
        same = old is not None and self._content(old.fields(target.rows.session)) == content
        # Even beside an expired row: lengthening the policy must bring back both.
        if old and not same and self._time_field and not self._replace:
            digest = hashlib.sha256(content).hexdigest()[:16]
            address = (address[0], keys.series_position(f"{old.key_text}#{digest}"))
            old = target.rows.find(address)
            same = old is not None
        if old and same and not (aged and written_us > old.written):
            stays_expired = old.expired and target.rows.would_expire(address, fields, written_us, own)
            if stays_expired or not old.expired:
                report.unchanged += 1
                report.already_expired += stays_expired
                return
        alive = old is not None and not old.expired
        if old and alive and aged and written_us < old.written and not self._replace:
            raise Conflict("The stored row was written later than this one; --replace overwrites it.", "")
        expired = target.rows.put(address, fields, written_us, old, own)
        report.already_expired += expired
        report.replaced += alive
        report.imported += not alive
        if not expired:
            target.announce(address, fields)

    def _content(self, fields: Fields) -> bytes:
        """Without the time, whose spelling does not make a row different."""
        return _encode_sorted({name: value for name, value in fields.items() if name != self._time_field})
