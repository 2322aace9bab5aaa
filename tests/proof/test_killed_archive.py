import random
import shutil
import signal
import time
from contextlib import closing
from itertools import count

from archives import archived, exported
from harness import DAY, HOUR, LocalNode, ledger, problems, run_sql, wait_for
from killing import is_killed_at

from node.system.clock import Clock


def test_a_sweep_killed_at_any_step_leaves_each_row_in_the_archive_once(tmp_path, folder):
    template, now = tmp_path / "template", int(time.time())
    node = LocalNode(template, Clock())
    with closing(node.runtime):
        node.create_schema("Series", hash_field="host", time_field="time")
        ages = range(3 * DAY, 5 * DAY, HOUR)
        node.import_rows("Series", [{"host": host, "time": now - age} for host in "abc" for age in (*ages, HOUR)])
        node.set_retention("Series", "1d", archive=str(folder), confirm=True)
        before = exported(node)

    sent_but_not_erased = 0
    for step in count():
        for date in folder.glob("schema=*/date=*"):
            shutil.rmtree(date)
        was_killed = is_killed_at(step, home := shutil.copytree(template, tmp_path / f"home-{step}"), "sweep")
        node = LocalNode(home, Clock())
        with closing(node.runtime):
            sent, stored = archived(folder), exported(node)
            assert all(row in sent or row in stored for row in before)
            sent_but_not_erased += any(row in stored for row in sent)
            # More rows are due by then, so the files that it would send again are not the same.
            node.set_retention("Series", "1m", confirm=True)
            node.sweep()
            assert (archived(folder), node.stored(), problems(node)) == (before, 0, [])
            assert list(folder.rglob("*.partial")) == []
        if not was_killed:
            break
    assert sent_but_not_erased >= 3


def test_a_daemon_killed_as_it_archives_sends_each_row_once(real, place):
    daemon = real.start()
    client, numbers, moments, now = daemon.client, count(), random.Random(0), int(time.time())
    client.create_schema("S", hash_field="host", time_field="time")
    client.set_retention("S", "1d", archive=str(place), batch_size=4)
    for round in range(4):
        rows = [{"host": f"{round}-{n % 20}", "time": now - 2 * DAY - n * 200, "n": next(numbers)} for n in range(3000)]
        client.import_rows("S", rows)
        reaped = client.status().local_retention.rows_reaped
        client.set_retention("S", f"{DAY + round + 1}s", confirm=True)  # which starts a pass
        wait_for(lambda reaped=reaped: client.status().local_retention.rows_reaped > reaped)
        time.sleep(moments.uniform(0, 0.03))  # the random moment, and not a wait for anything
        daemon.stop(signal.SIGKILL)
        daemon.start()
    wait_for(lambda: client.count("S", include_expired=True) == 0)
    assert sorted(row["n"] for row in archived(place)) == list(range(12_000))
    assert (sum(entry.keys for entry in ledger(client, "S")), problems(client)) == (12_000, [])
    assert run_sql(daemon.home, "SELECT * FROM archive_receipts") == []
