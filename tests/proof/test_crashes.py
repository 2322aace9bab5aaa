"""The real daemon, killed or robbed of its files at seeded random moments. With LASTDB_SOAK=1, 500 kills."""

import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, cycle, islice

import pytest
from harness import DAY, HOUR, ledger, problems, wait_for

from node.client import Client
from node.errors import Unavailable
from node.transport import Disconnected
from node.wire import disk, routes

TESTS, ROUNDS = (50, 10) if os.environ.get("LASTDB_SOAK") == "1" else (7, 3)
BACKLOG_ROWS, AGED_ROWS, BATCH_ROWS = 2000, 6000, 20
# Each keeps every row of Aged, but the shorter ones would take them all if they met the stamps of a longer one.
POLICIES = [("key", 30 * DAY), ("field:seen", 5 * DAY), ("written", DAY)]


class DaemonClient(Client):
    """Once the daemon is dead, a plain client would open the home itself, and recover it first."""

    def _ask_in_process(self, route, body):
        raise Disconnected


class Trial:
    """Work on one home, and a record of what the daemon acknowledged."""

    def __init__(self, real, seed):
        self.real, self.client, self.random = real, real.client, random.Random(seed)
        self.folder = str(real.home.path.with_name("backups"))
        self.now, self.numbers = int(time.time()), count()
        self.written, self.deleted, self.chunked, self.backups = set(), set(), set(), set()
        self.overdue, self.unanswered_overdue = 0, 0
        self.rolled, self.unanswered_rolled = 0, 0
        self.policies, self.possible_policies = cycle(POLICIES), []
        self.client.create_schema("Live", hash_field="batch", range_field="n")
        for name in ("Old", "Aged", "Raw", "Rolling", "Rolled"):
            self.client.create_schema(name, hash_field="host", time_field="time")
        self.client.set_retention("Old", "1h", batch_size=2)
        self.client.set_retention("Rolling", "1h", batch_size=7, roll_up="1m", into="Rolled")
        self.client.set_retention("Raw", "30d")
        self.client.import_rows("Aged", self.rows(AGED_ROWS, 10 * DAY, seen=self.now - 3 * DAY))
        self.reindex(self.client)
        self.chunk_put(self.client)

    def rows(self, many, age, **fields):
        start = self.now - age - next(self.numbers) % 1000
        return [{"host": f"{next(self.numbers) // 500}", "time": start - n, **fields} for n in range(many)]

    def writes(self, client):
        batch = str(next(self.numbers))
        client.put_many("Live", [{"batch": batch, "n": n, "text": batch * 20} for n in range(BATCH_ROWS)])
        self.written.add(batch)
        client.put("Live", {"batch": "doomed", "n": batch})
        client.delete("Live", "doomed", batch)
        self.deleted.add(batch)

    def drain(self, client):
        self.unanswered_overdue = BACKLOG_ROWS
        imported = client.import_rows("Old", self.rows(BACKLOG_ROWS, DAY)).imported
        self.overdue, self.unanswered_overdue = self.overdue + imported, 0
        client.sweep("Old")

    def rollup(self, client):
        self.unanswered_rolled = BACKLOG_ROWS
        imported = client.import_rows("Rolling", self.rows(BACKLOG_ROWS, DAY, load=3)).imported
        self.rolled, self.unanswered_rolled = self.rolled + imported, 0
        client.sweep("Rolling")

    def backup(self, client):
        self.backups = {client.call(routes.BACKUP, disk.CreateBackup(self.folder, keep=2)).backup.id}

    def compaction(self, client):
        client.call(routes.COMPACT, disk.Compact())

    def chunk_put(self, client):
        # Half of them have expired, so that files are being removed as well as written.
        host, ages = str(next(self.numbers)), [hours * HOUR + days * DAY for hours in range(4) for days in (0, 60)]
        client.put_samples("Raw", host, [{"time": self.now - age} for age in ages])
        self.chunked.add(host)
        client.sweep("Raw")

    def reindex(self, client):
        age_from, ttl_seconds = policy = next(self.policies)
        self.possible_policies.append(policy)
        client.set_retention("Aged", age_from=age_from, ttl_seconds=ttl_seconds)
        self.possible_policies = [policy]

    def interrupt(self, work, end_it):
        """Repeats `work` beside a writer, and calls `end_it` in the middle. Returns the daemon's exit status."""
        clients = [DaemonClient(self.real.home.path) for _ in range(2)]

        def repeat(step, client):
            with client, pytest.raises(Unavailable) as end:  # noqa: PT012
                while True:
                    step(client)
            assert end.value.code in ("disconnected", "stopping", "displaced")

        before = len(self.written)
        with ThreadPoolExecutor() as pool:
            workers = [pool.submit(repeat, *each) for each in zip((self.writes, work), clients, strict=True)]
            try:
                wait_for(lambda: len(self.written) > before or any(worker.done() for worker in workers))
                time.sleep(self.random.uniform(0, 0.25))  # the random moment, and not a wait for anything
            finally:
                status = end_it()
        for worker in workers:
            worker.result()
        return status

    def check(self):
        client = self.client
        assert problems(client) == []
        self.check_writes()
        self.check_backups()
        self.check_rollup()
        policy = client.get_retention("Aged").retention_policy
        assert (policy.age_from or "key", policy.ttl_seconds) in self.possible_policies

        # Nobody asks for this sweep.
        wait_for(lambda: client.count("Old", include_expired=True) == 0)
        audited = sum(entry.keys for entry in ledger(client, "Old"))
        assert self.overdue <= audited <= self.overdue + self.unanswered_overdue  # an import may be cut short
        self.overdue, self.unanswered_overdue = audited, 0

        assert client.sweep().ok
        assert client.count("Aged") == AGED_ROWS
        retention = client.status().local_retention
        assert (retention.policies["Old"].rows_reaped, retention.failures) == (audited, 0)
        assert retention.rows_reaped == sum(entry.keys for entry in ledger(client) if entry.caller == "ttl-sweep")
        self.check_chunks()
        assert problems(client) == []

    def check_writes(self):
        batches = {}
        for row in self.client.query("Live"):
            batches.setdefault(row["batch"], set()).add(row["n"])
        assert not batches.pop("doomed", set()) & self.deleted
        assert self.written <= batches.keys()
        assert all(len(rows) == BATCH_ROWS for rows in batches.values())

    def check_rollup(self):
        def answer():
            return [(group.count, group.sum) for group in self.client.stats("Rolling", "load").groups]

        before = answer()
        self.client.sweep("Rolling")
        audited = sum(entry.keys for entry in ledger(self.client, "Rolling"))
        assert self.rolled <= audited <= self.rolled + self.unanswered_rolled  # an import may be cut short
        self.rolled, self.unanswered_rolled = audited, 0
        assert sum(row["_rows"] for row in self.client.query("Rolled")) == audited
        assert answer() == before == [(audited, 3 * audited)] * bool(audited)

    def check_backups(self):
        listed = self.client.call(routes.LIST_BACKUPS, disk.BackupRef(self.folder)).backups
        # An acknowledged backup may be thinned out only by later ones that are whole.
        assert all(any(backup.id >= id for backup in listed) for id in self.backups)
        assert not listed or self.client.call(routes.VERIFY_BACKUPS, disk.BackupRef(self.folder)).ok
        assert not self.client.status().backup_running

    def check_chunks(self):
        manifests = list(self.client.query("Raw", include_expired=True))
        hosts = [manifest["host"] for manifest in manifests]
        assert all(hosts.count(host) == 4 for host in {*hosts, *self.chunked})
        wait_for(lambda: set(os.listdir(self.real.home.chunks)) == {manifest["chunk"] for manifest in manifests})


