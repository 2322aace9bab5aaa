"""Writes that depend on what the row holds, and what LastDB's SDKs need of a page."""

from datetime import timedelta

import pytest
from harness import DAY

from node.errors import Conflict, Invalid, NotFound
from node.store import Reading
from node.wire import routes
from node.wire.base import Key
from node.wire.rows import Mutation, MutationBatch, Query

A = {"id": "a"}


@pytest.fixture
def db(node):
    node.create_schema("S", hash_field="id")
    return node


def test_an_update_neither_creates_a_row_nor_brings_one_back(db, clock):
    assert not db.update("S", A)
    db.put("S", A | {"user": "u"}, ttl="1m")
    clock.advance(59)
    assert db.update("S", A | {"seen": 1})
    assert db.get("S", "a") == A | {"user": "u", "seen": 1}
    clock.advance(2)
    assert (db.update("S", A | {"seen": 2}, ttl="1h"), db.get("S", "a")) == (False, None)
    with pytest.raises(NotFound):
        db.update("Nope", A)


def test_an_update_with_a_lifetime_renews_the_row(db, clock):
    db.put("S", A, ttl="1m")
    for _ in range(3):
        clock.advance(59)
        assert db.update("S", A, ttl="1m")


def test_a_counters_lifetime_starts_when_it_is_created(db, clock):
    counts = []
    for _ in range(5):
        counts.append(db.increment("S", A, "n", ttl=timedelta(minutes=1)))
        clock.advance(25)
    assert counts == [1, 2, 3, 1, 2]


def test_an_increment_keeps_other_fields_and_takes_any_number(db):
    db.put("S", {"id": 7, "n": None, "kept": True})
    assert [db.increment("S", {"id": 7, "last": by}, "n", by) for by in (5, -7, 0, 0.5)] == [5, -2, -2, -1.5]
    assert db.get("S", 7) == {"id": 7, "n": -1.5, "kept": True, "last": 0.5}


@pytest.mark.parametrize(
    ("stored", "mutation"),
    [
        ("1", {}),
        (True, {}),
        (2**63 - 1, {}),
        (0.5, {"increment": {"n": 10**400}}),
        (1, {"increment": {"n": True}}),
        (1, {"increment": {"id": 1}}),
        (1, {"fields_and_values": A | {"n": 5}}),
        (1, {"mutation_type": "put"}),
        (1, {"mutation_type": "delete"}),
        (1, {"ttl": "ephemeral"}),
        (1, {"ttl": "60"}),
    ],
)
def test_a_doubtful_increment_changes_nothing(db, stored, mutation):
    db.put("S", A | {"n": stored})
    request = {"schema": "S", "mutation_type": "update", "fields_and_values": A, "increment": {"n": 1}} | mutation
    with pytest.raises(Invalid):
        db.call(routes.MUTATE, Mutation(**request))
    assert db.get("S", "a") == A | {"n": stored}


def test_increments_in_a_batch_see_each_other(db):
    hit = Mutation("S", "update", key_value=Key("a"), increment={"n": 2})
    batch = MutationBatch([hit, Mutation("S", "put", {"id": "b"}), hit])
    assert db.call(routes.MUTATE_BATCH, batch).values == [{"n": 2}, {}, {"n": 4}]


def test_a_failed_swap_gives_the_actual_value(db, clock):
    def actual(expected):
        with pytest.raises(Conflict) as miss:
            db.compare_and_swap("S", A | {"owner": "late"}, "owner", expected)
        return miss.value.details["actual"]

    db.compare_and_swap("S", A | {"owner": ["x" * 200]}, "owner", None, ttl="1m")
    assert actual(None) == actual("other") == ["x" * 200]
    db.compare_and_swap("S", A | {"owner": 1}, "owner", ["x" * 200])
    assert actual(True) == 1
    clock.advance(DAY)
    assert actual(1) is None


def test_the_same_operations_over_http(daemon):
    daemon.client.create_schema("S", hash_field="id")
    update = {"schema": "S", "mutation_type": "update", "key_value": {"hash": "a"}, "convergence": "async"}

    def send(**more):
        return daemon.http("POST", "/api/mutation", update | more)

    assert send(must_exist=True)[0] == 404
    assert send(increment={"n": 3}, ttl="1m")[1]["values"] == {"n": 3}
    status, miss = send(expected={"type": "value", "field": "n", "value": 2})
    assert (status, miss["error"], miss["actual"]) == (409, "cas_conflict", 3)
    assert daemon.http("POST", "/api/mutations/batch", {"mutations": [update], "convergence": "sync"})[0] == 200


def test_every_page_has_a_total_that_was_counted_once(node, monkeypatch):
    node.series(ages=range(2500))
    counted, count = [], Reading.count
    monkeypatch.setattr(Reading, "count", lambda *arguments: counted.append(1) or count(*arguments))
    pages = list(node.pages(Query("Series", since="1d")))
    assert ([page.total_count for page in pages], len(counted)) == ([2500] * 3, 1)
    assert (len(list(node.query("Series", since="1d"))), len(counted)) == (2500, 1)
    by_bare_key = node.call(routes.QUERY, Query("Series", cursor=pages[0].results[-1].key))
    assert (by_bare_key.total_count, by_bare_key.results[0]) == (2500, pages[1].results[0])
