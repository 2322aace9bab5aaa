"""Reading the audit."""

from node.runtime import View
from node.store import (
    Reading,
)
from node.values import limits
from node.values.times import format_time
from node.wire.rows import ChangeEntry, ChangeLog, Erasure, Ledger, LedgerReply, ReadAudit


def _page_arguments(tx: Reading, request: ReadAudit) -> tuple[str | None, int | None, int]:
    label = request.schema
    # A dropped schema is still in the audit.
    if label is not None and (tx.find_schema(label) or not tx.changes(label, None, 1)[0]):
        label = tx.schema(label).label
    return label, request.before, min(request.limit or limits.AUDIT_PAGE_ENTRIES, limits.AUDIT_PAGE_ENTRIES)


def ledger(view: View, request: ReadAudit) -> LedgerReply:
    with view.store.reading() as tx:
        entries, following = tx.erasures(*_page_arguments(tx, request))
    return LedgerReply(Ledger(len(entries), [Erasure(format_time(e.at_us), *e[1:]) for e in entries], following))


def changes(view: View, request: ReadAudit) -> ChangeLog:
    with view.store.reading() as tx:
        entries, following = tx.changes(*_page_arguments(tx, request))
    return ChangeLog(len(entries), [ChangeEntry(format_time(e.at_us), *e[1:]) for e in entries], following)
