"""Packing changes how a series is stored, and nothing that a user can see."""

import json
import random

import pytest
from harness import START_SECS, FakeClock, LocalNode, ledger, problems, run_sql
from odd_rows import CASES, FIRST, ROWS
from packed import exported, packed_rows, pin, stored_bytes

from node.errors import Conflict


@pytest.fixture
def plain(tmp_path):
    """A node that never packs, since it never ticks and is given its rows by `put`."""
    node = LocalNode(tmp_path / "plain", FakeClock())
    yield node
    assert packed_rows(node) == 0
    node.stop()


def without_write_times(node):
    return [line.partition('"_written_at"')[0] for line in exported(node).splitlines()]


@pytest.mark.parametrize("rows", CASES.values(), ids=CASES)
def test_every_value_and_spelling_of_a_time_survives_a_block(node, spare_node, plain, rows):
    for each in (node, spare_node, plain):
        each.create_schema("Series", hash_field="host", time_field="time")
    for part in (rows[:40], rows[100:], rows[40:100]):  # a short block is filled up, and late rows come into others
        for each in (node, plain):
            each.put_many("Series", part)
        node.tick()
        assert not spare_node.import_rows("Series", part).rejected  # which packs as it writes
    assert packed_rows(node) > 50
    assert exported(node) == exported(plain)
    assert json.dumps(list(spare_node.query("Series"))) == json.dumps(list(plain.query("Series")))
    assert sorted(map(json.dumps, node.query("Series"))) == sorted(map(json.dumps, rows)) or len(rows) > plain.stored()

    # Sizes survive too, and so do the rows that a trim or an unpacking leaves.
    (size,) = run_sql(plain.home, "SELECT sum(size) FROM rows WHERE part = 1")[0]
    for each in (node, spare_node, plain):
        assert each.set_retention("Series", max_bytes=size, dry_run=True).impact.rows_taken == 0
        each.set_retention("Series", max_bytes=size - 1, confirm=True)
        assert (each.sweep("Series").rows_reaped, problems(each)) == (1, [])
        each.set_retention("Series", "100y", age_from="written", confirm=True)
    assert (exported(node), packed_rows(node), problems(node)) == (exported(plain), 0, [])


@pytest.mark.parametrize("odd", [None, True, -1.5e-9, "a,b]", [1, [2]], [], {}])
def test_a_point_read_of_a_packed_row_of_many_fields(node, odd):
    node.create_schema("Wide", hash_field="host", time_field="time")
    numbers = [{f"f{field}": row * field / 4 for field in range(10)} for row in range(64)]
    rows = [{"host": "a", "odd": odd, "time": 1_700_000_000 + at, **fields} for at, fields in enumerate(numbers)]
    node.import_rows("Wide", rows)
    node.tick()
    assert packed_rows(node) == len(rows)
    assert [node.get("Wide", "a", row["time"]) for row in rows] == rows


def test_rows_with_nothing_but_their_key_survive_a_block(node):
    node.create_schema("Series", range_field="key")
    rows = [{"key": f"{FIRST + n // 3:020}{('', '#é', '.5x')[n % 3]}"} for n in range(ROWS)]
    node.put_many("Series", [*rows, {"key": "undated"}])
    before = exported(node)
    node.tick()
    assert (packed_rows(node), exported(node), problems(node)) == (ROWS, before, [])


def at(age):
    return START_SECS - age


SCRIPT = f"""
query --schema Series --hash a --since {at(130)} --until {at(60)}
query --schema Series --desc --limit 70
query --schema Series --where v=3
get --schema Series --hash a --range {at(100)}
stats --schema Series --field v --every 1m --by host
partitions --schema Series
put --schema Series {{"host":"a","time":{at(100)},"v":9}}
put --schema Series --replace {{"host":"a","time":{at(101)},"v":9}}
put --schema Series --replace --ttl 10s {{"host":"b","time":{at(20)},"v":9}}
delete --schema Series --hash a --range {at(102)}
delete --schema Series --hash b --since {at(70)} --until {at(60)} --yes
schema-retention pin --schema Series --hash a --range {at(190)}
schema-retention set --schema Series --ttl 180s --grace 10s --dry-run
schema-retention set --schema Series --ttl 180s --grace 10s --yes
query --schema Series --hash a --limit 5
schema-retention explain --schema Series --hash a --range {at(185)}
sweep --dry-run
sweep
schema-retention set --schema Series --keep-last 150 --yes
schema-retention explain --schema Series --hash a --range {at(170)}
sweep
schema-retention set --schema Series --max-bytes 7000 --yes
sweep
schema-retention unpin --schema Series --hash a --range {at(190)} --yes
schema-retention set --schema Series --expires-field v --dry-run
sweep
"""
NOT_ABOUT_ROWS = ("hold_us", "batches", "mutation_id", "elapsed", "bytes", "user_hash")