WORKS = ["writes", "drain", "backup", "compaction", "chunk_put", "reindex", "rollup"]


@pytest.mark.parametrize(("seed", "work"), list(enumerate(islice(cycle(WORKS), TESTS))))
def test_a_killed_daemon_starts_unaided_and_has_lost_nothing(daemon, seed, work):
    trial = Trial(daemon, seed)
    for _ in range(ROUNDS):
        assert trial.interrupt(getattr(trial, work), lambda: daemon.stop(signal.SIGKILL)) == -signal.SIGKILL
        daemon.start()
        trial.check()
        trial.drain(daemon.client)


@pytest.mark.parametrize("work", ["drain", "compaction", "backup"])
def test_sigterm_in_the_middle_of_work_leaves_a_whole_store(daemon, work):
    trial = Trial(daemon, seed=0)
    assert trial.interrupt(getattr(trial, work), daemon.stop) == 0
    assert not daemon.home.socket.exists()
    assert "Traceback" not in daemon.home.log.read_text()
    daemon.start()
    trial.check()


@pytest.mark.parametrize(
    ("taken", "work", "successor"),
    [
        (".", "writes", False),
        ("data/owner.lock", "reindex", False),
        (".", "drain", True),
        ("data/lastdb.sqlite", "drain", False),
        ("data/lastdb.sqlite-wal", "drain", False),
    ],
)
def test_a_daemon_whose_files_are_taken_stops_says_why_and_has_lost_nothing(daemon, tmp_path, taken, work, successor):
    trial, path, aside = Trial(daemon, seed=0), daemon.home.path / taken, tmp_path / "aside"

    def take_it():
        path.rename(aside)
        if successor:
            shutil.copytree(tmp_path / "copy", path)
        return daemon.daemon.wait()

    shutil.copytree(daemon.home.path, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock", "*.sqlite*"))
    assert trial.interrupt(getattr(trial, work), take_it) == 1
    if successor:
        assert sorted(os.listdir(daemon.home.chunks)) == sorted(os.listdir(tmp_path / "copy/data/chunks"))
        shutil.rmtree(path)
    if not taken.endswith("-wal"):  # the store must be whole without it
        aside.rename(path)
    assert "while the node had it open" in daemon.home.log.read_text()
    daemon.start()
    trial.check()


def test_an_idle_daemon_stops_when_its_home_is_removed(real):
    real.start({"LASTDB_SELF_CHECK_SECS": "3600"}).client.create_schema("Live")
    shutil.rmtree(real.home.path)
    assert (real.daemon.wait(), real.home.path.exists()) == (1, False)


def test_sigterm_ends_a_follower_after_the_writes_that_it_was_owed(daemon):
    daemon.client.create_schema("Live", hash_field="id")
    events = daemon.client.follow("Live")
    daemon.client.put("Live", {"id": "a"})
    assert daemon.stop() == 0
    assert next(events)["fields"] == {"id": "a"}
    with suppress(Disconnected):
        assert list(events) == []
    assert (daemon.client.count("Live"), problems(daemon.client)) == (1, [])
