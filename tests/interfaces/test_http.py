"""The routes that existing LastDB apps use, through a client that is not ours."""

import re
import time
from urllib.parse import quote

import pytest


@pytest.fixture
def app(daemon):
    schema = {
        "name": "Event",
        "descriptive_name": "Job event",
        "schema_type": "HashRange",
        "key": {"hash_field": "job", "range_field": "step"},
        "fields": ["job", "step", "tags", "n"],
        "field_types": {"job": "String", "tags": {"Array": "String"}},
        "purpose": "unknown keys are ignored here",
    }
    status, reply = daemon.http(
        "POST", "/api/apps/declare-schema", {"app_id": "jobs", "schema": schema}, {"X-User": "x"}
    )
    assert (status, reply["schema"], reply["resolution"], reply["bind_eligible"]) == (
        200,
        "jobs/Event",
        "register",
        True,
    )
    daemon.identity = reply["canonical"]
    return daemon


def mutation(kind, job, step, **more):
    key = {"hash": job, "range": step}
    return {
        "type": "mutation",
        "schema": "Event",
        "mutation_type": kind,
        "key_value": key,
        "fields_and_values": {},
    } | more


def query(app, **more):
    status, reply = app.http("POST", "/api/query", {"schema_name": "jobs/Event", "fields": []} | more)
    assert status == 200, reply
    return reply


def test_health_identity_and_schemas(app):
    assert app.http("GET", "/health")[1]["status"] == app.http("GET", "/api/health")[1]["status"] == "ok"
    user_hash = app.http("GET", "/api/system/auto-identity")[1]["user_hash"]
    assert re.fullmatch("[0-9a-f]{32}", user_hash)
    listed = app.http("GET", "/api/schemas")[1]
    assert (listed["count"], listed["schemas"][0]["name"], listed["schemas"][0]["state"]) == (
        1,
        app.identity,
        "Available",
    )
    for name in (app.identity, "jobs/Event", "Event", quote("Job event")):
        assert app.http("GET", f"/api/schema/{name}")[1]["schema"]["owner_app_id"] == "jobs"
    status, failure = app.http("GET", "/api/nothing")
    assert (status, failure.keys()) == (404, {"ok", "error", "message", "try"})
    app.stop()
    assert app.start().http("GET", "/api/system/auto-identity")[1]["user_hash"] == user_hash


def test_mutations_merge_compare_and_delete(app):
    def send(kind, **more):
        status, reply = app.http("POST", "/api/mutation", mutation(kind, "a", "1", **more))
        return status, reply.get("error", reply.get("success"))

    absent, one = {"type": "absent", "field": "n"}, {"type": "value", "field": "n", "value": 1}
    assert send("update", fields_and_values={"n": 1}, expected=absent, durability="queued") == (200, True)
    assert send("create", fields_and_values={"n": 5}, expected=absent) == (409, "cas_conflict")
    assert send("create", fields_and_values={"tags": ["x"]}, expected=one) == (200, True)
    assert send("create", fields_and_values={"colour": 1}) == (400, "unknown_fields")
    assert query(app)["results"] == [
        {
            "key": {"hash": "a", "range": "1"},
            "fields": {"n": 1, "job": "a", "step": "1", "tags": ["x"]},
            "metadata": {},
            "author_pub_key": None,
        }
    ]
    assert [send("purge"), send("delete"), send("purge")] == [(200, True), (200, True), (404, "not_found")]
    ledger = app.http("GET", "/api/db/delete-ledger?limit=5")[1]["delete_ledger"]
    assert (ledger["count"], ledger["entries"][0].keys()) == (1, {"at", "schema", "caller", "keys", "reason"})


def test_filters_and_paging(app):
    batch = [mutation("create", job, step) for job in "ab" for step in ("x1", "x2", "y1")]
    assert app.http("POST", "/api/mutations/batch", batch[:3])[1]["count"] == 3
    assert len(app.http("POST", "/api/mutations/batch", {"mutations": batch[3:]})[1]["mutation_ids"]) == 3

    def keys(**more):
        return " ".join(result["key"]["hash"] + result["key"]["range"] for result in query(app, **more)["results"])

    for wanted, expected in [
        ({"HashKey": "b"}, "bx1 bx2 by1"),
        ({"RangeKey": "x2"}, "ax2 bx2"),
        ({"RangePrefix": "y"}, "ay1 by1"),
        ({"RangeRange": {"start": "x2", "end": "y1"}}, "ax2 bx2"),
        ({"HashRangeKey": {"hash": "a", "range": "y1"}}, "ay1"),
        ({"HashRangePrefix": {"hash": "a", "prefix": "x"}}, "ax1 ax2"),
        ({"HashRangeRange": {"hash": "b", "start": "x", "end": "x2"}}, "bx1"),
        ({"HashRangeKeys": [["b", "x1"], ["a", "none"], ["a", "x2"]]}, "ax2 bx1"),
    ]:
        assert keys(filter=wanted) == expected
    first = query(app, limit=2, offset=1, sort_order="desc", fields=["step"])
    assert (first["total_count"], first["has_more"], first["results"][0]["fields"]) == (6, True, {"step": "x2"})
    assert keys(cursor=first["next_cursor"], offset=5, sort_order="desc") == "ay1 ax2 ax1"
    assert query(app, cursor=first["next_cursor"])["total_count"] == 6
    assert query(app, limit=5000)["limit"] == 1000

    page = app.http("GET", "/api/list?schema=Event&limit=4")[1]["list"]
    rest = app.http("GET", f"/api/list?schema=Event&cursor={page['next_cursor']}")[1]["list"]
    assert (len(page["keys"]), rest["keys"][0], rest["next_cursor"]) == (4, {"hash": "b", "range": "x2"}, None)


def test_retention_and_row_lifetimes(app):
    def retention(action, **more):
        return app.http("POST", "/api/db/schema-retention", {"action": action, "schema": "Event"} | more)

    app.http("POST", "/api/mutation", mutation("create", "a", f"{int(time.time()) - 1000:020}"))
    assert retention("get", ttl_seconds=None)[1]["retention_policy"] is None
    status, refusal = retention("set", ttl_seconds=60, hash_partitions=["a"])
    assert (status, refusal["error"], refusal["rows_taken"], refusal["rows_covered"]) == (
        409,
        "confirmation_required",
        1,
        1,
    )
    assert retention("set", ttl_seconds=60, hash_partition=["b"])[0] == retention("set", ttl_seconds=0)[0] == 400
    retention("set", ttl_seconds=60, hash_partitions=["a"], confirm_expire_existing=True)
    assert retention("set", ttl_seconds=90, hash_partitions=[])[1]["retention_policy"]["hash_partitions"] == ["a"]
    assert app.http("GET", "/api/status")[1]["status"]["local_retention"]["policies"]["jobs/Event"]["ttl_seconds"] == 90
    assert retention("clear")[1]["retention_policy"] is None

    app.http("POST", "/api/mutation?ttl=1h", mutation("create", "b", "1"))
    app.http("POST", "/api/mutations/batch?ttl=time:60000", [mutation("create", "b", "2")])
    app.http("POST", "/api/mutation", mutation("create", "b", "3", ttl="ephemeral"))
    rows = [row for row in next(app.client.export_pages("Event")).rows if row["job"] == "b"]
    assert [(row["step"], row["_expires_at"] > row["_written_at"]) for row in rows] == [("1", True), ("2", True)]
