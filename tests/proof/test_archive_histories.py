"""Through random histories, every row that the sweep erases is in the archive, once."""

import json
import random
import threading
from collections import Counter
from contextlib import suppress

import pytest
from archives import archived
from harness import DAY, HOUR, problems

from node.archive import shipping
from node.errors import Conflict
from node.wire import routes
from node.wire.base import Key
from node.wire.retention import SetPin, Sweep

POLICIES = [{"ttl": "1h"}, {"ttl": "2d"}, {"ttl": "1y"}, {"keep_last": 5}, {"keep_last": 500}, {"max_bytes": "4KB"}]


def lines(rows):
    return Counter(json.dumps(row, sort_keys=True) for row in rows)


class History:
    """Each method whose name is in STEPS is one thing that can happen."""

    STEPS = ("load", "load", "edit", "delete", "pin", "change_policy", "wait", "restart", *["begin_sweep"] * 4, "sweep")

    def __init__(self, node, folder, seed):
        self.node, self.folder, self.chance = node, folder, random.Random(seed)
        self.swept, self.edits = Counter(), 0

    def stored(self):
        return [row for page in self.node.export_pages("Series", include_expired=True) for row in page.rows]

    def load(self):
        host, start = self.chance.choice("abc"), self.node.clock.now - self.chance.randrange(4 * DAY)
        rows = [{"host": host, "time": start - n * 600} for n in range(self.chance.choice([3, 90]))]
        self.node.import_rows("Series", rows, replace=True)

    def edit(self):
        """The rows keep their keys and write times."""
        self.edits += 1
        rows = [row | {"edit": self.edits} for row in self.stored() if self.chance.random() < 0.2]
        self.node.import_rows("Series", rows, replace=True)

    def delete(self):
        with suppress(Conflict):  # a pin
            self.node.delete_rows("Series", self.chance.choice("abc"), since="3d", confirm=True)

    def pin(self):
        pinned = self.chance.random() < 0.4
        self.node.call(routes.PIN, SetPin("Series", pinned, Key("a"), confirm_expire_existing=True))

    def change_policy(self):
        self.node.set_retention("Series", archive=str(self.folder), confirm=True, **self.chance.choice(POLICIES))

    def wait(self):
        self.node.clock.advance(self.chance.choice([HOUR, DAY]))

    def restart(self):
        self.node.restart()

    def begin_sweep(self):
        self._sweeping(self.node.one_round)

    def sweep(self):
        self._sweeping(self.node.sweep)

    def _sweeping(self, act):
        before = lines(self.stored())
        act()
        for thread in threading.enumerate():
            if thread.name == "archive":  # so that a seed always gives the same history
                thread.join()
        self.swept += before - lines(self.stored())
        in_archive = lines(archived(self.folder))
        assert self.swept <= in_archive
        assert set(in_archive.values()) <= {1}


@pytest.mark.parametrize("seed", range(6))
def test_no_history_erases_a_row_unsent_or_sends_one_twice(node, folder, monkeypatch, one_batch_a_turn, seed):
    monkeypatch.setattr(shipping, "MOST_ROWS", 100)
    node.create_schema("Series", hash_field="host", time_field="time")
    node.set_retention("Series", "1d", archive=str(folder))
    history = History(node, folder, seed)
    for step in history.chance.choices(History.STEPS, k=80):
        getattr(history, step)()
    history.sweep()
    history.sweep()  # the first may only have finished a pass that was under way
    assert history.swept
    assert (node.call(routes.SWEEP, Sweep(dry_run=True)).rows_reaped, problems(node)) == (0, [])
