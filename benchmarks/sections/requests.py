"""The median time of small requests and commands. The contenders take turns."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks import lastdb, processes, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.data import LABELS, Kind
from benchmarks.lastdb import OURS, SCHEMA
from benchmarks.measure import medians
from benchmarks.peers import redis_server
from benchmarks.report import Row, Target

_EMPTY_COMMAND = "import typer\napp = typer.Typer()\n@app.command()\ndef nothing() -> None: pass\napp()"
_IN_A_ROW = 50


def _row(work: str, figures: dict[str, float], *targets: Target) -> Row:
    return Row(work, report.secs, figures.pop(OURS), figures, *targets)


def client(bench: Bench) -> Iterator[Row]:
    with ExitStack() as stack:

        def app(install: lastdb.Install, *arguments: object) -> processes.Process:
            return stack.enter_context(processes.helper([*install.script("sessions.py"), *arguments]))

        def on_lastdb(install: lastdb.Install) -> processes.Process:
            node = stack.enter_context(install.empty(stepped=False))
            node.command("schema", "create", SCHEMA, "--hash-field=host")
            return app(install, "lastdb", node.home, SCHEMA)

        def on_redis() -> processes.Process:
            socket = stack.enter_context(redis_server.server(bench, redis_server.DURABLE))
            return app(lastdb.ours(bench), "redis", socket)

        apps = lastdb.each(bench, on_lastdb) | bench.beside({redis_server.NAME: on_redis})
        for work, call, times in (("A durable write", "write", 1.3), ("A point read", "read", 1)):
            works = [partial(processes.ask, process, f"{call} {_IN_A_ROW}") for process in apps.values()]
            figures = (secs / _IN_A_ROW for secs in medians(works, bench.at_most(60, 3)))
            work += " of a session, through the Python client"
            yield _row(work, dict(zip(apps, figures, strict=True)), Target("at most", times, BASELINE))


def _routes(kind: Kind, bench: Bench) -> Iterator[Row]:
    data = bench.dataset(kind)
    with ExitStack() as stack:
        nodes = lastdb.each(bench, lambda install: stack.enter_context(install.at_rest(data)))
        for work, request in (
            ("A point read by `/api/get`", lastdb.point_read),
            ("A point read by `/api/query`", lastdb.point_query),
            ("A durable write by `/api/mutation`", lastdb.single_write),
        ):
            works = {name: request(node.http, data) for name, node in nodes.items()}
            works["`/health`"] = partial(nodes[OURS].http.send, "/health")
            figures = dict(zip(works, medians(list(works.values()), bench.at_most(30, 2), _IN_A_ROW), strict=True))
            yield _row(f"{work}, {LABELS[kind]}", figures, Target("at most", 1.3, BASELINE))


def startup(bench: Bench) -> Iterator[Row]:
    run = partial(subprocess.run, check=True, stdout=subprocess.PIPE, env=processes.environment())
    with ExitStack() as stack:
        data = bench.dataset("gauges")
        commands = lastdb.each(bench, lambda install: stack.enter_context(install.at_rest(data)).words("status"))
        commands["an empty typer command"] = [sys.executable, "-c", _EMPTY_COMMAND]
        figures = medians([partial(run, words) for words in commands.values()], bench.at_most(9, 1))
    targets = Target("at most", 1.4, "an empty typer command"), Target("at most", 1.1, BASELINE)
    yield _row("`lastdb status`", dict(zip(commands, figures, strict=True)), *targets)


CASES = {"client": client, "gauges": partial(_routes, "gauges"), "text": partial(_routes, "text"), "startup": startup}
