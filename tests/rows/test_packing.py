"""Packing changes how a series is stored, and nothing that a user can see."""

import json
from datetime import datetime, timedelta, timezone

import pytest
import zstandard
from harness import DAY, START_SECS, FakeClock, LocalNode, ledger, problems, run_sql
from packed import exported, packed_rows, pin

from node.errors import Conflict

ROWS = 150
FIRST = START_SECS - 1000


def iso(n, hours=0, **options):
    return datetime.fromtimestamp(FIRST + n, timezone(timedelta(hours=hours))).isoformat(**options)


TIMES = {
    "seconds": lambda n: FIRST + n,
    "milliseconds": lambda n: FIRST * 10**3 + n * n,
    "microseconds": lambda n: FIRST * 10**6 + n,
    "nanoseconds": lambda n: FIRST * 10**9 + 7 * n,
    "whole nanoseconds": lambda n: (FIRST + n) * 10**9,
    "gaining a digit": lambda n: 10**9 - 70 + n,
    "floats": lambda n: FIRST + n / 4,
    "whole floats among integers": lambda n: FIRST + (float(n) if n % 50 == 9 else n),
    "digits as text": lambda n: str(FIRST + n),
    "Z": lambda n: iso(n).replace("+00:00", "Z"),
    "a space and no zone": lambda n: iso(n, sep=" ")[:19],
    "an offset": lambda n: iso(n, -3.5),
    "an offset of under an hour": lambda n: iso(n, -0.5).replace("-00:30", "-0030"),
    "an offset that changes": lambda n: iso(n, 1 + n // 100),
    "three decimals": lambda n: iso(n / 8, timespec="milliseconds"),
    "decimals where needed": lambda n: iso(n / 8),
    "nine decimals": lambda n: f"{iso(0)[:19]}.{n * 333:09}Z",
    "a day each": lambda n: iso(-n * DAY)[:10],
    "all equal": lambda n: FIRST,
    "equal in threes": lambda n: iso(n // 3),
}
VALUES = [
    0,
    1,
    1.0,
    True,
    None,
    -0.0,
    2**63 - 1,
    2**64 - 1,
    -(2**63),
    10**40,
    0.1 + 0.2,
    5e-324,
    1.7976931348623157e308,
]
VALUES += [1e22, "", "1", "[]", 'a "line"\nand\\a\0b\u2028é😀', [], {}, [[1.0, {"b": None, "a": []}]]]
FIELDS = {
    "none": lambda n: {},
    "odd values": lambda n: {"v": VALUES[n % len(VALUES)], "w": VALUES[n // 7 % len(VALUES)]},
    "odd flat values": lambda n: {"v": VALUES[n % (len(VALUES) - 3)]},
    "mixed shapes": lambda n: [{}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": None}][n % 4],
    "a change of shape": lambda n: {f"v{n // 50}": n},
    "over 256 shapes": lambda n: {f"v{n}": n},
    "wide rows": lambda n: {f"v{column}": n for column in range(300)},
    "rows either side of the largest": lambda n: {"text": "x" * (4000 + n)},
    "a number as the hash": lambda n: {"host": 7 if n % 3 else "7"},
}
CASES = {f"times: {name}": [{"host": "é", "time": time(n)} for n in range(ROWS)] for name, time in TIMES.items()}
CASES |= {
    f"fields: {name}": [{"host": "a", "time": FIRST + n} | fields(n) for n in range(2 * ROWS)]
    for name, fields in FIELDS.items()
}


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


def blocks_in(data):
    """What each zstd frame anywhere in these bytes holds, be it in a live page or not."""
    magic = zstandard.FRAME_HEADER
    for after in data.split(magic)[1:]:
        try:
            yield zstandard.ZstdDecompressor().decompressobj().decompress(magic + after)
        except zstandard.ZstdError:
            continue


@pytest.mark.parametrize("then", ["checkpoint", "compact"])
@pytest.mark.parametrize("how", ["sweep", "delete", "overwrite"])
def test_erased_packed_rows_leave_no_bytes(node, how, then):
    def contents():
        files = [path.read_bytes() for path in node.home.path.rglob("*") if path.is_file()]
        return b"".join(part for data in files for part in (data, *blocks_in(data)))

    node.series()
    # The secrets fill a whole block, and part of the next.
    texts = {age: f"{'SECRET' if age > 100 else 'KEPT'}{age}" for age in range(200, 0, -1)}
    node.import_rows("Series", [{"host": "a", "time": at(age), "text": text} for age, text in texts.items()])
    assert (packed_rows(node), contents().count(b"SECRET") >= 100) == (200, True)
    if how == "sweep":
        node.set_retention("Series", "100s", confirm=True)
        node.sweep()
    elif how == "delete":
        node.delete_rows("Series", until=at(100), confirm=True)
    else:
        node.put_many("Series", [{"host": "a", "time": at(age)} for age in range(200, 100, -1)], replace=True)
    node.cli("compact") if then == "compact" else node.restart()
    assert (contents().count(b"SECRET"), contents().count(b"KEPT") >= 100) == (0, True)
