"""What the sweep takes is folded into another schema, and `stats` cannot tell whether it has been."""

import json
import random
import shlex

import pytest
from harness import DAY, HOUR, MINUTE, START_SECS, YEAR, json_lines, problems

from node.errors import Conflict, NodeError
from node.values import limits
from node.wire import routes
from node.wire.schemas import Empty

OLD = START_SECS - 10 * DAY  # 2027-01-05T08:00:00Z


def create(node, *names):
    for name in names:
        node.create_schema(name, hash_field="host", time_field="time")


@pytest.fixture
def rolling(node):
    create(node, "Raw", "Hourly")
    node.set_retention("Raw", "2d", roll_up="1h", into="Hourly")
    return node


def write(node, *samples, host="a", schema="Raw"):
    """Each is its seconds after OLD, and its load or its fields."""
    rows = [
        {"host": host, "time": OLD + secs, **(fields if isinstance(fields, dict) else {"load": fields})}
        for secs, fields in samples
    ]
    assert not node.import_rows(schema, rows).rejected


def totals(node, schema="Raw", **asked):
    return [(group.count, group.sum, group.last) for group in node.stats(schema, "load", **asked).groups]


def test_a_rollup_row_has_each_numbers_summary_and_the_text_that_did_not_vary(rolling):
    write(
        rolling,
        (0, {"load": 2, "zone": "eu", "state": "up"}),
        (60, {"load": 5, "zone": "eu", "state": "down"}),
        (HOUR - 1, {"load": 0.5, "zone": "eu", "state": "up"}),
        (HOUR, 7),
    )
    assert rolling.sweep("Raw").rows_reaped == 4
    first, second = rolling.query("Hourly")
    assert first == {
        "host": "a",
        "time": "2027-01-05T08:00:00Z",
        "_period_seconds": HOUR,
        "_rows": 3,
        "zone": "eu",
        "state": None,
        "_skipped": {"state": 3},
        "load_count": 3,
        "load_min": 0.5,
        "load_max": 5,
        "load_sum": 7.5,
        "load_last": 0.5,
        "load_last_us": (OLD + HOUR - 1) * 1_000_000,
    }
    assert (second["time"], second["load_sum"], "zone" in second) == ("2027-01-05T09:00:00Z", 7, False)
    assert problems(rolling) == []


def test_a_late_row_joins_its_period_and_is_last_only_if_it_is_latest(rolling):
    write(rolling, (100, 1))
    for late, expected in (((50, 2), (2, 3, 1)), ((200, 4), (3, 7, 4)), ((200, 3), (4, 10, 4))):
        rolling.sweep()
        write(rolling, late)
        assert totals(rolling) == [expected]
    rolling.sweep()
    assert (totals(rolling, "Hourly"), rolling.count("Hourly")) == ([(4, 10, 4)], 1)


@pytest.mark.parametrize("rule", [{"keep_last": 2}, {"max_bytes": 100}, {"expires_field": "time"}])
def test_rows_that_go_for_any_reason_are_folded(node, rule):
    create(node, "Raw", "Hourly")
    write(node, *((secs * MINUTE, secs) for secs in range(200)))
    node.set_retention("Raw", roll_up="1h", into="Hourly", confirm=True, **rule)
    assert node.sweep().rows_reaped > 190
    assert totals(node) == [(200, 19900, 199)]


def test_a_users_delete_or_truncate_folds_nothing(rolling):
    write(rolling, (0, 1), (1, 2))
    rolling.delete("Raw", "a", OLD)
    rolling.call(routes.TRUNCATE, Empty("Raw", confirm_expire_existing=True))
    rolling.sweep()
    assert (rolling.stored("Hourly"), totals(rolling)) == (0, [])


