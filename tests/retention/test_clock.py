"""A wrong clock may hide a row for a while. It never gets a live one erased, or an expired one served."""

from contextlib import closing

import pytest
from harness import DAY, HOUR, MINUTE, START_SECS, YEAR, LocalNode, changes, ledger

from node.errors import Conflict
from node.wire import routes
from node.wire.rows import Expected, Mutation


@pytest.fixture
def guarded(node):
    node.series(ages=[0, HOUR])
    node.set_retention("Series", "2h")
    node.tick()
    return node


def reboot(node, seconds):
    node.stop()
    node.clock.reboot(seconds)
    node.start()


def step(node):
    return node.status().local_retention.clock_step_secs


@pytest.mark.parametrize("restart", [False, True])
def test_a_jump_ahead_and_back_loses_nothing(guarded, clock, restart):
    clock.jump(YEAR)
    if restart:
        guarded.restart()
    clock.advance(60)
    guarded.tick()
    assert (guarded.count("Series"), step(guarded), guarded.policy_status().reason) == (0, YEAR, "clock")
    clock.jump(-YEAR)
    guarded.tick()
    assert (guarded.count("Series"), step(guarded)) == (2, None)


def test_rows_written_while_the_clock_is_behind_get_the_later_time(guarded, clock):
    clock.jump(-YEAR)
    key = guarded.put("Series", {"host": "b"})
    clock.jump(YEAR)
    assert guarded.sweep().rows_reaped == 0
    assert int(key.range[:20]) == START_SECS


@pytest.mark.parametrize(("jump", "doubted"), [(600, None), (601, 601), (-601, -601)])
def test_a_step_of_up_to_ten_minutes_is_followed(guarded, clock, jump, doubted):
    clock.jump(jump)
    assert step(guarded) == doubted


@pytest.mark.parametrize(("jump", "accepted"), [(7 * DAY - 1, True), (7 * DAY, False)])
def test_only_a_step_under_a_week_is_accepted_after_an_hour(guarded, clock, jump, accepted):
    clock.jump(jump)
    guarded.tick()
    clock.advance(HOUR - 1)
    guarded.restart()
    assert step(guarded) == jump
    clock.advance(1)
    assert step(guarded) == (None if accepted else jump)


def test_a_clock_set_back_serves_no_expired_row(guarded, clock):
    clock.advance(HOUR + 1)
    guarded.restart()
    clock.jump(-START_SECS)
    assert (guarded.count("Series"), guarded.stored()) == (1, 2)


@pytest.mark.parametrize(("pass_time", "left"), [("advance", 0), ("jump", 2)])
def test_a_stopped_node_tells_time_passing_from_a_jump(guarded, clock, pass_time, left):
    guarded.stop()
    getattr(clock, pass_time)(46 * DAY)
    guarded.start()
    guarded.sweep()
    assert (guarded.count("Series"), guarded.stored()) == (0, left)


def test_after_a_reboot_a_gap_hides_at_once_and_erases_after_ten_minutes_with_no_alarm(guarded, clock):
    reboot(guarded, 400 * DAY)
    clock.advance(10 * MINUTE - 1)
    guarded.tick()
    assert (guarded.count("Series"), guarded.stored(), guarded.status().local_retention.clock_wait_secs) == (0, 2, 1)
    guarded.cli("status", "--check")
    clock.advance(1)
    guarded.tick()
    assert guarded.stored() == 0


@pytest.mark.parametrize("at_boot", [40 * DAY, -START_SECS])
def test_a_clock_that_is_put_right_soon_after_a_reboot_costs_nothing(guarded, clock, at_boot):
    reboot(guarded, at_boot)
    clock.advance(5 * MINUTE)
    guarded.sweep()
    clock.jump(-at_boot)
    clock.advance(10 * MINUTE)
    guarded.sweep()
    assert (guarded.count("Series"), step(guarded)) == (2, None)


def test_a_machine_that_boots_with_the_time_it_stopped_at_needs_no_operator(guarded, clock):
    reboot(guarded, 0)
    clock.advance(30)
    clock.jump(20 * DAY)
    guarded.tick()
    clock.advance(10 * MINUTE)
    guarded.tick()
    assert (guarded.stored(), step(guarded)) == (0, None)


@pytest.mark.parametrize(("before", "at_boot"), [(YEAR, 60), (0, 19 * YEAR)])
def test_neither_an_earlier_jump_nor_decades_pass_for_downtime(guarded, clock, before, at_boot):
    clock.jump(before)
    reboot(guarded, at_boot)
    clock.advance(DAY / 48)
    guarded.sweep()
    assert (guarded.stored(), step(guarded)) == (2, before + at_boot)


def test_a_cap_waits_while_the_clock_is_in_doubt(node, clock):
    """By the earlier time the newer row is alive, and would push out the only row that is alive by the later."""
    node.create_schema("Lease", hash_field="id")
    node.set_retention("Lease", keep_last=1)
    node.put("Lease", {"id": "lasting"})
    node.put("Lease", {"id": "brief"}, ttl="1m")
    reboot(node, HOUR)
    assert node.cli("sweep", "--dry-run").stdout.startswith("Dry run: would erase 0 rows")
    node.sweep()
    clock.advance(10 * MINUTE)
    node.sweep()
    assert list(node.query("Lease", include_expired=True)) == [{"id": "lasting"}]


