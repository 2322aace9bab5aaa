"""The manual's web app under gunicorn, while the node is restarted beneath it."""

import json
import re
import socket
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
from harness import ROOT, problems, wait_for

WORKERS, THREADS, USERS = 4, 8, 8


@pytest.fixture
def ask(daemon, tmp_path):
    """Sends the app a request, and returns the JSON of its reply."""
    (app,) = re.findall(r"```python\n(import secrets.*?)```", (ROOT / "docs/client.md").read_text(), re.DOTALL)
    (tmp_path / "app.py").write_text(app)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", f"--workers={WORKERS}", f"--threads={THREADS}", f"--bind=fd://{listener.fileno()}"]
        command = [sys.executable, "-m", "gunicorn", *options, "--no-control-socket", "app:app"]
        server = subprocess.Popen(command, cwd=tmp_path, env=daemon.environment(), pass_fds=[listener.fileno()])
        address = listener.getsockname()

    def ask(method, path, token=""):
        with closing(HTTPConnection(*address, timeout=60)) as connection:
            connection.request(method, path, headers={"X-Token": token})
            return json.loads(connection.getresponse().read())

    yield ask
    server.terminate()
    server.wait()


def test_a_web_app_keeps_sessions_apart_and_counts_exactly_through_a_restart(daemon, ask):
    replies, done = [], threading.Event()

    def browse(user):
        token = ask("POST", f"/login/{user}")["token"]
        logged_in.wait()
        while not done.is_set():
            replies.append((user, ask("GET", "/me", token)))

    def traffic_flows():
        before = len(replies)
        wait_for(lambda: len(replies) > before + 200)

    logged_in = threading.Barrier(WORKERS * THREADS, timeout=60)
    with ThreadPoolExecutor(WORKERS * THREADS) as pool:
        browsers = [pool.submit(browse, f"user{n % USERS}") for n in range(WORKERS * THREADS)]
        try:
            for verb in ("restart", "stop", "start"):
                traffic_flows()
                daemon.run("node", verb)
            traffic_flows()
        finally:
            done.set()
            for browser in browsers:
                browser.result()

    acknowledged, in_doubt = defaultdict(list), Counter()
    for user, reply in replies:
        if reply == {"error": "disconnected"}:
            in_doubt[user] += 1
        else:
            assert reply.get("user") == user, reply
            acknowledged[user].append(reply["hits"])
    assert len(acknowledged) == USERS
    for user, hits in acknowledged.items():
        assert len(set(hits)) == len(hits)
        assert len(hits) <= daemon.client.get("Hits", user)["n"] <= len(hits) + in_doubt[user]
    assert daemon.client.daemon()
    assert problems(daemon.client) == []