def test_the_answer_is_the_same_before_during_and_after_a_sweep(node, clock):
    create(node, "Raw", "Hourly", "Daily")
    node.set_retention("Raw", "1d", roll_up="1h", into="Hourly")
    node.set_retention("Hourly", "3d", roll_up="1d", into="Daily")
    node.set_retention("Daily", "7d")
    chance = random.Random(2)
    questions = [
        {},
        {"by": ["host"], "every": "1d"},
        {"by": ["state", "core"], "every": "20m"},
        {"where": {"state": "up"}, "by": ["zone"]},
        {"where": {"core": 1}, "every": "2h"},
        {"since": OLD + 5 * DAY + 77, "until": OLD + 8 * DAY + 99},
        {"until": OLD + 6 * DAY + 5, "hash": "b"},
    ]

    def answers():
        replies = [node.stats("Raw", "load", **question) for question in questions]
        assert all(reply.groups for reply in replies)
        return [(reply.groups, reply.skipped) for reply in replies]

    for _ in range(3):
        for host in "ab":
            samples = [
                (
                    chance.randrange(11 * 24 * 6) * 600,
                    {"load": chance.choice([n, n / 4, str(n), "n/a", None]), "zone": host * 2, "core": n // 390}
                    | chance.choice([{"state": "up"}] * 8 + [{"state": "down"}, {}]),
                )
                for n in range(400)
            ]
            write(node, *samples, host=host)
        before = answers()
        for schema in ("Hourly", "Raw", "Daily", "Hourly"):
            node.sweep(schema)
            assert answers() == before
        clock.advance(5 * HOUR + 7)
    assert min(map(node.count, ("Raw", "Hourly", "Daily"))) > 0


def test_one_sweep_takes_rows_through_every_rollup(rolling):
    create(rolling, "Daily")
    rolling.set_retention("Hourly", "3d", roll_up="1d", into="Daily")
    write(rolling, (0, 1), (1, 2), (HOUR, 4))
    assert {name: each.rows_reaped for name, each in rolling.sweep().schemas.items()} == {"Raw": 3, "Hourly": 2}
    assert (rolling.stored("Hourly"), totals(rolling, "Daily")) == (0, [(3, 7, 4)])


def test_it_says_where_the_rollup_is_coarser_than_the_question(rolling):
    write(rolling, (0, {"load": 1, "state": "up"}), (HOUR - 1, {"load": 2, "state": "down"}), (HOUR, 4))
    rolling.sweep()
    for asked, expected, note in [
        ({"since": OLD, "until": OLD + HOUR, "every": "2h", "by": ["host"]}, [(2, 3, 2)], None),
        ({"every": "5m"}, [(2, 3, 2), (1, 4, 4)], "--every counts each one where it starts"),
        ({"since": OLD + 1}, [(1, 4, 4)], "the one that --since falls in is left out"),
        ({"until": OLD + 1}, [(2, 3, 2)], "the one that --until falls in counts whole"),
        ({"where": {"state": "up"}}, [], '"state" varied, so --where leaves them out'),
        ({"by": ["state"]}, [(3, 7, 4)], '"state" varied, so --by has them under null'),
        ({"by": ["state"], "since": OLD + HOUR}, [(1, 4, 4)], None),
    ]:
        assert totals(rolling, **asked) == expected
        assert [note in each for each in rolling.stats("Raw", "load", **asked).notes] == [True] * bool(note)
    assert "whole periods of 1h" in rolling.cli("stats", "--schema", "Raw", "--field", "load", "--every", "5m").stderr


def test_a_rollup_row_has_a_lifetime_of_its_own(rolling, clock):
    rolling.set_retention("Hourly", "1y")
    write(rolling, (0, 1))
    rolling.sweep()
    clock.advance(YEAR - 10 * DAY)
    assert totals(rolling) == [(1, 1, 1)]
    clock.advance(1)
    assert (totals(rolling), rolling.sweep().rows_reaped) == ([], 1)


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_rollup_survives_export_and_import(rolling, spare_node, format):
    write(rolling, (0, 1.5), (1, 2), (HOUR, {"other": 3}))
    rolling.sweep()
    create(spare_node, "Hourly")
    exported = rolling.cli("export", "--schema", "Hourly", "--format", format).stdout
    spare_node.cli("import", "--schema", "Hourly", "-", input=exported)
    assert totals(spare_node, "Hourly") == [(2, 3.5, 2)]


def drop(node):
    node.call(routes.DROP, Empty("Hourly", confirm_expire_existing=True))


def pin(*key):
    def spoil(node):
        node.retention_cli("pin", "Hourly", *key)
        return lambda: node.retention_cli("unpin", "Hourly", *key, "--yes")

    return spoil


def go(node):
    drop(node)
    return lambda: create(node, "Hourly")


def change_key(node):
    drop(node)
    node.create_schema("Hourly", hash_field="host")
    return lambda: go(node)()


def overwrite(node):
    node.put("Hourly", {"host": "a", "time": OLD, "note": "mine"}, replace=True)
    return lambda: node.delete("Hourly", "a", OLD)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (go, "no such schema"),
        (change_key, "key fields"),
        (overwrite, "no rollup wrote"),
        (pin(), "pinned"),
        (pin("--hash", "a"), "pinned"),
        (pin("--hash", "a", "--range", OLD), "pinned"),
    ],
)
def test_a_target_that_is_gone_pinned_or_unfit_fails_the_policy_and_keeps_its_rows(rolling, spoil, cause):
    write(rolling, (0, 0))
    rolling.sweep()
    write(rolling, (1, 1), (2, 2))
    mend = spoil(rolling)
    assert cause in rolling.sweep().schemas["Raw"].error
    assert (rolling.stored("Raw"), rolling.policy_status("Raw").state, problems(rolling)) == (2, "failing", [])
    mend()
    assert rolling.sweep().rows_reaped == 2
    assert totals(rolling, "Hourly")[0][1] == 3


