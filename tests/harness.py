"""Two ways to run the real product: in this process on a fake clock, and as real processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import apsw
from typer.testing import CliRunner

from lastdb_cli import invocation
from lastdb_cli.main import app
from node.api import dispatch
from node.api.opening import open_node
from node.client import Client
from node.system.clock import Clock
from node.system.home import Home
from node.upkeep.self_check import SelfCheck
from node.wire import routes
from node.wire.base import Nothing
from node.wire.rows import ReadAudit

ROOT = Path(__file__).parent.parent
LASTDB = str(Path(sys.executable).with_name("lastdb"))
START_SECS = 1_800_000_000  # 2027-01-15T08:00:00Z
MINUTE, HOUR, DAY, YEAR = 60, 3600, 86_400, 365 * 86_400


class FakeClock(Clock):
    def __init__(self):
        self._wall_us = START_SECS * 1_000_000
        self._elapsed_us = HOUR * 1_000_000
        self._boots = 0

    @property
    def now(self):
        """Whole Unix seconds."""
        return self._wall_us // 1_000_000

    def advance(self, seconds=0, us=0):
        """Time passes."""
        self.jump(seconds, us)
        self._elapsed_us += round(seconds * 1_000_000) + us

    def jump(self, seconds=0, us=0):
        """The wall clock is set, and no time passes."""
        self._wall_us += round(seconds * 1_000_000) + us

    def reboot(self, seconds=0, us=0):
        """The machine comes up again with its wall clock this much later. Stop the node first."""
        self.jump(seconds, us)
        self._elapsed_us = 0
        self._boots += 1

    def boot_id(self):
        return f"boot {self._boots}"

    def wall_us(self):
        return self._wall_us

    def elapsed_us(self):
        return self._elapsed_us

    def wait(self, stop, seconds):
        self.advance(seconds)


class LocalNode(Client):
    """A client of a node in this process, which acts as the daemon does but ticks only when told to."""

    def __init__(self, home, clock):
        super().__init__(home)
        self.clock = clock
        self.start()

    def start(self):
        self.runtime = open_node(self.home, self.clock, daemon=True)
        self.self_check = SelfCheck(self.runtime)

    def stop(self):
        if not self.runtime.store.stopping.is_set():
            self.runtime.close()

    def restart(self):
        self.stop()
        self.start()

    def _send(self, route, body):
        return dispatch.perform(self.runtime, route, dispatch.parse(route.request, body, {}))

    def tick(self):
        """Self-checks, until one leaves no work."""
        while self.self_check.run_once():
            pass

    def one_round(self):
        """One short turn for each policy that is due."""
        return self.runtime.sweeper.run_due(0)

    def cli(self, *arguments, input=None, code=0):
        """The real commands, against this node. Asserts the exit status."""
        invocation.current.client = self
        result = CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)
        invocation.end()
        assert result.exit_code == code, result.output
        return result

    def retention_cli(self, verb, schema, *options, code=0):
        return self.cli("schema-retention", verb, "--schema", schema, *options, code=code)

    def series(self, name="Series", ages=(), hashes=("a",), **fields):
        """A HashRange time series with, in each partition, one row that is each of `ages` seconds old."""
        self.create_schema(name, hash_field="host", time_field="time")
        rows = [{"host": hash, "time": self.clock.now - age, **fields} for hash in hashes for age in ages]
        for start in range(0, len(rows), 10_000):
            assert not self.import_rows(name, rows[start : start + 10_000]).rejected

    def ages(self, name="Series", hash=None, include_expired=True):
        """Of the rows that `series` wrote, oldest first in each partition."""
        return [self.clock.now - row["time"] for row in self.query(name, hash, include_expired=include_expired)]

    def stored(self, name="Series"):
        return self.count(name, include_expired=True)

    def policy_status(self, name="Series"):
        return self.status().local_retention.policies[name]

    def damage_policy(self, name, text="{not json"):
        run_sql(
            self.home,
            "UPDATE policies SET settings = ? WHERE schema = (SELECT id FROM schemas WHERE label = ?)",
            (text, name),
        )


def run_sql(home, sql, params=()):
    """Behind the node's back, to plant damage."""
    db = apsw.Connection(str(home.store))
    db.set_busy_timeout(10_000)
    try:
        return db.execute(sql, params).fetchall()
    finally:
        db.close()


def ledger(client, schema=None):
    """Every entry, newest first."""
    request, entries = ReadAudit(schema, limit=0), []
    while True:
        page = client.call(routes.LEDGER, request).delete_ledger
        entries += page.entries
        if page.next_before is None:
            return entries
        request.before = page.next_before


def changes(client, schema=None):
    return client.call(routes.CHANGES, ReadAudit(schema, limit=0)).changes


def problems(client):
    return client.call(routes.VERIFY, Nothing()).problems


def wait_for(condition, seconds=60):
    """For another process. Returns what `condition` returned."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return result


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class RealHome:
    """A temporary home, driven through real processes."""

    def __init__(self, path):
        self.home = Home(path)
        self.client = Client(path)
        self.daemon = None
        self._processes = []

    def environment(self, extra=None):
        return os.environ | {"LASTDB_HOME": str(self.home.path), "LASTDB_SELF_CHECK_SECS": "0.05"} | (extra or {})

    def run(self, *arguments, input=None, code=0, env=None):
        """`code=None` accepts any exit status. No command may print a traceback."""
        self.client.close()
        result = subprocess.run(
            [LASTDB, *map(str, arguments)], input=input, capture_output=True, text=True, env=self.environment(env)
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert code in (None, result.returncode), result.stdout + result.stderr
        return result

    def spawn(self, *arguments, env=None, **options):
        self.client.close()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL} | options
        return self.track(subprocess.Popen([LASTDB, *map(str, arguments)], env=self.environment(env), **options))

    def track(self, process):
        """It is killed when the test ends."""
        self._processes.append(process)
        return process

    def start(self, env=None, **options):
        self.daemon = self.spawn("node", "run", env=env, stdout=None, stderr=None, **options)
        wait_for(lambda: self.daemon.poll() is not None or self.client.daemon())
        assert self.daemon.poll() is None
        return self

    def stop(self, how=signal.SIGTERM):
        self.daemon.send_signal(how)
        return self.daemon.wait()

    def freeze(self):
        self.daemon.send_signal(signal.SIGSTOP)
        os.waitpid(self.daemon.pid, os.WUNTRACED)

    def connect(self):
        connection = HTTPConnection("lastdb")
        connection.sock = socket.socket(socket.AF_UNIX)
        with self.home.socket_address() as address:
            connection.sock.connect(address)
        return connection

    def http(self, method, path, body=None, headers=None):
        """The status and the JSON reply, as an app with its own HTTP client gets them."""
        connection = self.connect()
        try:
            payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, path, payload, headers or {})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())
        finally:
            connection.close()

    def clean_up(self):
        for process in self._processes:
            process.kill()
            process.wait()
        if self.client.daemon():  # from `node start`
            self.run("node", "stop")
        self.client.close()
