import json

import pytest
from harness import START_SECS, changes, problems

from node.errors import Conflict
from node.retention import confirmation
from node.wire import routes
from node.wire.retention import Pause

OLD_ROW = ["--hash", "a", "--range", START_SECS - 100]


@pytest.mark.parametrize("scope", [[], ["--schema", "Series"]])
def test_a_pause_stops_erasure_only_and_survives_a_restart(node, scope):
    node.series(ages=[1, 100, 101])
    node.set_retention("Series", "1m", confirm=True)
    node.cli("schema-retention", "pause", *scope)
    node.restart()
    node.tick()
    assert "Series was skipped" in node.cli("sweep", code=1).stderr
    assert (node.count("Series"), node.stored(), node.policy_status().state) == (1, 3, "paused")
    assert "2 of the 3 rows" in node.cli("schema-retention", "resume", *scope, code=1).stderr
    node.cli("schema-retention", "resume", *scope, "--yes")
    node.tick()
    assert node.stored() == 1
    assert [change.action for change in changes(node)] == ["resume", "pause", "set"]


@pytest.mark.parametrize(("target", "kept"), [(OLD_ROW, 1), (["--hash", "a"], 2), ([], 4)])
def test_a_pin_brings_a_row_back_and_nothing_erases_or_overwrites_it(node, target, kept):
    node.series(ages=[100, 200], hashes="ab")
    node.set_retention("Series", "1m", confirm=True)
    node.retention_cli("pin", "Series", *target, "--reason", "legal hold")
    node.tick()
    assert node.count("Series") == node.stored() == kept
    for attempt in (
        lambda: node.put("Series", {"host": "a", "time": START_SECS - 100, "v": 1}, replace=True),
        lambda: node.delete("Series", "a", str(START_SECS - 100)),
    ):
        with pytest.raises(Conflict) as refusal:
            attempt()
        assert refusal.value.code == "pinned"
    for verb in ("truncate", "drop"):
        node.cli("schema", verb, "Series", "--yes", code=1)
    node.put("Series", {"host": "a", "time": START_SECS})
    node.clear_retention("Series")
    assert "legal hold" in node.retention_cli("get", "Series").stdout

    node.set_retention("Series", "1m")
    node.retention_cli("unpin", "Series", *target, code=1)
    node.retention_cli("unpin", "Series", *target, "--yes")
    node.tick()
    assert (node.ages(), problems(node), changes(node)[0].action) == ([0], [], "unpin")


def test_a_pin_that_names_nothing_is_refused(node):
    node.series(ages=[1])
    node.retention_cli("pin", "Series", *OLD_ROW, code=1)
    node.retention_cli("pin", "Series", "--hash", "", code=2)
    node.retention_cli("pin", "Series", "--hash", "a")
    assert "whole partition" in node.retention_cli("unpin", "Series", *OLD_ROW, code=1).stderr


def test_last_1_leaves_a_pinned_row(node):
    node.series()
    first = node.put("Series", {"host": "a", "n": 0}, ttl="last:1")
    node.retention_cli("pin", "Series", "--hash", "a", "--range", first.range)
    node.put_many("Series", [{"host": "a", "n": n} for n in (1, 2, 3)], ttl="last:1")
    node.tick()
    assert [row["n"] for row in node.query("Series")] == [0, 3]


def test_explain_says_when_a_row_goes_or_why_it_stays(node):
    def explain():
        reply = json.loads(node.retention_cli("explain", "Series", *OLD_ROW, "--json").stdout)
        return reply["state"], reply["expires_at"], " ".join(reply["reasons"])

    node.series(ages=[1, 2, 100])
    assert explain() == ("live", None, "The schema has no policy. No lifetime ends it.")
    node.set_retention("Series", "1h")
    assert explain()[:2] == ("live", "2027-01-15T08:58:20Z")
    node.set_retention("Series", keep_last=2)
    assert explain()[0] == "over_cap"
    node.set_retention("Series", "1m")
    node.cli("schema-retention", "pause")
    assert explain()[0] == "expired"
    assert "paused" in explain()[2]
    node.set_retention("Series", hash_partitions=["b"])
    assert "does not cover" in explain()[2]
    node.retention_cli("pin", "Series", "--hash", "a", "--reason", "audit")
    assert explain() == ("pinned", None, "Pinned since 2027-01-15T08:00:00Z: audit")


def test_a_pause_that_overtakes_a_resume_stands(node, monkeypatch):
    node.series(ages=[1, 2, 100])
    node.set_retention("Series", "1m")
    node.call(routes.PAUSE, Pause(True))
    monkeypatch.setattr(
        confirmation, "require", lambda request, _: request.paused or node.call(routes.PAUSE, Pause(True))
    )
    assert "the pause stands" in node.cli("schema-retention", "resume", code=1).stderr
    node.tick()
    assert node.stored() == 3
