"""Rows of a time series that share a time: each is kept, in order, and repeating an input changes nothing."""

import random

import pytest
from harness import DAY, START_SECS, changes, ledger, problems

from node.api import inputs
from node.api.crowds import Crowd
from node.errors import Conflict, Invalid
from node.store import RowWriter
from node.wire import retention, routes, rows
from node.wire.base import Key

KEY = f"{START_SECS:020}"


@pytest.fixture(autouse=True)
def series(node):
    node.series()


def lines(values, time=START_SECS):
    return [{"host": "a", "time": time, "v": value} for value in values]


def values(node):
    return [row["v"] for row in node.query("Series", include_expired=True)]


def exported(node):
    return [row for page in node.export_pages("Series") for row in page.rows]


def by_rows(node, many, replace, resume):
    return node.import_rows("Series", many, replace=replace, resume=resume)


def by_columns(node, many, replace, resume):
    columns = {name: [row[name] for row in many] for name in many[0]}
    return node.call(routes.IMPORT, rows.Import("Series", [], replace, columns, resume))


def by_batch(node, many, replace, resume):
    mutations = [rows.Mutation("Series", "put", row, replace=replace) for row in many]
    return node.call(routes.MUTATE_BATCH, rows.MutationBatch(mutations, resume=resume))


every_way = pytest.mark.parametrize("way", [by_rows, by_columns, by_batch])


def send(node, way, many, size=10_000, replace=False):
    """One input, in parts of `size` rows. Returns how many were unchanged, replaced and erased."""
    replies = []
    for start in range(0, len(many), size):
        replies.append(way(node, many[start : start + size], replace, replies[-1].resume if replies else None))
        node.clock.advance(us=1000)
    return tuple(sum(getattr(reply, name) for reply in replies) for name in ("unchanged", "replaced", "erased"))


@every_way
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_log_is_kept_whole_and_in_order_however_it_is_split_and_repeated(node, way, size):
    draw = random.Random(size)
    times = [START_SECS, START_SECS + 0.5, f"{START_SECS}.500000001", START_SECS + 1]
    log = [{"host": draw.choice("ab"), "time": draw.choice(times), "v": draw.choice("xyz")} for _ in range(150)]
    assert send(node, way, log[:100], size) == (0, 0, 0)  # cut short, or a file that has since grown
    assert send(node, way, log, size) == (100, 0, 0)
    before = exported(node)
    assert list(node.query("Series")) == sorted(log, key=lambda row: (row["host"], times.index(row["time"])))
    assert send(node, way, log, 11) == (150, 0, 0)
    assert exported(node) == before
    assert problems(node) == []


@every_way
@pytest.mark.parametrize("count", [2, 50])
def test_a_part_whose_reply_was_lost_can_be_sent_again(node, way, count):
    resume = way(node, lines("x" * count), False, None).resume
    node.clock.advance(1)
    assert [way(node, lines("xxy"), False, resume).unchanged for _ in range(2)] == [0, 3]
    assert values(node) == list("x" * count + "xxy")


def test_a_single_put_joins_its_time_unless_it_is_there_already(node):
    keys = [node.put("Series", row).range for row in lines("xyx")]
    assert keys == [KEY, f"{KEY}#n0000001", KEY]
    assert node.call(routes.MUTATE, rows.Mutation("Series", "put", lines("y", "2027-01-15T08:00Z")[0])).unchanged


def test_a_row_is_overwritten_only_on_request_and_the_reply_counts_it(node):
    node.put_many("Series", lines("abc"))
    by_key = rows.Mutation("Series", "put", lines("B")[0], Key("a", f"{KEY}#n0000001"))
    merge = rows.Mutation("Series", "update", lines("A")[0])
    assert node.call(routes.MUTATE_BATCH, rows.MutationBatch([by_key, merge])).replaced == 2
    assert values(node) == list("ABc")
    reply = node.call(routes.MUTATE, rows.Mutation("Series", "put", lines("z")[0], replace=True))
    assert (reply.existed, reply.erased, values(node)) == (True, 2, ["z"])
    assert {entry.reason for entry in ledger(node)} == {"replace"}


@every_way
@pytest.mark.parametrize("size", [1, 2, 10])
@pytest.mark.parametrize("old", ["", "x", "xyyz", "abcdefg"])
def test_replace_leaves_just_the_rows_of_its_input(node, way, size, old):
    node.put_many("Series", lines(old) + lines("k", START_SECS + 1))
    for _ in range(2):
        send(node, way, lines("xyyz"), size, replace=True)
        assert values(node) == list("xyyzk")


