"""Cost is counted in steps of SQLite's virtual machine, which no load on the machine can change."""

from collections import Counter

import pytest
from harness import DAY, LocalNode

from node.wire import routes
from node.wire.base import Key
from node.wire.retention import SetPin

POLICIES = {
    "key age": {"ttl_seconds": DAY},
    "field age": {"ttl_seconds": DAY, "age_from": "field:time"},
    "deadline": {"expires_field": "until"},
    "listed partition": {"ttl_seconds": 1, "hash_partitions": ["due"]},
    "longer-lived neighbours": {"ttl_seconds": 30 * DAY, "hash_ttl_seconds": {"due": DAY}},
    "row cap": {"keep_last": 1, "hash_partitions": ["due"]},
    "byte cap": {"max_bytes": 10, "hash_partitions": ["due"]},
}


def steps(store, work):
    count = 0

    def step():
        nonlocal count
        count += 1
        return False

    with store.transaction() as writer, store.reading() as reader:
        for session in (writer, reader):
            session.db.set_progress_handler(step, 1)
    work()
    return count


def cost(path, clock, settings, live_rows, partitions):
    node = LocalNode(path, clock)
    try:
        node.series(ages=range(2 * DAY, 2 * DAY + 100), hashes=["due"], until=clock.now - 1)
        node.series(ages=range(5, 5 + live_rows), hashes=[f"h{n}" for n in range(partitions)], until=clock.now + DAY)
        node.series(ages=range(3 * DAY, 3 * DAY + live_rows), hashes=["pinned"], until=clock.now - 1)
        node.call(routes.PIN, SetPin("Series", True, Key("pinned")))
        node.set_retention("Series", confirm=True, **settings)
        drain = steps(node.runtime.store._writer, lambda: node.sweep("Series"))
        assert node.policy_status().rows_reaped >= 99
        return drain, *(steps(node.runtime.store._writer, work) for work in (lambda: node.sweep("Series"), node.status))
    finally:
        node.stop()


@pytest.mark.parametrize("settings", POLICIES.values(), ids=POLICIES)
@pytest.mark.parametrize(("live_rows", "partitions"), [(5000, 1), (1, 5000)])
def test_a_pass_and_status_cost_the_same_beside_many_live_rows(
    tmp_path, clock, monkeypatch, settings, live_rows, partitions
):
    monkeypatch.setattr("node.retention.throttle.Throttle.should_stop", lambda self: False)
    small = cost(tmp_path / "small", clock, settings, 1, 1)
    large = cost(tmp_path / "large", clock, settings, live_rows, partitions)
    assert large == pytest.approx(small, rel=0.1)


def beside_uncounted_rows(node, uncounted, cap, rows, partitions):
    """Half of the rows are in their grace or in the future, and most of the others are over the cap."""
    node.create_schema("Series", hash_field="host", time_field="time")
    now, away = node.clock.now, {"grace": -2 * DAY, "future": DAY, "deadline": 0}[uncounted]
    many = [
        {"host": f"h{n % partitions}", "time": now - 2 * n - is_left_out + away * is_left_out}
        | {"until": now - 1 if is_left_out else now + DAY}
        for n in range(rows)
        for is_left_out in (0, 1)
    ]
    node.import_rows("Series", many)
    rule = {"expires_field": "until"} if uncounted == "deadline" else {"ttl_seconds": DAY}
    node.set_retention("Series", confirm=True, grace_seconds=30 * DAY, **rule, **cap)


@pytest.mark.parametrize("uncounted", ["grace", "deadline", "future"])
@pytest.mark.parametrize("cap", [{"keep_last": 10}, {"max_bytes": 500}], ids=["row cap", "byte cap"])
def test_a_cap_beside_rows_that_it_leaves_out_is_linear_and_then_idles_for_nothing(
    node, spare_node, one_batch_a_turn, uncounted, cap
):
    def costs(node, rows):
        beside_uncounted_rows(node, uncounted, cap, rows, partitions=1)
        drain = steps(node.runtime.store._writer, node.sweep)
        assert rows + 10 <= node.stored() < rows + 20
        node.tick()

        def idle():
            node.clock.advance(61)
            node.one_round()
            node.status()

        return drain, steps(node.runtime.store._writer, idle)

    (small_drain, small_idle), (large_drain, large_idle) = costs(node, 1000), costs(spare_node, 4000)
    assert large_drain < 5 * small_drain
    assert large_idle < 1.2 * small_idle


def test_a_byte_cap_is_linear_in_the_partitions_that_have_rows_in_their_grace(node, spare_node, monkeypatch):
    # This stands for a schema with more partitions than one plan may look at.
    monkeypatch.setattr("node.store.expiry.byte_cap._MOST_WORK", 512)

    def cost(node, partitions):
        beside_uncounted_rows(node, "grace", {"max_bytes": 500}, partitions, partitions)
        drain = steps(node.runtime.store._writer, node.sweep)
        assert node.stored() < partitions + 20
        return drain

    assert cost(spare_node, 200) < 6 * cost(node, 50)


@pytest.mark.parametrize("form", ["packed", "plain"])
def test_a_read_seeks_past_expired_rows(node, spare_node, form):
    def cost(node, expired_rows):
        node.series(ages=range(2 * DAY, 2 * DAY + expired_rows), text="x" * 5000 if form == "plain" else "")
        node.series(ages=[3, 2, 1])
        node.set_retention("Series", "1d", confirm=True, grace_seconds=30 * DAY)
        node.tick()

        def read():
            assert node.ages(include_expired=False) == node.ages(hash="a", include_expired=False) == [3, 2, 1]
            assert len(list(node.query("Series", "a", descending=True))) == 3

        return steps(node.runtime.store._writer, read)

    assert cost(spare_node, 64 * 32) < 1.2 * cost(node, 64 * 2)


@pytest.mark.parametrize("layout", ["series", "keyed"])
def test_no_slice_of_a_delete_grows_with_the_rows_that_it_passes_over(node, spare_node, monkeypatch, layout):
    monkeypatch.setattr("node.retention.throttle.Throttle.should_stop", lambda self: True)

    def longest_slice(node, rows):
        node.create_schema("S", hash_field="id", time_field="time" if layout == "series" else None)
        node.import_rows("S", [{"id": n, "time": node.clock.now} for n in range(rows)])
        transactions = Counter()
        with node.runtime.store._writer.transaction() as writer:
            writer.db.set_progress_handler(lambda: bool(transactions.update([writer.begun])), 1)
        assert node.delete_rows("S", until="1h", confirm=True).rows_erased == 0
        return max(transactions.values())

    assert longest_slice(spare_node, 10_000) < 1.5 * longest_slice(node, 2500)
