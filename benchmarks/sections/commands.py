"""Every other command and route: one run each, against one daemon, on an input and on a tenth of it."""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import urlencode

from benchmarks import lastdb, processes, report
from benchmarks.bench import BASELINE, Bench
from benchmarks.data import START, Dataset, batched, host, json_lines
from benchmarks.lastdb import SCHEMA, Daemon, Install
from benchmarks.measure import timed, verify
from benchmarks.report import Row, Target

# Unlike any dataset of the other sections, so that tuning for those does not flatter these.
_PARTITIONS = 40
_BATCH_ROWS = 1000
_TENTH = "a tenth of the rows"


def _bodies(schema: str, data: Dataset) -> list[tuple[bytes, int]]:
    return [(lastdb.batch(rows, schema), len(rows)) for rows in batched(data.rows(), _BATCH_ROWS)]


def _put_batches(node: Daemon, schema: str, data: Dataset) -> float:
    return sum(timed(partial(node.http.send, "/api/mutations/batch", body)) for body, _ in _bodies(schema, data))


def _pages(page_after: Callable[[str | None], dict]) -> float:
    def read() -> None:
        page = page_after(None)
        while page["has_more"]:
            page = page_after(page["next_cursor"])

    return timed(read)


def _follow(node: Daemon, schema: str, data: Dataset) -> float:
    """From the first write until the follower has printed the last."""
    bodies = _bodies(schema, data)

    def relay() -> None:
        for body, count in bodies:
            node.http.send("/api/mutations/batch", body)
            verify("events", sum(b'"note"' in line for line in islice(follower.stdout, count)), count)

    with processes.helper(node.words("follow", "--schema", schema), stderr=subprocess.PIPE) as follower:
        follower.stderr.readline()  # it says when it is listening
        return timed(relay)


def _steps(node: Daemon, data: Dataset, folder: Path) -> Iterator[tuple[str, float]]:
    """In an order in which each leaves what the next needs."""

    def command(line: str, *more: str | Path, schema: str | None = SCHEMA, **options: list[bytes]) -> float:
        return node.command(*line.split(), *more, *(("--schema", schema) if schema else ()), **options).secs

    def query(cursor: str | None) -> dict:
        return node.http.call("/api/query", schema_name=SCHEMA, limit=1000, cursor=cursor)

    def keys(cursor: str | None) -> dict:
        after = urlencode({"schema": SCHEMA, "limit": 1000} | ({"cursor": cursor} if cursor else {}))
        return node.http.call(f"/api/list?{after}")["list"]

    whole, lines, backups = partial(command, schema=None), list(json_lines(data.rows())), folder / "backups"
    partition, row = f"--hash {host(0)}", f"--hash {host(0)} --range {data.time(data.count - 1)}"
    for name in (SCHEMA, "Put", "Batched", "Followed"):
        node.create(data, name)
    node.create(name="Raw")
    samples = ({"time": START + at, "cpu": each["cpu"], "note": each["note"]} for at, each in enumerate(data.rows()))

    yield "`import`", command("import -", stdin=lines)
    yield "`import`, repeated", command("import -", stdin=lines)
    yield "`put` from stdin", command("put", schema="Put", stdin=lines)
    yield "`/api/mutations/batch`", _put_batches(node, "Batched", data)
    yield "`follow`, with those batches", _follow(node, "Followed", data)
    yield "`get`", command(f"get {row}")
    yield "`query`", command("query")
    yield "`query --count`", command("query --count")
    yield "`query --desc --limit 100`", command("query --desc --limit 100")
    yield "`query --since`, newer half", command(f"query --since {data.cutoff}")
    yield "`/api/query`, every page", _pages(query)
    yield "`/api/list`, every page", _pages(keys)
    yield "`export`, JSON Lines", command("export")
    yield "`export`, CSV", command("export --format csv")
    yield "`chunk put`", command(f"chunk put {partition} -", schema="Raw", stdin=list(json_lines(samples)))
    yield "`chunk get`", command(f"chunk get {partition}", schema="Raw")
    yield "`schema list`", whole("schema list")
    yield "`backup create`, four such schemas", whole("backup create", backups)
    yield "`backup verify`", whole("backup verify", backups)
    yield "`backup restore`", replace(node, home=folder / "restored").command("backup", "restore", backups).secs
    yield "`verify`", whole("verify")
    yield "`set --dry-run`", command(f"schema-retention set {lastdb.ttl(data.cutoff)} --dry-run")
    yield "`set`, with its preview", command(f"schema-retention set {lastdb.ttl(data.cutoff)} --yes")
    yield "`set` that re-indexes", command("schema-retention set --expires-field expires --yes", schema="Put")
    yield "`explain`", command(f"schema-retention explain {row}")
    yield "`pin` a partition", command(f"schema-retention pin {partition}")
    yield "`unpin`", command(f"schema-retention unpin {partition} --yes")
    yield "`sweep --dry-run`", whole("sweep --dry-run")
    yield "`sweep`", whole("sweep")
    verify("stored rows", node.stored_rows(), data.half)
    yield "`audit --limit 0`", whole("audit --limit 0")
    yield "`clear`", command("schema-retention clear", schema="Put")
    yield "`delete`", command(f"delete {row}")
    yield "`schema truncate`", whole("schema truncate Batched --yes")
    yield "`schema drop`", whole("schema drop Followed --yes")
    yield "`compact`", whole("compact")


def _measure(data: Dataset, install: Install) -> dict[str, float]:
    with install.bench.folder() as folder, install.empty() as node:
        return dict(_steps(node, data, folder))


def commands(bench: Bench) -> Iterator[Row]:
    small = bench.dataset("text", 20_000, _PARTITIONS)
    large = replace(small, count=10 * small.count)
    ours, others = lastdb.with_baseline(bench, partial(_measure, large))
    others[_TENTH] = _measure(small, lastdb.ours(bench))
    for step, secs in ours.items():
        beside = {name: figures[step] for name, figures in others.items()}
        targets = Target("at most", 15, _TENTH), Target("at most", 4 / 3, BASELINE)
        yield Row(f"{step}, {large.count:,} rows", report.secs, secs, beside, *targets)


CASES = {"all": commands}
