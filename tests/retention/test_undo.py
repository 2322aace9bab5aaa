"""A change that takes live rows and was not confirmed can be undone before it costs anything."""

import shlex

import pytest
from harness import DAY, MINUTE, YEAR

UNDO = "lastdb schema-retention undo --schema Series"


@pytest.fixture
def slipped(node):
    """Meant as 90 days, which would take no row."""
    node.series(ages=[day * DAY + DAY // 2 for day in range(15)])
    node.set_retention("Series", "100d")
    node.tick()
    node.output = node.retention_cli("set", "Series", "--ttl", "9d").stdout
    return node


def stored_after(node, seconds):
    node.clock.advance(seconds)
    node.tick()
    return node.stored()


def run(node, line):
    return node.cli(*shlex.split(line)[1:])


def test_an_unconfirmed_change_hides_at_once_and_erases_after_ten_minutes_through_restarts(slipped):
    assert (slipped.count("Series"), stored_after(slipped, MINUTE)) == (9, 15)
    slipped.runtime.store.close()  # a crash: only what the change itself stored is left
    slipped.start()
    assert stored_after(slipped, 9 * MINUTE - 1) == 15
    status = slipped.policy_status()
    assert (status.state, status.reason, status.lag_secs, status.next_run_secs) == ("waiting", "undo window", 0, 1)
    slipped.cli("status", "--check")
    assert stored_after(slipped, 1) == 9
    assert "no unconfirmed change" in slipped.retention_cli("undo", "Series", code=1).stderr


def test_the_command_and_status_say_when_erasure_starts_and_what_to_do(slipped):
    for text in (slipped.output, slipped.cli("status").stdout, slipped.retention_cli("get", "Series").stdout):
        assert all(part in text for part in ("before 2027-01-15T08:10:00Z", UNDO, "lastdb sweep --schema Series"))


def test_undo_goes_back_past_a_second_slip(slipped):
    slipped.set_retention("Series", "8d", keep_last=7)
    assert "7 unswept rows visible again" in run(slipped, UNDO).stdout
    view = slipped.get_retention("Series")
    assert (view.retention_policy.given(), view.undo) == ({"ttl_seconds": 100 * DAY, "age_from": "key"}, None)
    assert stored_after(slipped, DAY) == 15


def test_a_correction_that_still_takes_rows_keeps_the_window(slipped):
    slipped.set_retention("Series", "12d")
    assert (stored_after(slipped, MINUTE), stored_after(slipped, 9 * MINUTE)) == (15, 12)


@pytest.mark.parametrize("line", ["lastdb sweep", "lastdb schema-retention set --schema Series --ttl 9d --yes"])
def test_a_sweep_or_a_confirmation_starts_erasure_now(slipped, line):
    assert "would erase 6 rows" in slipped.cli("sweep", "--dry-run").stdout
    assert stored_after(slipped, 1) == 15
    run(slipped, line)
    assert stored_after(slipped, 0) == 9


def test_a_sweep_that_a_pause_stopped_leaves_the_window(slipped):
    slipped.retention_cli("pause", "Series")
    slipped.cli("sweep", code=1)
    slipped.retention_cli("resume", "Series")
    assert stored_after(slipped, MINUTE) == 15


@pytest.mark.parametrize(("settings", "window"), [({"ttl": "100s"}, 10), ({"keep_last": 2}, 10 * MINUTE)])
def test_the_window_is_a_tenth_of_a_short_lifetime(node, settings, window):
    node.series(ages=[0, 1, 200])
    node.set_retention("Series", **settings)
    assert (stored_after(node, window - 1), stored_after(node, 1)) == (3, 2)


def test_a_slip_stops_a_pass_that_is_under_way(node, one_batch_a_turn):
    node.series(ages=[*range(10), *range(DAY, DAY + 5), *range(YEAR, YEAR + 200)])
    node.set_retention("Series", "30d", confirm=True)
    assert node.one_round()
    node.set_retention("Series", "12h")
    left = node.stored()
    assert stored_after(node, MINUTE) == left > 15


def test_an_unconfirmed_unpin_is_undone_by_the_pin_that_it_names(node):
    node.series(ages=[0, 1, 40 * DAY])
    node.retention_cli("pin", "Series", "--hash", "a")
    node.set_retention("Series", "30d")
    output = node.retention_cli("unpin", "Series", "--hash", "a").stdout
    assert stored_after(node, MINUTE) == 3
    run(node, output.split("To undo it: ")[1].splitlines()[0])
    assert (node.policy_status().undo, stored_after(node, DAY)) == (None, 3)


def test_a_slip_made_under_a_clock_far_ahead_gets_its_ten_minutes_and_no_more(slipped, clock):
    run(slipped, UNDO)
    clock.jump(YEAR)
    assert slipped.set_retention("Series", "9d").impact.rows_taken == 6
    clock.jump(-YEAR)
    assert [stored_after(slipped, seconds) for seconds in (0, 10 * MINUTE - 1, 1)] == [15, 15, 9]
