"""A long read beside heavy writes: the WAL keeps its bound, and the read still finishes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_for

from node.store import Reading
from node.store.engine import long_reads, wal

MB = 1024 * 1024


@pytest.fixture
def store(node, monkeypatch):
    """With a tenth of the real bounds, to write less."""
    for name in ("_RECYCLE_FRAMES", "_RETRY_FRAMES", "_INSIST_FRAMES", "_URGENT_FRAMES"):
        monkeypatch.setattr(wal, name, getattr(wal, name) // 10)
    monkeypatch.setattr(wal, "_LONG_WAIT_MS", 10)
    node.restart()
    node.create_schema("S", hash_field="id")
    return node.runtime.store


class Checking:
    """Verifies the store over and over, until it is told to finish."""

    def __init__(self):
        self.runs, self.finish = 0, threading.Event()

    def __call__(self, tx):
        self.runs += 1
        while not (problems := tx.problems()) and not self.finish.is_set():
            pass
        return problems, tx.users_rows().get("S", 0)


def write_megabytes(node, many):
    """Returns the largest size of the WAL."""
    sizes = []
    for n in range(4 * many):
        node.put("S", {"id": n, "text": "x" * (MB // 4)})
        sizes.append(node.runtime.store.wal_bytes())
    return max(sizes)


def test_a_long_read_moves_to_a_copy_and_writers_go_on(node, store):
    checking = Checking()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(store.long_read, checking)
        wait_for(lambda: checking.runs)
        try:
            assert write_megabytes(node, 12) < 6.4 * MB
        finally:
            checking.finish.set()
    problems, rows = outcome.result()
    assert (checking.runs, problems, 0 < rows < 48) == (2, [], True)
    assert not list(node.home.data.glob("*copy*"))


def test_with_no_room_for_a_copy_writers_wait_but_a_pause_does_not(node, store, monkeypatch):
    monkeypatch.setattr(long_reads, "_SPARE_BYTES", 2**60)
    checking = Checking()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(store.long_read, checking)
        wait_for(lambda: checking.runs)
        writing = pool.submit(write_megabytes, node, 12)
        try:
            wait_for(lambda: checking.runs == 2 and store.wal_bytes() > 3.6 * MB and node.count("S") > 20)
            node.cli("schema-retention", "pause")
            assert not writing.done()
        finally:
            checking.finish.set()
    assert (outcome.result()[0], checking.runs, writing.result() < 6.4 * MB) == ([], 2, True)


@pytest.mark.parametrize(
    ("before", "command", "scan"),
    [
        ("", "verify", "problems"),
        ("", "schema-retention set --schema S --ttl 1h --dry-run", "impact"),
        ("schema-retention pin --schema S --hash pinned", "schema-retention unpin --schema S --hash pinned", "impact"),
        ("schema-retention pause", "schema-retention resume", "overdue"),
        ("", "sweep --dry-run", "overdue"),
    ],
)
def test_the_wal_keeps_its_bound_during_a_verify_or_a_preview(node, store, monkeypatch, before, command, scan):
    node.put("S", {"id": "pinned"})
    node.set_retention("S", "1d")
    if before:
        node.cli(*before.split())
    real_scan, begun, finish = getattr(Reading, scan), threading.Event(), threading.Event()

    def slow_scan(tx, *args, **kwargs):
        begun.set()
        while not finish.wait(0.001):
            tx._session.one("WITH n(i) AS (VALUES (0) UNION SELECT i + 1 FROM n LIMIT 5000) SELECT count(*) FROM n")
        return real_scan(tx, *args, **kwargs)

    monkeypatch.setattr(Reading, scan, slow_scan)
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(node.cli, *command.split())
        try:
            wait_for(begun.is_set)
            assert write_megabytes(node, 8) < 6.4 * MB
        finally:
            finish.set()
    outcome.result()