def test_a_target_that_would_keep_nothing_is_pointed_out(rolling):
    for lifetime, pointed_out in (("2d", True), ("3d", False)):
        rolling.set_retention("Hourly", lifetime)
        assert ("expire as they are made" in rolling.retention_cli("get", "Raw").stdout) == pointed_out


def test_a_part_of_a_summary_is_not_taken_for_a_field(rolling):
    write(rolling, (0, 1))
    rolling.sweep()
    assert 'Ask for "load"' in rolling.cli("stats", "--schema", "Hourly", "--field", "load_max", code=2).stderr


def test_stats_says_when_the_target_is_gone(rolling):
    drop(rolling)
    assert "no such schema" in rolling.stats("Raw", "load").notes[0]


@pytest.mark.parametrize(
    ("source", "period", "into", "cause"),
    [
        ("Other", "1h", "Nowhere", "no such schema"),
        ("Other", "1h", "Other", "come back"),
        ("Hourly", "1d", "Raw", "come back"),
        ("Other", "1h", "Hourly", "Raw already does"),
        ("Hourly", "90m", "Other", "do not fit whole"),
        ("Other", "7m", "Raw", "do not fit whole"),
        ("Other", "1h", "Used", "no rollup wrote"),
        ("Other", "1h", "Keyed", "key fields"),
        ("Other", "1h", "Strict", "only the fields"),
        ("Other", "1h", "Chunked", "holds chunks"),
        ("Chunked", "1h", "Other", "holds chunks"),
        ("Keyed", "1h", "Other", "has none"),
        ("Other", "1h", None, "go together"),
    ],
)
def test_a_rollup_that_could_not_work_is_refused(rolling, source, period, into, cause):
    create(rolling, "Other", "Used", "Chunked")
    write(rolling, (0, 1), schema="Used")
    rolling.put_samples("Chunked", "a", [{"time": START_SECS}])
    rolling.create_schema("Keyed", hash_field="host")
    rolling.create_schema("Strict", hash_field="host", time_field="time", fields={"load": "number"})
    with pytest.raises(NodeError, match=cause):
        rolling.set_retention(source, "1y", roll_up=period, into=into)
    assert rolling.get_retention(source).retention_policy is None


