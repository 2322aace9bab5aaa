"""The node comes and goes, freezes or changes version under a running program."""

import json
import multiprocessing
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import count

import msgspec
import pytest
from harness import ROOT, LocalNode, wait_for

from lastdb_cli.commands import status
from node.api import dispatch
from node.client import Client, in_process, pool
from node.errors import Invalid, Stopping, TimedOut, Unavailable
from node.transport import Disconnected
from node.wire import routes
from node.wire.base import Nothing

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def test_the_node_stops_and_starts_under_a_program_that_never_rests(daemon):
    db, acknowledged, done = Client(daemon.home.path), [], threading.Event()
    db.create_schema("S", hash_field="id")

    def write():
        for n in count():
            if done.is_set():
                return
            try:
                acknowledged.append(db.put("S", {"id": n}).hash)
            except Disconnected:
                continue

    def goes_on():
        before = len(acknowledged)
        wait_for(lambda: len(acknowledged) > before + 5 or writer.done())

    with db, ThreadPoolExecutor(1) as threads:
        writer = threads.submit(write)
        try:
            daemon.run("node", "stop")
            goes_on()
            first = json.loads(daemon.run("node", "start", "--json").stdout)["pid"]
            goes_on()
            second = json.loads(daemon.run("node", "restart", "--json").stdout)["pid"]
            goes_on()
        finally:
            done.set()
        writer.result()
        assert db.daemon().pid == second != first
        assert set(acknowledged) <= {str(row["id"]) for row in db.query("S")}


def test_busy_processes_take_turns_at_the_home(real):
    real.client.create_schema("S", hash_field="id")

    def write_until_all_have(name):
        """None of them ever rests, so each ends only if the others get turns."""
        for n in count():
            real.client.put("S", {"id": name, "n": n})
            if real.client.count("S") == 4:
                return

    workers = [multiprocessing.get_context("fork").Process(target=write_until_all_have, args=(n,)) for n in "abcd"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
        worker.kill()
    assert [worker.exitcode for worker in workers] == [0] * 4


def test_a_restart_keeps_the_kill_switch_until_it_is_set(real):
    real.run("node", "restart", env={"LASTDB_TTL_SWEEP": "0"})
    assert "erases nothing" in real.run("node", "restart").stderr
    real.run("node", "restart", env={"LASTDB_TTL_SWEEP": "1"})
    assert real.client.daemon().sweep_enabled


def test_a_restart_that_could_not_start_leaves_the_node_running(daemon):
    daemon.home.config.write_text("shedule = '1h'")
    assert "Did you mean schedule?" in daemon.run("node", "restart", code=2).stderr
    assert daemon.client.daemon().pid == daemon.daemon.pid


def run_python(real, code, env=None):
    """As a child that the fixture ends."""
    return real.track(subprocess.Popen([sys.executable, "-c", code], env=real.environment(env), cwd=ROOT))


RUN_NODE = "from lastdb_cli.main import app; app(['node', 'run'])"


def test_a_node_that_systemd_runs_is_left_to_systemd(real):
    node = run_python(real, f"import os; os.environ['SYSTEMD_EXEC_PID'] = str(os.getpid()); {RUN_NODE}")
    wait_for(real.client.daemon)
    assert "systemctl --user restart lastdb" in real.run("node", "restart", code=1).stderr
    assert real.client.daemon().pid == node.pid


def test_a_command_says_when_the_node_runs_another_version(real):
    run_python(real, f"import node; node.__version__ = '0.0.7'; {RUN_NODE}")
    wait_for(real.client.daemon)
    assert "The node runs lastdb 0.0.7" in real.run("schema", "list").stderr
    with pytest.raises(Unavailable, match=r"runs lastdb 0\.0\.7"):
        real.client.call(routes.Route("GET /api/newer", Nothing, Nothing, "read"), Nothing())
    assert "0.0.7" not in real.run("node", "restart").stderr + real.run("schema", "list").stderr


def cli(real, *arguments, code=0):
    """In this process, where the test can shorten a wait."""
    return LocalNode.cli(real.client, *arguments, code=code)


@pytest.fixture
def deaf(real, monkeypatch):
    """A process that holds the lock as a daemon does, and has no socket."""
    monkeypatch.setattr(in_process, "_SOCKET_WAIT_SECS", 0.05)
    code = (
        "import signal; from node.system.home import Home; (l := Home().try_lock()).sign(daemon=True); signal.pause()"
    )
    process = run_python(real, code)
    wait_for(lambda: (holder := real.home.holder()) and holder.daemon)
    return process


def test_a_node_with_no_socket_is_named_and_can_be_stopped(real, deaf):
    with Client(real.home.path, timeout=0.05) as db:
        for call in (db.status, lambda: db.create_schema("S")):
            with pytest.raises(Unavailable, match=rf"process {deaf.pid} .*not listening on its socket"):
                call()
    assert cli(real, "node", "stop").stdout == "The node has stopped.\n"
    assert deaf.wait() == -signal.SIGTERM


def test_a_process_number_from_another_container_is_never_signalled(real, deaf):
    elsewhere = msgspec.structs.replace(real.home.holder(), pid_space="elsewhere")
    (real.home.data / "owner.lock").write_bytes(msgspec.json.encode(elsewhere))
    assert "another container" in cli(real, "node", "stop", code=1).stderr
    assert deaf.poll() is None


def test_calls_on_a_frozen_node_end_and_the_client_goes_on(daemon, monkeypatch):
    daemon.client.create_schema("S", hash_field="id")
    monkeypatch.setattr(pool, "PATIENCE_SECS", 0.05)
    daemon.freeze()
    with pytest.raises(TimedOut):
        daemon.client.get("S", "a")
    with Client(daemon.home.path, timeout=timedelta(milliseconds=50)) as db:
        for call in (lambda: db.put("S", {"id": "a"}), lambda: db.follow("S")):
            with pytest.raises(TimedOut):
                call()
    monkeypatch.undo()
    daemon.daemon.send_signal(signal.SIGCONT)
    assert daemon.client.get("S", "b") is None


def test_a_check_gives_its_verdict_on_a_frozen_node(daemon, monkeypatch):
    monkeypatch.setattr(status, "_CHECK_SECS", 0.05)
    daemon.freeze()
    verdict = json.loads(cli(daemon, "status", "--check", "--json", code=1).stdout)
    daemon.daemon.send_signal(signal.SIGCONT)
    assert (verdict["ok"], "may be frozen" in verdict["faults"][0]) == (False, True)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "5", timedelta(0)])