def answer(node, command):
    def about_rows(fields):
        return {name: value for name, value in fields.items() if not any(word in name for word in NOT_ABOUT_ROWS)}

    documents = node.cli(*command.split(), "--json").stdout.replace("}\n{", "},{")
    return json.loads(f"[{documents}]", object_hook=about_rows)


def test_no_command_can_tell_packed_rows_from_plain_ones(node, plain, spare_node, folder):
    rows = [{"host": hash, "time": at(age), "v": age % 7} for hash in "ab" for age in range(200, 0, -1)]
    for each in (node, plain):
        each.create_schema("Series", hash_field="host", time_field="time")
        each.put_many("Series", rows)
    for command in SCRIPT.strip().splitlines():
        node.runtime.long_jobs.pack(1)
        assert packed_rows(node) > 0.9 * node.stored()
        assert answer(node, command) == answer(plain, command), command
        assert exported(node) == exported(plain), command
    assert node.stored() == 219
    node.cli("backup", "create", folder)
    spare_node.cli("backup", "restore", folder)
    assert (exported(spare_node), problems(node), problems(spare_node)) == (exported(plain), [], [])
    assert max(entry.keys for entry in ledger(node)) <= 64


def test_a_batch_that_fails_leaves_the_packed_rows_that_it_had_overwritten(node):
    node.series(ages=range(100, 0, -1))
    pin(node, "a", at(1))
    before = exported(node)
    with pytest.raises(Conflict, match="pinned"):
        node.put_many("Series", [{"host": "a", "time": at(age), "v": 2} for age in range(90, 0, -1)], replace=True)
    node.set_retention("Series", keep_last=99)
    assert (node.sweep().rows_reaped, exported(node), problems(node)) == (0, before, [])


@pytest.mark.parametrize("then", ["checkpoint", "compact"])
@pytest.mark.parametrize("how", ["sweep", "delete", "overwrite"])
def test_erased_packed_rows_leave_no_bytes(node, how, then):
    node.series()
    # The secrets fill a whole block, and part of the next.
    texts = {age: f"{'SECRET' if age > 100 else 'KEPT'}{age}" for age in range(200, 0, -1)}
    node.import_rows("Series", [{"host": "a", "time": at(age), "text": text} for age, text in texts.items()])
    assert (packed_rows(node), stored_bytes(node.home.path).count(b"SECRET") >= 100) == (200, True)
    if how == "sweep":
        node.set_retention("Series", "100s", confirm=True)
        node.sweep()
    elif how == "delete":
        node.delete_rows("Series", until=at(100), confirm=True)
    else:
        node.put_many("Series", [{"host": "a", "time": at(age)} for age in range(200, 100, -1)], replace=True)
    node.cli("compact") if then == "compact" else node.restart()
    assert (stored_bytes(node.home.path).count(b"SECRET"), stored_bytes(node.home.path).count(b"KEPT") >= 100) == (
        0,
        True,
    )


def test_no_block_has_a_page_to_itself_and_leaves_much_of_it_empty(node):
    node.series()
    noise = random.Random(0)
    node.import_rows("Series", [{"host": "a", "time": at(n), "v": noise.randbytes(66).hex()} for n in range(6400)])
    ((stored, pages),) = run_sql(node.home, "SELECT sum(payload), sum(pgsize) FROM dbstat WHERE name = 'block_bodies'")
    assert (packed_rows(node), stored / pages > 0.75) == (6400, True)