@pytest.mark.parametrize("jump", [2 * YEAR, -START_SECS])
def test_the_audit_keeps_what_was_done_under_a_wrong_clock_for_its_usual_time(guarded, clock, jump):
    clock.jump(jump)
    guarded.set_retention("Series", "3h")
    guarded.delete("Series", "a", START_SECS)
    guarded.restart()
    clock.jump(-jump)
    guarded.tick()
    for days, entries in ((89, 1), (2, 0)):
        clock.advance(days * DAY)
        guarded.tick()
        deletes = [entry for entry in ledger(guarded, "Series") if entry.caller == "user"]
        assert (len(deletes), len(changes(guarded))) == (entries, 2 * entries)


def assert_refused(write):
    with pytest.raises(Conflict, match="The clock reads") as refusal:
        write()
    assert refusal.value.code == "clock_in_doubt"


@pytest.fixture
def sessions(node):
    node.create_schema("Session", hash_field="id")
    node.set_retention("Session", "1d")
    node.series()
    return node


@pytest.mark.parametrize("at_boot", [-START_SECS, -DAY])
def test_a_node_that_has_lost_the_time_takes_only_rows_that_bring_their_own(sessions, clock, at_boot):
    reboot(sessions, at_boot)
    assert_refused(lambda: sessions.put("Session", {"id": "a"}))
    assert_refused(lambda: sessions.import_rows("Session", [{"id": "a"}]))
    assert_refused(lambda: sessions.put("Series", {"host": "a"}))
    assert_refused(lambda: sessions.put("Series", {"host": "a", "time": START_SECS}, ttl="1h"))
    sessions.put("Series", {"host": "a", "time": START_SECS})
    clock.jump(3 * DAY - at_boot)
    sessions.put("Session", {"id": "a"})
    clock.advance(DAY - 1)
    sessions.sweep()
    assert (sessions.count("Session"), sessions.stored()) == (1, 1)


def test_a_home_made_in_1970_names_the_clock_and_follows_it_once_it_is_set(tmp_path, clock):
    clock.jump(60 - START_SECS)
    with closing(LocalNode(tmp_path / "board", clock)) as node:
        node.series()
        assert_refused(lambda: node.put("Series", {"host": "a"}))
        clock.jump(START_SECS - 60)
        assert (int(node.put("Series", {"host": "a"}).range[:20]), step(node)) == (START_SECS, None)
        node.stop()


@pytest.mark.parametrize("ahead", [15 * MINUTE, DAY])
def test_a_moment_ahead_leaves_no_mark_on_later_writes_or_on_a_cap(sessions, clock, ahead):
    sessions.create_schema("Latest", hash_field="id")
    sessions.set_retention("Latest", keep_last=1)
    clock.jump(ahead)
    sessions.put("Session", {"id": "during"})
    assert_refused(lambda: sessions.put("Latest", {"id": "during"}))
    assert_refused(lambda: sessions.put("Session", {"id": "b"}, ttl="last:1"))
    clock.jump(-ahead)
    clock.advance(1)
    assert int(sessions.put("Series", {"host": "a"}).range[:20]) == clock.now


def test_writes_go_on_after_an_ordinary_reboot_and_keep_their_whole_lifetime(sessions, clock):
    sessions.set_retention("Session", keep_last=5)
    reboot(sessions, 3 * DAY)
    sessions.put("Session", {"id": "a"})
    for seconds, rows in ((DAY, 1), (1, 0)):
        clock.advance(seconds)
        sessions.sweep()
        assert sessions.stored("Session") == rows


def test_a_write_never_takes_for_absent_a_row_that_only_one_clock_has_expired(sessions, clock):
    sessions.put("Session", {"id": "long gone", "hits": 1}, ttl="1s")
    sessions.put("Session", {"id": "a", "hits": 1})
    clock.advance(2)
    clock.jump(2 * DAY)

    def change(id, kind, **how):
        return sessions.call(routes.MUTATE, Mutation("Session", kind, {"id": id}, **how))

    assert_refused(lambda: change("a", "update"))
    assert_refused(lambda: change("a", "update", increment={"hits": 1}))
    assert_refused(lambda: change("a", "put", expected=Expected(type="absent", field="hits")))
    assert change("long gone", "update", increment={"hits": 1}).values == {"hits": 1}
    clock.jump(-2 * DAY)
    assert sessions.get("Session", "a") == {"id": "a", "hits": 1}


def test_a_clock_that_is_not_set_cannot_be_accepted(guarded, clock):
    clock.jump(-START_SECS)
    assert "not set" in guarded.cli("sweep", "--accept-clock", "--yes", code=1).stderr


def test_accepting_the_clock_confirms_as_set_does(guarded, clock):
    clock.jump(YEAR)
    assert "--accept-clock" in guarded.cli("sweep").stderr
    assert "would erase 2 rows" in guarded.cli("sweep", "--accept-clock", "--dry-run").stdout
    guarded.cli("sweep", "--accept-clock", code=1)
    assert guarded.stored() == 2
    guarded.cli("sweep", "--accept-clock", "--yes")
    assert (guarded.stored(), step(guarded), changes(guarded)[0].action) == (0, None, "accept-clock")
