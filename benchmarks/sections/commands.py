"""Every other command and route, on a small input and on one ten times larger."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks import ours, processes
from benchmarks.bench import Bench
from benchmarks.data import START, Dataset, batched, host, json_lines
from benchmarks.measure import peak_memory, timed, verify
from benchmarks.ours import SCHEMA, Daemon
from benchmarks.processes import Cost
from benchmarks.report import MEGABYTES, SECS, Growth
from node.wire import routes
from node.wire.rows import ListKeys, Query

# Unlike any dataset of the other sections, so that tuning for those does not flatter these.
_PARTITIONS = 40
_BATCH_ROWS = 1000


def _route(work: Callable[[], object]) -> Callable[[], Cost]:
    return lambda: Cost(timed(work), 0)


def _put_batches(node: Daemon, schema: str, data: Dataset) -> Callable[[], object]:
    batches = list(batched(data.rows(), _BATCH_ROWS))
    return lambda: [node.client.put_many(schema, batch) for batch in batches]


def _list_keys(node: Daemon) -> None:
    request = ListKeys(SCHEMA, limit=1000)
    while (page := node.client.call(routes.LIST_KEYS, request).list).has_more:
        request.cursor = page.next_cursor


def _follow(node: Daemon, schema: str, data: Dataset) -> Cost:
    """From the first write until the follower has printed the last."""
    words, batches = ours.words(node.home, "follow", "--schema", schema), list(batched(data.rows(), _BATCH_ROWS))
    pipe = subprocess.PIPE

    def relay() -> None:
        for batch in batches:
            node.client.put_many(schema, batch)
            verify("events", sum(b'"note"' in line for line in islice(follower.stdout, len(batch))), len(batch))

    with subprocess.Popen(words, stdout=pipe, stderr=pipe, env=processes.environment()) as follower:
        try:
            follower.stderr.readline()  # it says when it is listening
            with peak_memory(follower.pid) as peak:
                secs = timed(relay)
        finally:
            follower.terminate()
    return Cost(secs, peak.bytes)


def _steps(node: Daemon, data: Dataset, folder: Path) -> Iterator[tuple[str, Callable[[], Cost]]]:
    """In an order in which each leaves what the next needs."""

    def command(
        line: str, *more: str | Path, schema: str | None = SCHEMA, **options: list[bytes]
    ) -> Callable[[], Cost]:
        return partial(node.command, *line.split(), *more, *(("--schema", schema) if schema else ()), **options)

    whole, lines, backups = partial(command, schema=None), list(json_lines(data.rows())), folder / "backups"
    ttl = f"--ttl {ours.lifetime_secs(data.cutoff(data.half))}s"
    partition, row = f"--hash {host(0)}", f"--hash {host(0)} --range {data.time(data.count - 1)}"
    for name in ("Put", "Batched", "Followed"):
        node.create(name)
    node.client.create_schema("Raw", hash_field="host", time_field="time")
    samples = ({"time": START + at, "cpu": each["cpu"], "note": each["note"]} for at, each in enumerate(data.rows()))

    yield "`import`", command("import -", stdin=lines)
    yield "`import`, repeated", command("import -", stdin=lines)
    yield "`put` from stdin", command("put", schema="Put", stdin=lines)
    yield f"`{routes.MUTATE_BATCH.path}`", _route(_put_batches(node, "Batched", data))
    yield "`follow`, with those batches", partial(_follow, node, "Followed", data)
    yield "`get`", command(f"get {row}")
    yield "`query`", command("query")
    yield "`query --count`", command("query --count")
    yield "`query --desc --limit 100`", command("query --desc --limit 100")
    yield "`query --since`, newer half", command(f"query --since {data.cutoff(data.half)}")
    yield f"`{routes.QUERY.path}`, every page", _route(lambda: sum(1 for _ in node.client.pages(Query(SCHEMA))))
    yield f"`{routes.LIST_KEYS.path}`, every page", _route(partial(_list_keys, node))
    yield "`export`, JSON Lines", command("export")
    yield "`export`, CSV", command("export --format csv")
    yield "`chunk put`", command(f"chunk put {partition} -", schema="Raw", stdin=list(json_lines(samples)))
    yield "`chunk get`", command(f"chunk get {partition}", schema="Raw")
    yield "`schema list`", whole("schema list")
    yield "`backup create`, four such schemas", whole("backup create", backups)
    yield "`backup verify`", whole("backup verify", backups)
    yield "`backup restore`", partial(processes.cost, ours.words(folder / "restored", "backup", "restore", backups))
    yield "`verify`", whole("verify")
    yield "`set --dry-run`", command(f"schema-retention set {ttl} --dry-run")
    yield "`set`, with its preview", command(f"schema-retention set {ttl} --yes")
    yield "`set` that re-indexes", command("schema-retention set --expires-field expires --yes", schema="Put")
    yield "`explain`", command(f"schema-retention explain {row}")
    yield "`pin` a partition", command(f"schema-retention pin {partition}")
    yield "`unpin`", command(f"schema-retention unpin {partition} --yes")
    yield "`sweep --dry-run`", whole("sweep --dry-run")
    yield "`sweep`", whole("sweep")
    node.verify_left(data, data.half)
    yield "`audit --limit 0`", whole("audit --limit 0")
    yield "`clear`", command("schema-retention clear", schema="Put")
    yield "`delete`", command(f"delete {row}")
    yield "`schema truncate`", whole("schema truncate Batched --yes")
    yield "`schema drop`", whole("schema drop Followed --yes")
    yield "`compact`", whole("compact")


def _measure(bench: Bench, data: Dataset) -> dict[str, tuple[Cost, int]]:
    figures = {}
    with bench.folder() as folder, ours.daemon(Path(folder, "home"), ticking=False) as node:
        node.create()
        for name, step in _steps(node, data, Path(folder)):
            with peak_memory(node.pid) as peak:
                cost = step()
            figures[name] = cost, peak.bytes
    return figures


def commands(bench: Bench) -> Iterator[Growth]:
    """One run of each against one daemon, whose memory carries over from step to step. A command's time includes
    its start. Memory is the peak on the small input, then on the large.
    """
    count = bench.rows(20_000)
    small, large = (_measure(bench, Dataset(rows, _PARTITIONS)) for rows in (count, 10 * count))
    yield Growth("Rows", f"{count:,}", f"{10 * count:,}", "10x", "", "")
    for name, (less, daemon_less) in small.items():
        more, daemon_more = large[name]
        memory = (
            " → ".join(MEGABYTES.show(size) for size in sizes if size)
            for sizes in ((less.peak_bytes, more.peak_bytes), (daemon_less, daemon_more))
        )
        yield Growth(name, SECS.show(less.secs), SECS.show(more.secs), f"{more.secs / less.secs:.1f}x", *memory)
