"""One client for a whole program: threads, forks, signals and pickles, with and without a daemon."""

import ctypes
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import pytest
from harness import problems, wait_for

from node import errors
from node.client import Client
from node.transport import Disconnected

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.fixture(params=["daemon", "in process"])
def db(request, real):
    if request.param == "daemon":
        real.start()
    real.client.create_schema("S", hash_field="id")
    return real.client


def write_and_read_back(db, name, times=25):
    for n in range(times):
        row = {"id": f"{name}-{n}", "by": name}
        assert db.put("S", row, durable=False).hash == row["id"]
        assert db.get("S", row["id"]) == row


def test_each_thread_gets_its_own_replies(db):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda name: write_and_read_back(db, name), range(16)))
    assert db.count("S") == 16 * 25


def test_children_forked_in_the_middle_of_calls_lose_nothing(db):
    children = [FORK.Process(target=write_and_read_back, args=(db, f"child{n}")) for n in range(4)]
    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(write_and_read_back, db, name, 200) for name in "ab"]
        for child in children:
            child.start()
        for child in children:
            child.join()
    assert [work.exception() for work in busy] == [None, None]
    assert [child.exitcode for child in children] == [0] * 4
    assert (db.count("S"), problems(db)) == (2 * 200 + 4 * 25, [])


def test_an_idle_child_has_no_file_of_the_home_open(real):
    real.client.create_schema("S")

    def check():
        ours = {(file.stat().st_dev, file.stat().st_ino) for file in real.home.data.iterdir()}
        for descriptor in map(int, os.listdir("/dev/fd")):
            if os.path.exists(f"/dev/fd/{descriptor}"):
                assert (os.fstat(descriptor).st_dev, os.fstat(descriptor).st_ino) not in ours

    (child := FORK.Process(target=check)).start()
    child.join()
    assert child.exitcode == 0


def test_a_fork_that_python_does_not_hear_of_cannot_use_the_parents_store(real):
    real.client.create_schema("S", hash_field="id")
    if (pid := ctypes.PyDLL(None).fork()) == 0:
        try:
            real.client.put("S", {"id": "child"})
        except errors.Unavailable:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def test_a_child_cannot_take_events_from_its_parents_stream(daemon):
    daemon.client.create_schema("S", hash_field="id")
    events = daemon.client.follow("S")
    daemon.client.put("S", {"id": "a"})

    def read():
        with pytest.raises(Disconnected):
            next(events)

    (child := FORK.Process(target=read)).start()
    child.join()
    assert (child.exitcode, next(events)["fields"]) == (0, {"id": "a"})


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, TimeoutError])
def test_an_interrupted_call_leaves_no_reply_for_the_next(daemon, interruption):
    def interrupt(*_):
        raise interruption

    db = daemon.client
    db.create_schema("S", hash_field="id")
    db.put_many("S", [{"id": "first"}, {"id": "second"}])
    daemon.freeze()
    before = signal.signal(signal.SIGUSR1, interrupt)
    threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1)).start()
    with pytest.raises(interruption):
        db.get("S", "first")
    signal.signal(signal.SIGUSR1, before)
    daemon.daemon.send_signal(signal.SIGCONT)
    assert db.get("S", "second") == {"id": "second"}


def test_interruptions_at_any_moment_lose_no_acknowledged_write(db):
    def write_under_fire():
        acknowledged, armed = set(), []
        signal.signal(signal.SIGALRM, lambda *_: armed and armed.pop()(signal.SIGINT, None))
        for n in range(1500):
            with suppress(KeyboardInterrupt):
                armed.append(signal.default_int_handler)
                signal.setitimer(signal.ITIMER_REAL, 1.02 ** (n % 400) / 100_000)
                assert db.put("S", {"id": n}, durable=False).hash == str(n)
                acknowledged.add(n)
                assert db.get("S", n) == {"id": n}
                armed.clear()
        assert set() < acknowledged <= {row["id"] for row in db.query("S")}

    (child := FORK.Process(target=write_under_fire)).start()
    child.join(60)
    child.kill()
    assert (child.exitcode, problems(db)) == (0, [])


def test_two_clients_in_one_process_share_the_home(real):
    real.client.create_schema("S", hash_field="id")
    lock = real.client.home.held_lock
    with Client(real.home.path) as other:
        other.put("S", {"id": "a"})
        assert other.home.held_lock is None or lock.file.closed
    assert real.home.holder() is None


def test_an_idle_program_lets_go_of_the_home(real):
    real.client.create_schema("S")
    wait_for(lambda: real.home.holder() is None, 10)


@pytest.mark.parametrize(
    "error",
    [
        errors.Conflict("Cause.", "Step.", code="cas_conflict", details={"actual": 1}),
        errors.NotRunning(),
        Disconnected(),
    ],
)
def test_an_error_is_the_same_after_pickling(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.args, copy.document()) == (
        type(error),
        str(error),
        error.args,
        error.document(),
    )


def test_a_client_and_its_errors_travel_between_processes(db):
    db.put("S", {"id": "a"})
    with ProcessPoolExecutor(1, FORK) as pool:
        assert pool.submit(db.get, "S", "a").result() == {"id": "a"}
        assert pool.submit(db.count, "Nope").exception().code == "unknown_schema"