def test_a_doubtful_timeout_is_refused(timeout):
    with pytest.raises(Invalid):
        Client(timeout=timeout)


@contextmanager
def scripted(home, script):
    """Runs `script(accept)` in the place of a daemon."""
    home.create()
    with closing(socket.socket(socket.AF_UNIX)) as listener, ThreadPoolExecutor(1) as threads:
        with home.socket_address() as address:
            listener.bind(address)
        listener.listen()
        listener.settimeout(30)
        running = threads.submit(script, lambda: listener.accept()[0])
        yield
        running.result()
    home.socket.unlink(missing_ok=True)


def answer(connection, body, code=200):
    connection.recv(65536)
    connection.sendall(b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n\r\n%s" % (code, len(body), body))


def test_a_slow_read_outlasts_the_default_limit_while_the_node_shows_signs_of_life(real, monkeypatch):
    monkeypatch.setattr(pool, "PATIENCE_SECS", 0.5)

    def script(accept):
        with accept() as slow, accept() as probe:
            answer(probe, b"{}")
            answer(slow, b'{"key": {}, "fields": {"id": "a"}}')

    with scripted(real.home, script):
        assert real.client.get("S", "a") == {"id": "a"}


@pytest.mark.parametrize("end", ["unread", "stopping", "read"])
def test_a_write_is_repeated_only_when_it_is_known_not_to_have_been_made(real, end):
    if end == "unread" and sys.platform != "linux":
        pytest.skip("only Linux tells a client that its request was not read")
    real.client.create_schema("S", hash_field="id")
    real.client.close()

    def script(accept):
        with accept() as connection:
            real.home.socket.unlink()
            if end == "stopping":
                answer(connection, dispatch.failure(Stopping()), 503)
            else:
                connection.recv(65536, socket.MSG_PEEK if end == "unread" else 0)

    with scripted(real.home, script), pytest.raises(Disconnected) if end == "read" else closing(real.client):
        real.client.put("S", {"id": "a"})
    assert real.client.count("S") == (end != "read")


@pytest.mark.parametrize("command", ["sweep", "compact"])
def test_upkeep_of_a_home_that_does_not_exist_fails(real, command):
    assert "There is no home at" in real.run(command, code=1).stderr
    assert not real.home.path.exists()


def test_the_systemd_unit_gives_up_on_a_lasting_error(real):
    unit = real.run("node", "service", "--kind", "systemd").stdout
    assert "loginctl enable-linger" in unit
    assert "StartLimitBurst=" in unit.partition("[Service]")[0]
    real.home.path.mkdir()
    real.home.config.write_text("shedule = '1h'")
    assert f"RestartPreventExitStatus={real.run('node', 'run', code=None).returncode}\n" in unit
