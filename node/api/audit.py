"""Reading the audit."""

from node.api import addresses
from node.runtime import View
from node.store import AuditPage, Reading
from node.values import limits
from node.values.times import format_time
from node.wire.rows import ChangeEntry, ChangeLog, Erasure, Ledger, LedgerReply, ReadAudit


def _wanted(view: View, tx: Reading, request: ReadAudit) -> AuditPage:
    label = request.schema
    # A dropped schema is still in the audit.
    if label is not None and (tx.find_schema(label) or not tx.changes(AuditPage(label, limit=1))[0]):
        label = tx.schema(label).label
    limit = min(request.limit or limits.AUDIT_PAGE_ENTRIES, limits.AUDIT_PAGE_ENTRIES)
    times_us = addresses.time_range_us(request.since, request.until, view.guard.now_us())
    return AuditPage(label, limit, request.before, *times_us)


def ledger(view: View, request: ReadAudit) -> LedgerReply:
    entries, following = view.store.long_read(lambda tx: tx.erasures(_wanted(view, tx, request)))
    return LedgerReply(Ledger(len(entries), [Erasure(format_time(e.at_us), *e[1:]) for e in entries], following))


def changes(view: View, request: ReadAudit) -> ChangeLog:
    entries, following = view.store.long_read(lambda tx: tx.changes(_wanted(view, tx, request)))
    return ChangeLog(len(entries), [ChangeEntry(format_time(e.at_us), *e[1:]) for e in entries], following)