def test_a_cycle_within_one_policy_file_is_refused(node, tmp_path):
    create(node, "A", "B")
    path = tmp_path / "policies.toml"
    path.write_text("".join(f'[policies.{a}]\nttl = "1d"\nroll_up = "1h"\ninto = "{b}"\n' for a, b in ("AB", "BA")))
    assert "come back" in node.cli("schema-retention", "apply", path, code=1).stderr


@pytest.mark.parametrize("schema", ["Raw", "Hourly"])
def test_neither_end_of_a_rollup_takes_chunks(rolling, schema):
    with pytest.raises(Conflict, match="neither can hold chunks"):
        rolling.put_samples(schema, "a", [{"time": START_SECS}])


def test_a_changed_period_loses_nothing_and_clearing_it_ends_the_rollup(rolling):
    write(rolling, (0, 1))
    rolling.sweep()
    rolling.retention_cli("set", "Raw", "--roll-up", "10m")
    write(rolling, (1, 2), (600, 4))
    rolling.sweep()
    assert [(row["_period_seconds"], row["load_sum"]) for row in rolling.query("Hourly")] == [(HOUR, 3), (600, 4)]
    cleared = json_lines(rolling.retention_cli("clear", "Raw", "--only", "roll-up", "--json").stdout)[0]
    assert cleared["retention_policy"]["into"] is None


def test_a_field_that_is_named_like_part_of_a_summary_is_not_taken_for_it(rolling):
    write(rolling, (0, {"load": 1, "load_max": 8}), (60, {"load": 2, "load_max": 8}))
    write(rolling, (HOUR, {"load": 8, "load_max": 16}), (2 * HOUR, {"load": 8, "load_max": "none"}))
    for _ in ("waiting", "swept"):
        assert totals(rolling, where={"load_max": 8}) == [(2, 3, 2)]
        reply = rolling.stats("Raw", "load", by="load_max")
        assert [group.by["load_max"] for group in reply.groups] == [8, 16, None]
        assert "load_max" in reply.notes[0]
        assert rolling.stats("Raw", "load_max").groups[0].sum == 32
        rolling.sweep()


def cpu_file(path, minutes, hosts="ab", offset_secs=0, tag="sda"):
    lines = (
        f"{host},{OLD + offset_secs + n * MINUTE},{n * 7 % 11 / 10},{tag}\n" for n in range(minutes) for host in hosts
    )
    path.write_text("host,time,load,disk\n" + "".join(lines))
    return path


def load(node, path):
    return json.loads(node.cli("import", "--schema", "Raw", "--json", str(path)).stdout)


@pytest.mark.parametrize("request_rows", [limits.IMPORT_ROWS, 128])
@pytest.mark.parametrize("policy", [{}, {"keep_last": 5, "ttl": "1y"}])
def test_a_file_that_is_imported_again_after_a_sweep_counts_once(rolling, tmp_path, monkeypatch, request_rows, policy):
    monkeypatch.setattr(limits, "IMPORT_ROWS", request_rows)
    rolling.set_retention("Raw", **policy or {"ttl": "2d"})
    load(rolling, cpu_file(tmp_path / "cpu.csv", 200))
    folded, before = rolling.sweep("Raw").rows_reaped, totals(rolling)
    rolling.clock.advance(1)
    again = load(rolling, tmp_path / "cpu.csv")
    assert (again["imported"], again["unchanged"], again["already_summarised"]) == (0, 400, folded)
    assert folded >= 390
    assert totals(rolling) == before

    assert load(rolling, cpu_file(tmp_path / "cpu.csv", 230))["imported"] == 60
    rolling.sweep()
    assert totals(rolling)[0][0] == 460


