import hashlib
import json

import pytest
from harness import changes, ledger

from node.errors import Conflict, Invalid
from node.wire import routes
from node.wire.schemas import Declare, Definition, KeyFields


def declare(node, fields, name="Run", app="jobs", hash_field="id", **more):
    return node.call(routes.DECLARE, Declare(Definition(name, key=KeyFields(hash_field), fields=fields, **more), app))


@pytest.mark.parametrize(
    ("options", "layout", "text"),
    [
        ([], "Single", "S:"),
        (["--hash-field", "h"], "Hash", "S:h:key:h:"),
        (["--range-field", "r", "--field", "a"], "Range", "S:a,r:key::r"),
        (["--hash-field", "h", "--time-field", "b"], "HashRange", "S:b,h:key:h:b"),
    ],
)
def test_the_key_fields_give_the_layout_and_the_identity(node, options, layout, text):
    node.cli("schema", "create", "S", *options)
    shown = json.loads(node.cli("schema", "show", "S", "--json").stdout)["schema"]
    assert shown["schema_type"] == layout
    assert shown["identity_hash"] == hashlib.sha256(text.encode()).hexdigest()


def test_a_policy_never_enters_the_identity(node):
    before = declare(node, ["tags", "id"])
    assert before.identity_hash == hashlib.sha256(b"app:jobs:Run:id,tags:key:id:").hexdigest()
    definition = node.schema("jobs/Run")
    node.set_retention("jobs/Run", "1d")
    assert node.schema("jobs/Run") == definition
    assert declare(node, ["tags", "id"]).resolution == "reuse"


def test_new_fields_expand_a_schema_in_place(node):
    first = declare(node, ["id", "a"])
    node.put("Run", {"id": "x", "a": 1})
    node.set_retention("Run", "1d")
    second = declare(node, ["id", "b"])
    assert (second.resolution, declare(node, ["id"]).resolution) == ("expand", "reuse")
    assert second.identity_hash != first.identity_hash
    assert node.get(first.identity_hash, "x") == {"id": "x", "a": 1}
    assert node.get_retention(second.identity_hash).retention_policy.ttl_seconds == 86400


def test_another_key_is_refused(node):
    declare(node, ["id", "a"])
    with pytest.raises(Conflict, match="another key"):
        declare(node, ["id", "a"], hash_field="a")


def test_a_name_that_two_schemas_share_is_ambiguous(node):
    declare(node, ["id"], descriptive_name="Job run")
    assert node.schema("Job run").label == node.schema("Run").label == "jobs/Run"
    declare(node, ["id"], app="ci")
    with pytest.raises(Conflict, match="ci/Run or jobs/Run"):
        node.schema("Run")


def test_a_closed_schema_takes_a_field_once_it_is_added(node):
    node.cli("schema", "create", "S", "--hash-field", "id", "--field", "load:number")
    with pytest.raises(Invalid, match='no field "note"'):
        node.put("S", {"id": "a", "note": "x"})
    with pytest.raises(Invalid, match="takes a number"):
        node.put("S", {"id": "a", "load": True})
    node.cli("schema", "add-field", "S", "note:string")
    node.put("S", {"id": "a", "note": "x", "load": None})
    assert node.get("S", "a") == {"id": "a", "note": "x", "load": None}


@pytest.mark.parametrize(
    "options",
    [
        ["S", "--range-field", "r", "--time-field", "t"],
        ["S", "--hash-field", "a", "--range-field", "a"],
        ["S", "--field", "a:integer"],
        ["S", "--field", "_key"],
        ["S", "--hash-field", ""],
        ["lastdb/Mine"],
        [" "],
    ],
)
def test_a_senseless_schema_is_refused(node, options):
    assert "Try:" in node.cli("schema", "create", *options, code=2).stderr
    assert node.cli("schema", "list").stdout == ""


def test_truncate_asks_first_and_keeps_the_policy(node):
    node.series(ages=range(1100))
    node.set_retention("Series", "1d")
    assert "all 1100 rows" in node.cli("schema", "truncate", "Series", code=1).stderr
    assert node.stored() == 1100
    node.cli("schema", "truncate", "Series", "--yes")
    assert node.stored() == 0
    entries = ledger(node)
    assert {(entry.caller, entry.reason) for entry in entries} == {("user", "truncate")}
    assert (sum(entry.keys for entry in entries), max(entry.keys for entry in entries)) == (1100, 64)
    assert node.get_retention("Series").retention_policy is not None


def test_a_dropped_schema_takes_its_policy_and_counters(node):
    node.series(ages=[10, 20, 100])
    node.set_retention("Series", "1m")
    node.sweep()
    node.cli("schema", "drop", "Series", "--yes")
    assert changes(node, "Series")[0].action == "drop"
    node.series(ages=[100])
    node.tick()
    assert node.retention_cli("get", "Series").stdout == "unset\n"
    assert node.stored() == 1
    node.set_retention("Series", "1d")
    status = node.policy_status()
    assert (status.rows_reaped, status.batches, status.passes) == (0, 0, 0)
    assert node.status().local_retention.rows_reaped == 1
