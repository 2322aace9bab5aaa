"""Which rows a cap counts, and what becomes of a byte cap's pass when others write between its slices."""

import random

import pytest
from harness import DAY, HOUR, MINUTE, START_SECS, ledger, problems
from packed import packed_rows, pin

from node.errors import NodeError, TooLarge

ROW_BYTES = len("a") + 20 + len(f"[{START_SECS}]")


def row(age, hash="a", **fields):
    return {"host": hash, "time": START_SECS - age, **fields}


def test_a_row_larger_than_the_byte_cap_is_refused_however_it_comes(node):
    node.series(ages=[3, 2])
    node.set_retention("Series", max_bytes=1000)
    large = row(1, text="x" * 1000)
    for write in (node.put, node.merge, lambda name, fields: node.put_many(name, [row(0), fields])):
        with pytest.raises(TooLarge, match="may hold only") as refusal:
            write("Series", large)
        assert "--max-bytes" in refusal.value.hint
    report = node.import_rows("Series", [large, *(row(-n, text="") for n in range(20))])
    assert (report.imported, [each.index for each in report.rejections]) == (20, [0])
    assert (node.sweep().rows_reaped, node.stored()) == (0, 22)


@pytest.mark.parametrize("size", [3000, 9000], ids=["packed", "plain"])
def test_a_stored_row_that_is_larger_than_the_cap_goes_alone(node, size):
    node.series(ages=range(40, 0, -1))
    node.put("Series", row(1.5, text="x" * size))
    node.tick()
    assert node.set_retention("Series", max_bytes=2000, confirm=True).impact.rows_taken == 1
    assert (node.sweep().rows_reaped, node.ages(), problems(node)) == (1, list(range(40, 0, -1)), [])


@pytest.mark.parametrize("cap", [{"keep_last": 30}, {"max_bytes": 30 * ROW_BYTES}], ids=str)
def test_rows_over_ten_minutes_ahead_count_only_once_their_time_comes(node, clock, cap):
    ahead = range(-10 * MINUTE - 1, -10 * MINUTE - 21, -1)
    node.series(ages=[*range(30, 0, -1), -10 * MINUTE, *ahead])
    node.tick()
    assert packed_rows(node) == 51
    node.set_retention("Series", confirm=True, **cap)
    assert (node.sweep().rows_reaped, node.ages()[0], node.stored()) == (1, 29, 50)
    clock.advance(5)
    assert (node.sweep().rows_reaped, node.ages()[0], node.stored()) == (5, 29, 45)
    clock.advance(HOUR)
    assert (node.sweep().rows_reaped, node.stored(), problems(node)) == (15, 30, [])


@pytest.mark.parametrize("seed", range(6))
def test_a_byte_cap_takes_only_rows_that_are_over_it_whatever_happens_between_slices(
    node, clock, one_batch_a_turn, monkeypatch, seed
):
    """After each slice, the rows that are newer than each erased one must have filled the cap, as things then stood."""
    monkeypatch.setattr("node.store.expiry.byte_cap._LEAST_WORK", 40 if seed < 4 else 256)
    chance, hashes, kept = random.Random(seed), "abcdef" if seed < 4 else list(map(chr, range(33, 127))), 300
    free_ages = chance.sample(range(1, 50_000), 20_000)
    node.create_schema("Series", hash_field="host", time_field="time")
    node.import_rows("Series", [row(free_ages.pop(), chance.choice(hashes)) for _ in range(1500)])
    node.tick()
    node.set_retention("Series", "1d", grace_seconds=30 * DAY, max_bytes=kept * ROW_BYTES, confirm=True)
    pinned, newest = set(), 0

    def stored():
        return {(START_SECS - each["time"], each["host"]) for each in node.query("Series", include_expired=True)}

    def interfere(rows):
        nonlocal newest
        hash, (age, its_hash) = chance.choice(hashes), chance.choice(sorted(rows - pinned)[:kept])
        match chance.randrange(14 if seed % 2 else 40):
            case 0:
                node.delete("Series", its_hash, START_SECS - age)
            case 1:
                pin(node, its_hash, START_SECS - age)
                pinned.add((age, its_hash))
            case 2:
                node.runtime.long_jobs.pack(1)
            case 3:
                node.import_rows("Series", [row(free_ages.pop(), hash) for _ in range(20)])
            case 4 if newest > -500:
                node.import_rows("Series", [row(newest := newest - 1, hash) for _ in range(20)])
            case 5:
                node.put_many("Series", [row(free_ages.pop() + away, hash) for away in (2 * DAY, -2 * DAY)])
            case 6:
                with pytest.raises(NodeError):  # which rolls back the overwriting of the first row
                    node.put_many("Series", [row(age, its_hash, v=1), row(0, text="x" * 20_000)], replace=True)
            case 7:
                clock.advance(2)

    def counted(rows):
        return sorted(each for each in rows - pinned if -HOUR < each[0] < DAY)

    before = stored()
    for _ in range(150):
        is_running, after = node.one_round(), stored()
        assert before - after <= set(counted(before)[kept:])
        interfere(after)
        before = stored()
        if not is_running:
            break
    node.sweep()
    assert (counted(stored()), problems(node)) == (counted(before)[:kept], [])
    assert {entry.reason for entry in ledger(node)} <= {"max-bytes", "delete"}


def test_a_late_write_does_not_hide_a_partition_from_a_byte_caps_plan(node, one_batch_a_turn):
    hashes = [f"{n:03}" for n in range(300)]
    node.create_schema("Series", hash_field="host", time_field="time")
    node.import_rows("Series", [row(age - n, hash) for n, hash in enumerate(hashes) for age in (2000, 1000)])
    node.set_retention("Series", max_bytes=300 * (ROW_BYTES + 2), confirm=True)
    assert (node.one_round(), node.stored()) == (True, 600)
    node.put_many("Series", [row(3000, hash) for hash in hashes[200:]])
    node.tick()
    assert node.ages() == list(range(1000, 700, -1))
