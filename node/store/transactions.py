"""Read and write transactions. Their methods are the functions named here, which take the connection first."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from node.store import integrity
from node.store.catalog import archives, audit, chunk_index, pins, saved_counters, schemas
from node.store.engine.session import Session
from node.store.expiry import preview, rehearsal, reindex, selection, summary
from node.store.rows import erase, erasings, filing, listing, packing, reads, shapes, shredding, writes
from node.store.rows import groups as row_groups

P = ParamSpec("P")
T = TypeVar("T")


def _method(function: Callable[Concatenate[Session, P], T]) -> Callable[Concatenate["Reading", P], T]:
    def method(transaction: "Reading", /, *args: Any, **kwargs: Any) -> T:
        # Rows and counters are buffered, and a call must see all that its transaction has written.
        transaction._session.flush()
        return function(transaction._session, *args, **kwargs)

    return method


class Reading:
    """One consistent view of the store."""

    def __init__(self, session: Session) -> None:
        self._session = session

    # Schemas
    schema = _method(schemas.resolve)
    find_schema = _method(schemas.find)
    schema_by_id = _method(schemas.get)
    reload = _method(schemas.reload)
    schemas_with_retention = _method(schemas.with_retention)
    expiring_schemas = _method(schemas.expiring)
    schemas_with_unfinished_work = _method(schemas.with_unfinished_work)
    all_schemas = _method(schemas.everything)
    declared_as = _method(schemas.declared_as)
    label_taken = _method(schemas.label_taken)
    known_fields = _method(shapes.known_fields)

    # Rows
    find = _method(reads.find)
    scan = _method(reads.scan)
    groups = _method(row_groups.groups)
    groups_of = _method(row_groups.groups_of)
    partitions = _method(reads.partitions)
    listing = _method(listing.listing)
    count = _method(reads.count)
    fields = _method(reads.fields)
    stored_rows = _method(summary.stored_rows)
    rows_by_schema = _method(summary.rows_by_schema)
    bytes_by_schema = _method(summary.bytes_by_schema)
    rows_to_pack = _method(packing.waiting)
    inbox_is_due = _method(filing.is_due)
    inbox_has_rows_of = _method(filing.has_rows_of)
    inbox_has_expired_rows = _method(filing.has_expired_rows)
    schema_to_shred = _method(shredding.next_schema)
    has_bodies_to_shred = _method(shredding.has_any)
    has_enough_to_shred = _method(shredding.has_enough)
    erasings_under_way = _method(erasings.under_way)
    users_rows = _method(summary.users_rows)
    has_partition = _method(summary.has_partition)
    last_times = _method(summary.last_times)

    # Expiry
    backlog = _method(rehearsal.backlog)
    oldest_overdue = _method(summary.oldest_overdue)
    undated_rows = _method(summary.undated_rows)
    has_undated_keys = _method(summary.has_undated_keys)
    rows_ahead = _method(summary.rows_ahead)
    impact = _method(preview.impact)
    overdue = _method(preview.overdue)
    is_over_cap = _method(rehearsal.is_over_cap)
    rehearse = _method(rehearsal.rehearse)
    undated_keys = _method(preview.undated_keys)

    # Pins
    find_pin = _method(pins.find)
    pins_covering = _method(pins.covering)
    first_pins = _method(pins.first)
    pin_count = _method(pins.count)

    # The audit
    erasures = _method(audit.erasures)
    changes = _method(audit.changes)
    erased_totals = _method(audit.totals)
    audit_has_surplus = _method(audit.has_surplus)

    # Chunk files
    chunk_file = _method(chunk_index.find)
    attached_chunks = _method(chunk_index.attached)
    orphaned_chunks = _method(chunk_index.orphaned)
    chunk_bytes = _method(chunk_index.total_bytes)

    # Archives
    archives_holding = _method(archives.holding)
    receipts = _method(archives.receipts)

    # The store as a whole
    setting = _method(Session.setting)
    sweep_counters = _method(saved_counters.load)
    page_bytes = _method(Session.page_bytes)
    problems = _method(integrity.problems)
    damaged_blocks = _method(integrity.damaged_blocks)
    file_problems = _method(integrity.file_problems)


class Writing(Reading):
    """All or nothing. It keeps the counters, the audit of erasures and the followers' events by itself."""

    # Schemas
    create_schema = _method(schemas.create)
    update_schema = _method(schemas.update)
    remove_schema = _method(schemas.remove)
    add_identity = _method(schemas.add_identity)
    propose = _method(schemas.propose)
    save_policy = _method(schemas.save_policy)

    # Rows
    rows = _method(writes.RowWriter)
    next_due = _method(selection.next_due)
    oldest_rows = _method(selection.oldest)
    erase = _method(erase.erase)
    shredding_step = _method(shredding.step)
    start_erasing = _method(erasings.start)
    erase_step = _method(erasings.step)
    cancel_erasings = _method(erasings.cancel_all)
    begin_reindex = _method(reindex.begin)
    reindex_step = _method(reindex.step)
    pack_step = _method(packing.step)
    filing_step = _method(filing.step)

    # Pins
    add_pin = _method(pins.add)
    remove_pin = _method(pins.remove)

    # The audit
    record_change = _method(audit.record_change)
    forget_key_in_audit = _method(audit.forget_key)
    trim_audit = _method(audit.trim)
    pull_back_audit = _method(audit.pull_back)

    # Chunk files
    add_orphaned_chunks = _method(chunk_index.add_orphaned)
    condemn_chunks = _method(chunk_index.condemn)
    remove_chunks = _method(chunk_index.remove)

    # Archives
    widen_archive = _method(archives.widen)
    add_receipt = _method(archives.add_receipt)
    shorten_receipts = _method(archives.shorten_receipts)

    # The store as a whole
    save_setting = _method(Session.save_setting)
    save_sweep_counters = _method(saved_counters.save)
