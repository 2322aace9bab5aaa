"""Reading the audit."""

from node.runtime import View
from node.store.catalog import audit
from node.store.catalog import schemas as catalog
from node.store.engine.session import Session
from node.values import limits
from node.wire.rows import ChangeLog, Ledger, LedgerReply, ReadAudit


def _page_arguments(session: Session, request: ReadAudit) -> tuple[str | None, int | None, int]:
    label = request.schema
    if label is not None and (catalog.find(session, label) or not audit.mentions(session, label)):
        label = catalog.resolve(session, label).label
    return label, request.before, min(request.limit or limits.AUDIT_PAGE_ENTRIES, limits.AUDIT_PAGE_ENTRIES)


def ledger(view: View, request: ReadAudit) -> LedgerReply:
    with view.store.reading() as session:
        entries, following = audit.erasures(session, *_page_arguments(session, request))
    return LedgerReply(Ledger(len(entries), entries, following))


def changes(view: View, request: ReadAudit) -> ChangeLog:
    with view.store.reading() as session:
        entries, following = audit.changes(session, *_page_arguments(session, request))
    return ChangeLog(len(entries), entries, following)