def test_replace_loses_no_row_of_its_input_when_the_token_is_full(node, clock, monkeypatch):
    monkeypatch.setattr(inputs, "_MOST_MATCHED_RANGES", 2)
    firsts = [lines("x", START_SECS + n)[0] for n in range(5)]
    for row in firsts:
        node.put("Series", row)
        clock.advance(1)
    send(node, by_rows, firsts + [row | {"v": "y"} for row in firsts], 5, replace=True)
    assert values(node) == list("xy" * 5)


def test_digest_keys_stay_and_their_file_adds_only_the_rows_that_were_dropped(node):
    old = [lines(v)[0] | {"_key": {"hash": "a", "range": KEY + end}} for v, end in [("x", ""), ("y", "#" + "f" * 16)]]
    node.import_rows("Series", old)
    assert send(node, by_rows, lines("xyy")) == (2, 0, 0)
    assert [row["_key"]["range"][20:] for row in exported(node)] == ["", "#" + "f" * 16, "#n0000001"]


def test_a_time_whose_first_row_is_gone_still_matches_and_keeps_its_order(node):
    node.put_many("Series", lines("xy"))
    node.delete("Series", "a", KEY)
    assert send(node, by_columns, lines("yz")) == (1, 0, 0)
    assert values(node) == list("yz")


@pytest.mark.parametrize("leave_out", [None, "_key", "_written_at"])
def test_the_exports_of_two_nodes_merge_without_losing_a_row(node, spare_node, clock, leave_out):
    node.put_many("Series", lines("xy"))
    clock.advance(1)
    spare_node.series()
    spare_node.put_many("Series", lines("zzz"))
    other = [{name: value for name, value in row.items() if name != leave_out} for row in exported(spare_node)]
    assert [send(node, by_rows, other, 1)[0] for _ in range(2)] == [0, 3]
    assert values(node) == list("xyzzz")


def test_exports_that_overlap_add_each_row_once(node, spare_node):
    spare_node.series()
    spare_node.put_many("Series", lines("zz"))
    assert send(node, by_rows, exported(spare_node) * 2) == (2, 0, 0)


@every_way
def test_joining_a_crowded_time_does_not_read_it_again(node, way, monkeypatch):
    def counting(real):
        return lambda *arguments: steps.append(1) or real(*arguments)

    steps = []
    monkeypatch.setattr(RowWriter, "fields", counting(RowWriter.fields))
    monkeypatch.setattr(Crowd, "first_equal", counting(Crowd.first_equal))
    many = lines([n % 7 for n in range(2000)])
    send(node, way, many, 20)
    assert send(node, way, many, 20) == (2000, 0, 0)
    assert len(steps) < 10 * len(many)


def test_a_crowded_time_notices_rows_that_were_erased_or_overwritten(node):
    node.put_many("Series", lines(range(50)))
    node.put("Series", lines([50])[0])
    node.set_retention("Series", keep_last=49, confirm=True)
    node.sweep()
    node.call(routes.MUTATE, rows.Mutation("Series", "put", lines(["new"])[0], Key("a", f"{KEY}#n0000002")))
    assert send(node, by_batch, lines([0, 2, "new", 3])) == (2, 0, 0)
    assert values(node) == ["new", *range(3, 51), 0, 2]


def test_a_resume_that_the_node_did_not_give_is_refused(node):
    for resume in ("nonsense", "kpEBkA==", "é"):
        with pytest.raises(Invalid, match="resume"):
            node.import_rows("Series", lines("x"), resume=resume)


def test_a_pin_by_time_covers_every_row_of_it_and_a_pin_by_key_one(node, clock):
    node.put_many("Series", lines("abc") + lines("d", START_SECS + 0.5) + lines("ef", START_SECS + 1))
    node.set_retention("Series", "1h")
    said = node.retention_cli("pin", "Series", "--hash", "a", "--range", "2027-01-15T08:00:00Z").stdout
    assert "(3 rows)" in said
    assert [change.action for change in changes(node)].count("pin") == 1
    node.retention_cli("pin", "Series", "--hash", "a", "--range", f"{START_SECS + 1:020}")
    with pytest.raises(Conflict, match="pinned"):
        node.put("Series", lines("z")[0], replace=True)
    clock.advance(DAY)
    node.sweep()
    assert values(node) == list("abce")
    unpin = retention.SetPin("Series", False, Key("a", str(START_SECS)), confirm_expire_existing=True)
    assert node.call(routes.PIN, unpin).impact.rows_taken == 3
    node.sweep()
    assert (values(node), problems(node)) == (["e"], [])
