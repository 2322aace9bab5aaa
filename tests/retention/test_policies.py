import json

import pytest
from harness import DAY, changes

from node.values.policy import SETTINGS, from_stored
from node.wire import routes
from node.wire.policy import Settings
from node.wire.schemas import Declare, Definition, KeyFields


def policy(node, name="Series"):
    return node.get_retention(name).retention_policy


@pytest.mark.parametrize("ttl", ["30", "6M", "0s", "-1d", "nan", "", "99999999999999d", "2 months", "101y", "0.5s"])
def test_a_bad_lifetime_leaves_the_old_policy(node, ttl):
    node.series()
    node.set_retention("Series", "30d")
    assert "Try:" in node.retention_cli("set", "Series", f"--ttl={ttl}", code=2).stderr
    assert policy(node).ttl_seconds == 30 * DAY


def test_a_cutoff_before_1970_erases_nothing(node):
    node.series(ages=[0, 30 * 365 * DAY])
    node.retention_cli("set", "Series", "--ttl", "100y")
    assert (node.sweep().rows_reaped, node.count("Series")) == (0, 2)


def test_a_misspelt_schema_is_refused_and_not_created(node):
    node.series()
    assert "Did you mean Series?" in node.retention_cli("set", "series", "--ttl", "1d", code=1).stderr
    assert "lastdb schema create Other" in node.retention_cli("set", "Other", "--ttl", "1d", code=1).stderr
    assert len(json.loads(node.cli("schema", "list", "--json").stdout)["schemas"]) == 1


@pytest.mark.parametrize(
    ("schema", "options", "named"),
    [
        ("Series", ["--ttl", "1d", "--hash", ""], "--hash"),
        ("Series", ["--ttl", "1d", "--hash", "a", "--all-partitions"], "--all-partitions"),
        ("Series", ["--hash", "a", "--hash-ttl", "b=1d"], "--hash-ttl"),
        ("Series", ["--hash-ttl", "=1d"], "--hash-ttl"),
        ("Series", ["--hash-ttl", "1d"], "--hash-ttl"),
        ("Series", ["--keep-last", "0"], "--keep-last"),
        ("Series", ["--max-bytes", "0MB"], "0MB"),
        ("Series", ["--ttl", "1d", "--batch-size", "65"], "--batch-size"),
        ("Series", ["--ttl", "1d", "--delete-rate", "0"], "--delete-rate"),
        ("Series", ["--ttl", "1d", "--schedule", "61 * * * *"], "schedule"),
        ("Series", ["--ttl", "1d", "--schedule", "0 0 30 2 *"], "schedule"),
        ("Series", ["--ttl", "1d", "--age-from", "birth"], "--age-from"),
        ("Series", ["--ttl", "1d", "--age-from", "field:tiem"], "tiem"),
        ("Series", ["--expires-field", "absent"], "absent"),
        ("Series", ["--keep-last", "5", "--grace", "5m"], "--grace"),
        ("Series", ["--schedule", "@daily"], "--ttl"),
        ("Series", [], "No setting"),
        ("Keyed", ["--ttl", "1d", "--hash", "a"], "--hash"),
        ("Keyed", ["--ttl", "1d", "--age-from", "key"], "--age-from"),
    ],
)
def test_a_senseless_combination_is_refused_by_name(node, schema, options, named):
    node.series(ages=[1])
    node.create_schema("Keyed", hash_field="id")
    assert named in node.retention_cli("set", schema, *options, code=2).stderr
    assert (policy(node, schema), changes(node)) == (None, [])


def test_set_changes_what_it_names_and_only_all_partitions_removes_a_list(node):
    node.series()
    node.retention_cli("set", "Series", "--ttl", "1d", "--hash", "a", "--hash", "b")
    node.retention_cli("set", "Series", "--keep-last", "5")
    assert policy(node) == Settings(ttl_seconds=DAY, hash_partitions=["a", "b"], age_from="key", keep_last=5)
    node.retention_cli("set", "Series", "--hash", "c")
    node.retention_cli("clear", "Series", "--only", "hash", code=2)
    assert policy(node).hash_partitions == ["c"]
    node.retention_cli("set", "Series", "--all-partitions")
    assert policy(node).hash_partitions == []


def test_a_change_that_takes_over_half_needs_yes_even_when_paused(node):
    node.series(ages=[10, 20, 30, 40])
    node.cli("schema-retention", "pause")
    assert "3 of the 4 rows" in node.retention_cli("set", "Series", "--ttl", "15s", code=1).stderr
    assert "3 rows past the cutoff" in node.retention_cli("set", "Series", "--ttl", "15s", "--dry-run").stdout
    assert policy(node) is None
    echo = node.retention_cli("set", "Series", "--ttl", "25s").stdout
    assert all(part in echo for part in ("25 seconds", "2027-01-15T07:59:35Z", "2 rows past the cutoff", "paused"))


def test_the_half_is_of_the_rows_that_the_policy_covers(node):
    node.series(ages=[100], hashes="abcdef")
    node.retention_cli("set", "Series", "--ttl", "1m", "--hash", "a", code=1)
    node.retention_cli("set", "Series", "--hash-ttl", "a=1m", code=1)


def test_clear_brings_unswept_rows_back_and_both_are_audited(node):
    node.series(ages=[1, 2, 100])
    node.set_retention("Series", "1m")
    assert "1 unswept row visible again" in node.retention_cli("clear", "Series").stdout
    assert node.count("Series") == 3
    assert node.retention_cli("clear", "Series").stdout == "unset\n"
    cleared, was_set = changes(node)
    assert (was_set.before, was_set.after["ttl_seconds"], cleared.before, cleared.after) == (
        None,
        60,
        was_set.after,
        None,
    )


