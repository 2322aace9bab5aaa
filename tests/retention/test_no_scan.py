"""Cost is counted in steps of SQLite's virtual machine, which no load on the machine can change."""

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
