"""The state machine can fail: it notices each of these faults when it is planted in the node."""

from collections import Counter

import pytest
from model import DAY, MINUTE, SECOND
from model_clocks import Clocks
from model_inputs import Draft, Moment, Write
from model_machine import NodeAgainstModel

from node.errors import NodeError
from node.retention import cadence, clock_guard
from node.stats import fold
from node.store.catalog import audit
from node.store.expiry import caps, selection
from node.store.expiry.claims import View
from node.store.expiry.rules import Pins, Rules
from node.store.rows import column_text, inbox, packing, shredding
from node.store.rows.blocks import Packed
from node.store.rows.counters import Partition
from node.upkeep.self_check import SelfCheck


def plant(monkeypatch, owner, name, faulty):
    """`faulty` is called in place of the function, with the real one as its first argument."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: faulty(real, *arguments))


def draft(hash="a", secs=0):
    return Draft(hash, Moment(secs * SECOND, "s"), "{}", "x", ..., ...)


def history(machine):
    """A fixed run that meets each of the faults below. It yields after each step."""

    def put(hash, secs, ttl=None):
        return machine.write_one(0, Write("put", draft(hash, secs), ttl, None))

    first = [(draft(secs=-secs), None) for secs in (0, 5, 1, 9, 3, 7)]
    yield machine.create_schemas(["HashSeries"], {"ttl_seconds": 60}, first, run=30, block_rows=5, packs_at_once=True)
    yield machine.set_policy(0, {"roll_up_seconds": 3600}, confirm=True)
    yield machine.collect(0, [[draft("a"), draft("new")]] * 6, filing_steps=0)
    yield machine.pin(0, draft(), 2, "row", pinned=True)
    yield machine.pin(0, draft("b"), None, "partition", pinned=True)
    yield put("a", -100, "time:90000")  # its lifetime keeps this row plain
    for early in (1, 0, 0, 0):
        yield machine.sweep_at_a_boundary(0, early)
    yield machine.wait(4 * SECOND)
    yield machine.sweep(short_slices=False)
    yield put("a", 0, "time:1")
    yield machine.set_policy(0, {"ttl_seconds": 60, "grace_seconds": 60, "keep_last": 4}, confirm=True)
    yield machine.wait(SECOND)
    yield machine.sweep(short_slices=False)
    yield machine.pause_or_resume(None)
    yield machine.wait(5 * MINUTE)
    yield machine.sweep(short_slices=False)
    yield machine.pause_or_resume(None)
    yield machine.sweep(short_slices=False)
    yield put("a", 0)
    yield machine.step_the_clock(DAY, undo=False)
    yield machine.sweep(short_slices=False)
    yield machine.step_the_clock(0, undo=True)
    yield machine.reboot(0, DAY)
    yield machine.sweep(short_slices=False)


def replay(folder):
    machine = NodeAgainstModel(folder, Counter())
    try:
        for _ in history(machine):
            machine.the_node_matches_the_model()
    finally:
        machine.teardown()
    return machine.reached


def assert_caught(folder, symptom):
    """The symptom is named, so that some other failure does not pass for this one."""
    with pytest.raises(AssertionError, match=f"^({symptom})"):
        replay(folder)


def test_the_history_passes_without_a_fault(tmp_path):
    assert {"erased: ttl", "erased: keep-last", "added to a rollup row"} <= (+replay(tmp_path)).keys()


def test_a_cutoff_one_microsecond_late_is_caught(monkeypatch, tmp_path):
    def faulty(real, walk, now_us, due):
        return real(walk, now_us + (type(walk.view) is View), due)

    plant(monkeypatch, selection.Walk, "next_due", faulty)
    assert_caught(tmp_path, "erased too soon")


def test_an_ignored_partition_pin_is_caught(monkeypatch, tmp_path):
    def faulty(real, rules, layout, policy, pins):
        real(rules, layout, policy, Pins(pins.whole))

    plant(monkeypatch, Rules, "__init__", faulty)
    assert_caught(tmp_path, "visible rows|previewed|the dry run|explain|the import's report")


def test_an_ignored_grace_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(Rules, "grace_us", lambda rules, cls: 0)
    assert_caught(tmp_path, "erased too soon")


def test_a_cap_that_counts_expired_rows_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(caps, "_EDGES", [edge for edge in caps._EDGES if edge.column != "deadline_from"])
    assert_caught(tmp_path, "erased too soon|the dry run|explain|rows overdue")


def test_a_cap_that_keeps_one_row_too_few_is_caught(monkeypatch, tmp_path):
    def faulty(real, walk, ordering, partition, due):
        cap, partition.keep_last = partition.keep_last, partition.keep_last and partition.keep_last - 1
        try:
            return real(walk, ordering, partition, due)
        finally:
            partition.keep_last = cap

    plant(monkeypatch, selection.Walk, "_fill_excess", faulty)
    assert_caught(tmp_path, "erased too soon|the dry run|explain|rows overdue")


def test_packing_that_loses_write_times_is_caught(monkeypatch, tmp_path):
    plant(monkeypatch, column_text, "differences", lambda real, numbers: real(sorted(numbers)))
    assert_caught(tmp_path, "stored rows")


def test_a_trim_that_takes_one_row_more_is_caught(monkeypatch, tmp_path):
    def faulty(real, partition, piece):
        real(partition, Packed(piece.block, range(min(piece.indexes[-1] + 2, piece.block.rows))))

    plant(monkeypatch, Partition, "cut", faulty)
    assert_caught(tmp_path, "erased too soon|stored rows|the audit|errors of the sweep")


def test_unpacking_that_leaves_the_row_in_its_block_is_caught(monkeypatch, tmp_path):
    def faulty(real, session, partition, piece):
        real(session, partition, piece)
        if len(piece) < piece.block.rows:
            partition.cuts = None

    plant(monkeypatch, packing, "unpack", faulty)
    assert_caught(tmp_path, "problems|visible rows|stored rows")


def test_removing_a_partition_whose_rows_still_wait_is_caught(monkeypatch, tmp_path):
    real = inbox.Inbox.rows
    monkeypatch.setattr(inbox.Inbox, "rows", lambda waiting, *part, top=None: 0 if top else real(waiting, *part))
    assert_caught(tmp_path, "stored rows")


def test_shredding_the_body_of_a_live_block_is_caught(monkeypatch, tmp_path):
    plant(monkeypatch, shredding, "_ranges", lambda real, ids: [(first, last + 99) for first, last in real(ids)])
    with pytest.raises(NodeError, match="damaged"):
        replay(tmp_path)


def test_a_missing_audit_row_is_caught(monkeypatch, tmp_path):
    def faulty(real, session, schema_id, whole, batches):
        if batches[0] != 2:
            real(session, schema_id, whole, batches)

    plant(monkeypatch, audit, "record_erasures", faulty)
    assert_caught(tmp_path, "the audit")


def test_a_stale_partition_head_is_caught(monkeypatch, tmp_path):
    def faulty(real, partition, row, sign):
        real(partition, row, sign)
        partition.lost_oldest = False

    plant(monkeypatch, Partition, "count", faulty)
    assert_caught(tmp_path, "problems")


def test_a_rollup_row_that_is_overwritten_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(fold, "merged", lambda _stored, new, _key_fields: new)
    assert_caught(tmp_path, "the rollup")


def test_an_ignored_pause_is_caught(monkeypatch, tmp_path):
    plant(monkeypatch, cadence, "blocked", lambda real, state, _paused, schema: real(state, False, schema))
    assert_caught(tmp_path, "erased too soon")


def sweep_by(monkeypatch, faulty):
    monkeypatch.setattr(clock_guard.ClockReading, "sweep_us", property(faulty))
    # The audit is trimmed by the same time, and might give the fault away before any row does.
    monkeypatch.setattr(SelfCheck, "_trim_audit", lambda _: False)


def test_sweeping_by_a_clock_that_jumped_is_caught(monkeypatch, tmp_path):
    sweep_by(monkeypatch, lambda clock: clock.now_us)
    # With the same mistake in the model, only the true time can show it.
    monkeypatch.setattr(Clocks, "for_sweep", Clocks.now)
    assert_caught(tmp_path, "erased too soon by the true time")


def test_believing_the_clock_straight_after_a_reboot_is_caught(monkeypatch, tmp_path):
    sweep_by(monkeypatch, lambda clock: min(clock.trusted_us, clock.wall_us) if clock.jump_us else clock.wall_us)
    assert_caught(tmp_path, "erased too soon")