def test_a_repeat_is_noticed_through_two_rollups_and_in_an_export(rolling, tmp_path):
    create(rolling, "Daily")
    rolling.set_retention("Hourly", "3d", roll_up="1d", into="Daily")
    load(rolling, cpu_file(tmp_path / "cpu.csv", 200))
    exported = rolling.cli("export", "--schema", "Raw", "--include-expired").stdout
    rolling.sweep()
    result = rolling.cli("import", "--schema", "Raw", "-", input=exported)
    assert "400 rows that a rollup already covers" in result.stderr
    assert (rolling.count("Hourly"), totals(rolling)[0][0]) == (0, 400)


@pytest.mark.parametrize("differing", [{"offset_secs": 1}, {"offset_secs": -1}, {"tag": "sdb"}, {"hosts": "aabb"}])
def test_another_file_of_the_same_periods_is_late_and_no_repeat(rolling, tmp_path, differing):
    load(rolling, cpu_file(tmp_path / "cpu.csv", 200))
    rolling.sweep()
    late = load(rolling, cpu_file(tmp_path / "cpu.csv", 200, **differing))
    assert late["unchanged"] == 0
    assert totals(rolling)[0][0] == 400 + late["imported"]


def test_an_input_is_not_taken_for_a_repeat_of_its_own_folded_rows(rolling):
    row = {"host": "a", "time": OLD, "load": 1}
    resume = rolling.import_rows("Raw", [row]).resume
    rolling.clock.advance(1)
    rolling.sweep()
    assert rolling.import_rows("Raw", [row], resume=resume).imported == 1


def test_a_merge_takes_nothing_from_a_row_that_waits_to_be_folded(rolling):
    key = {"host": "a", "time": OLD}
    rolling.put("Raw", key | {"load": 1})
    for _ in range(2):
        rolling.merge("Raw", key | {"other": 2})
    assert [rolling.increment("Raw", key, "hits") for _ in range(3)] == [1, 1, 1]
    for _ in range(2):
        sums = [rolling.stats("Raw", field).groups[0].sum for field in ("load", "other", "hits")]
        assert sums == [1, 2, 3]
        rolling.sweep()
    assert problems(rolling) == []


def test_a_rollup_takes_no_points_and_no_point_passes_for_a_rollup_row(rolling):
    line = f"cpu,host=a load=2,_period_seconds=5,_rows=2 {OLD}\n"
    put = ("put", "--format", "line", "--precision", "s", "--schema")
    assert "holds the rollup of Raw" in rolling.cli(*put, "Hourly", input=line, code=2).stderr
    rolling.cli(*put, "Raw", input=line)
    assert totals(rolling) == [(1, 2, 2)]


def test_a_failing_rollup_shows_in_get_and_list_with_its_remedy(rolling):
    write(rolling, (0, 1))
    write(rolling, (0, 100), schema="Hourly")
    rolling.sweep()
    remedy = rolling.cli("schema-retention", "get", "--schema", "Raw").stdout.split("`")[1]
    assert "2d, rolled up" in (listed := rolling.cli("schema-retention", "list").stdout)
    assert "failing" in listed
    rolling.cli(*shlex.split(remedy)[1:])
    assert rolling.sweep("Raw").rows_reaped == 1
    assert "failing" not in rolling.cli("schema-retention", "list").stdout


def test_a_repeat_counts_once_though_the_sweep_overtakes_it(rolling):
    rows = [{"host": "a", "time": OLD + n * MINUTE, "load": n} for n in range(600)]
    rolling.import_rows("Raw", rows)
    resume = rolling.import_rows("Raw", rows[:300]).resume
    rolling.clock.advance(1)
    rolling.sweep()
    assert rolling.import_rows("Raw", rows[300:], resume=resume).already_summarised == 300
    assert totals(rolling)[0][0] == 600