def test_clear_only_confirms_when_it_would_take_rows(node):
    node.series(ages=[100, 200])
    node.retention_cli("set", "Series", "--ttl", "1m", "--hash-ttl", "a=1d", "--grace", "1h")
    node.retention_cli("clear", "Series", "--only", "grace")
    node.retention_cli("clear", "Series", "--only", "hash-ttl:a", code=1)
    assert policy(node) == Settings(ttl_seconds=60, age_from="key", hash_ttl_seconds={"a": DAY})
    node.retention_cli("clear", "Series", "--only", "hash-ttl", "--yes")
    assert node.count("Series") == 0


def test_key_age_is_refused_on_undated_keys_but_later_ones_do_not_block_a_change(node):
    node.create_schema("S", range_field="r")
    node.put("S", {"r": "00000000000000000042"})
    assert "--age-from written" in node.retention_cli("set", "S", "--ttl", "1d", "--yes", code=1).stderr
    node.delete("S", range="00000000000000000042")
    node.retention_cli("set", "S", "--ttl", "1d")
    node.put("S", {"r": "#x"})
    assert "1 undated row kept" in node.retention_cli("set", "S", "--ttl", "2d").stdout


def test_a_proposal_is_inert_until_the_owner_accepts_it(node, clock):
    def declare():
        definition = Definition("Run", key=KeyFields("id"), fields=["id"])
        node.call(routes.DECLARE, Declare(definition, "jobs", Settings(ttl_seconds=60)))

    declare()
    node.put("Run", {"id": "a"})
    clock.advance(61)
    node.tick()
    assert node.count("Run") == 1
    for command in (["schema-retention", "get", "--schema", "Run"], ["schema-retention", "list"], ["status"]):
        assert "propose" in node.cli(*command).stdout
    node.retention_cli("accept", "Run", code=1)
    node.retention_cli("accept", "Run", "--yes")
    declare()
    node.tick()
    assert (node.stored("Run"), node.get_retention("Run").proposal, changes(node)[0].action) == (0, None, "accept")


def test_get_shows_which_settings_are_inherited(node):
    node.home.config.write_text('schedule = "@hourly"\nbatch_size = 10\n')
    node.restart()
    node.series()
    node.retention_cli("set", "Series", "--ttl", "1d", "--batch-size", "5")
    shown = node.retention_cli("get", "Series").stdout
    assert "@hourly (inherited)" in shown
    assert "5 keys\n" in shown


@pytest.mark.parametrize(
    ("text", "cause"),
    [("batchsize = 5", "batch_size"), ("batch_size = 0", "batch_size"), ('schedule = "never"', "never")],
)
def test_a_mistake_in_the_config_is_an_error(real, text, cause):
    real.home.path.mkdir()
    real.home.config.write_text(text)
    assert cause in real.run("node", "start", code=2).stderr


def test_a_policy_file_sets_another_node_alike(node, spare_node, tmp_path):
    for each in (node, spare_node):
        each.series()
        each.create_schema("a.b/c", hash_field="id")
    options = ["--ttl", "90m", "--hash", "a", "--hash-ttl", "a=1y", "--max-bytes", "3MiB", "--grace", "5m"]
    node.retention_cli("set", "Series", *options, "--schedule", "0 3 * * *", "--delete-rate", "9")
    node.retention_cli("set", "a.b/c", "--expires-field", "until")
    spare_node.series("Unlisted")
    spare_node.set_retention("Unlisted", "1d")
    (path := tmp_path / "policies.toml").write_text(node.cli("schema-retention", "export").stdout)

    assert '+ ttl = "1h30m"' in spare_node.cli("schema-retention", "apply", path, "--dry-run").stdout
    assert policy(spare_node) is None
    spare_node.cli("schema-retention", "apply", path)
    assert [policy(spare_node, name) for name in ("Series", "a.b/c")] == [policy(node), policy(node, "a.b/c")]
    assert policy(spare_node, "Unlisted") is not None
    assert "0 changed, 2 unchanged" in spare_node.cli("schema-retention", "apply", path).stdout
    assert [change.action for change in changes(spare_node)] == ["apply", "apply", "set"]


@pytest.mark.parametrize(
    ("second", "code"),
    [
        ('[policies.Absent]\nttl = "1d"', 1),
        ('[policies.Other]\nttl = "1s"', 1),
        ('[policies.Other]\ntll = "1d"', 2),
        ("[policies.Other]\nttl = 30", 2),
        ('[policies.Other]\nttl = "1d"\nhash = []', 2),
        ('[policy.Other]\nttl = "1d"', 2),
    ],
)
def test_apply_is_all_or_nothing(node, tmp_path, second, code):
    node.series(ages=range(100))
    node.series("Other", ages=[100])
    (path := tmp_path / "policies.toml").write_text(f'[policies.Series]\nttl = "1d"\n{second}')
    node.cli("schema-retention", "apply", path, code=code)
    assert (policy(node), policy(node, "Other")) == (None, None)


def test_a_named_partition_with_no_rows_is_pointed_out(node):
    node.series(ages=[1])
    said = node.retention_cli("set", "Series", "--ttl", "1d", "--hash", "a", "--hash", "a,b").stdout
    assert 'check the spelling: "a,b"\n' in said


def test_a_policy_is_stored_under_the_names_that_its_settings_declare(monkeypatch):
    monkeypatch.setitem(SETTINGS, "keep_last", SETTINGS["keep_last"]._replace(stored_as="newest"))
    policy = Settings(keep_last=5, hash_ttl_seconds={"a": DAY})
    assert policy.stored()["newest"] == 5
    assert from_stored(json.dumps(policy.stored())) == policy
