"""A follower hears every write that commits after `follow` has answered."""

import json
from functools import partial
from itertools import islice

from node.server.followers import Follower


def test_a_write_that_began_before_anyone_followed_is_heard_when_it_commits(node, monkeypatch):
    node.create_schema("S", hash_field="id")
    write, followers = node.runtime.store.write, []

    def follow_before_the_commit(work, tx):
        result = work(tx)
        followers.append(Follower(tx.schema("S").id, None, wake=lambda: None))
        node.runtime.followers.add(followers[0])
        return result

    with monkeypatch.context() as patch:
        patch.setattr(node.runtime.store, "write", lambda w, **how: write(partial(follow_before_the_commit, w), **how))
        node.put("S", {"id": "early"})
    assert json.loads(followers[0].take())["fields"] == {"id": "early"}


def test_a_follower_misses_nothing_before_its_first_read(daemon):
    db = daemon.client
    db.create_schema("S", hash_field="id")
    for n in range(20):
        events = db.follow("S", n)
        db.put("S", {"id": n}, durable=False)
        db.delete("S", n)
        assert [event["event"] for event in islice(events, 2)] == ["write", "erase"]
        events.close()
