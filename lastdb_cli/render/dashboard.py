"""Status on a terminal: one screen, trouble first."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Column, Table
from rich.text import Text

from lastdb_cli.output import safe
from lastdb_cli.render import faults, policies, status_lines
from lastdb_cli.render.faults import short_duration
from node.errors import command
from node.values.times import parse_time_us
from node.values.units import SECOND_US, counted, format_size
from node.wire.status import PolicyStatus, Status

_COLOURS = {
    "failing": "bold red",
    "stalled": "bold red",
    "disabled": "yellow",
    "paused": "yellow",
    "waiting": "yellow",
    "progressing": "cyan",
    "idle": "green",
}
_BARS = "▁▂▃▄▅▆▇█"
_FEWEST_POLICIES = 3
_HINTS_SHOWN = 2
_RANKED_SHOWN = 3
_WIDEST_TABLE = 120


def _line(text: str, style: str = "") -> Text:
    return Text(safe(text), style)


def _number(count: float) -> str:
    for suffix in ("", "k", "M", "G"):
        if count < 999.5:
            return f"{count:.3g}{suffix}"
        count /= 1000
    return f"{count:.3g}T"


def _change(size: int) -> str:
    return f"{'+' * (size >= 0)}{format_size(size)}"


def _sparkline(values: Sequence[float], width: int) -> str:
    if len(values) > width:
        values = [values[index * (len(values) - 1) // (width - 1)] for index in range(width)]
    low, high = min(values, default=0), max(values, default=0)
    # A wobble of a few percent should look flat.
    spread = max(high - low, high / 10) or 1
    return "".join(_BARS[round((value - low) / spread * (len(_BARS) - 1))] for value in values)


class Dashboard:
    """`fit` leaves out the healthiest policies when the screen is too short for all."""

    def __init__(self, status: Status, *, fit: bool) -> None:
        self._status = status
        self._fit = fit

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        def height(part: RenderableType) -> int:
            return len(console.render_lines(part, options.update(height=None), pad=False))

        width = options.max_width
        top, bottom = Group(*self._headline()), Group(*self._disk(width), *self._hints())
        ranked = sorted(self._status.local_retention.policies.items(), key=self._urgency)
        room = console.height - height(top) - height(bottom) - 1
        count = min(len(ranked), max(room, _FEWEST_POLICIES)) if self._fit else len(ranked)
        while self._fit and count > _FEWEST_POLICIES and height(Group(*self._policies(ranked, count, width))) > room:
            count -= 1
        yield Group(top, *self._policies(ranked, count, width), bottom)

    def _fault(self, schema: str, policy: PolicyStatus) -> str | None:
        return faults.of_policy(schema, policy, faults.DEFAULT_MAX_LAG_SECS, running=self._status.running)

    def _urgency(self, item: tuple[str, PolicyStatus]) -> tuple[bool, int, int, bool]:
        schema, policy = item
        # Healthy policies keep their places, so that --watch is steady.
        troubled, in_doubt = bool(self._fault(schema, policy)), bool(policy.rows_undated or policy.rows_far_ahead)
        troubled |= bool(policy.undo)
        return not troubled, list(_COLOURS).index(policy.state), -policy.lag_secs * troubled, not in_doubt

    def _headline(self) -> Iterator[Text]:
        status, retention = self._status, self._status.local_retention
        if status.running:
            state = _line(f"● Node up {short_duration(status.uptime_secs or 0)}", "bold green")
            details = f"  pid {status.pid}, {status.home}"
        else:
            state, details = _line("○ The node is not running", "bold red"), f"  {status.home}"
        yield Text.assemble(state, _line(details, "dim"), no_wrap=True, overflow="ellipsis")
        if not status.running:
            yield _line("Nothing is erased until: lastdb node start", "yellow")
        yield from (_line(fault, "yellow") for fault in faults.of_node(status))
        count = len(retention.policies)
        troubled = sum(bool(self._fault(*item)) for item in retention.policies.items())
        yield Text.assemble(
            f"{count} {'policy' if count == 1 else 'policies'}",
            _line(f", {troubled} not keeping up" if troubled else "", "bold red"),
            f"; {retention.rows_reaped:,} rows reaped in {retention.passes:,} pass{'es' * (retention.passes != 1)}",
            f"; {counted(retention.failures, 'failure')}",
        )

    def _policies(self, ranked: list[tuple[str, PolicyStatus]], count: int, width: int) -> Iterator[RenderableType]:
        if not ranked:
            return
        figures = ("ROWS", "BACKLOG", "LAG", "REAPED", "HOLD", "NEXT")
        table = Table(
            Column("SCHEMA", overflow="ellipsis"),
            Column("STATE", no_wrap=True),
            Column("LIFETIME", overflow="ellipsis"),
            *(Column(name, justify="right", no_wrap=True) for name in figures),
            box=None,
            padding=(0, 1),
            collapse_padding=True,
            pad_edge=False,
            width=min(width, _WIDEST_TABLE),
        )
        notes = []
        for schema, policy in ranked[:count]:
            table.add_row(
                Text(safe(schema), no_wrap=True),
                _line(policy.state, _COLOURS[policy.state]),
                Text(policies.lifetime(policy.policy) if policy.policy else "per row", no_wrap=True),
                _number(policy.rows),
                status_lines.backlog(policy),
                short_duration(policy.lag_secs),
                _number(policy.rows_reaped),
                f"{policy.max_hold_us / 1000:.1f}ms" if policy.max_hold_us else "-",
                self._next_run(policy),
            )
            notes += [_line(f"{schema}: {text}", style) for text, style in self._notes(schema, policy)]
        yield Group("", table, *notes)
        if count < len(ranked):
            yield _line(f"… and {len(ranked) - count} more: lastdb status --all", "dim")

    def _next_run(self, policy: PolicyStatus) -> str:
        if policy.next_run_secs is None or not self._status.running:
            return "-"
        return short_duration(policy.next_run_secs) if policy.next_run_secs else "now"

    def _notes(self, schema: str, policy: PolicyStatus) -> Iterator[tuple[str, str]]:
        if fault := self._fault(schema, policy):
            yield fault, "red"
        elif policy.state == "waiting" and policy.reason != "schedule" and not policy.undo:
            yield f"waiting for the {policy.reason}", "yellow"
        yield from ((text, "yellow") for text in policies.undo_window(schema, policy.undo))
        if policy.last_error and policy.state != "failing":
            yield f"recovered; last error: {policy.last_error}", "dim"
        yield from ((text, "yellow") for text in policies.kept_in_doubt(policy.rows_undated, policy.rows_far_ahead))

    def _disk(self, width: int) -> Iterator[RenderableType]:
        status, disk, trends = self._status, self._status.disk, self._status.trends
        spark_width = 40 if width >= 120 else 20
        growth = "no trend yet"
        # The newest sample may be a minute old, or with no daemon far older, so the trend ends with the present size.
        sizes_over_time = [*trends.disk_bytes, disk.total_bytes]
        if trends.span_secs:
            growth = f"{_change(disk.total_bytes - sizes_over_time[0])} in {short_duration(trends.span_secs)}"
        grid = Table.grid(
            Column(style="bold", width=7), Column(justify="right"), Column(style="cyan"), Column(), padding=(0, 2)
        )
        grid.add_row("Disk", format_size(disk.total_bytes), _sparkline(sizes_over_time, spark_width), growth)
        if trends.rows:
            rows = sum(usage.rows for usage in status.schemas.values())
            for name, values, latest in (
                ("Rows", [*trends.rows, rows], _number(rows)),
                ("Writes", trends.writes_per_sec, f"{_number(trends.writes_per_sec[-1])}/s"),
                ("Memory", trends.memory_bytes, format_size(trends.memory_bytes[-1])),
            )[: 3 if len(trends.rows) > 1 else 0]:
                grid.add_row(name, latest, _sparkline(values, spark_width), "")
        yield Group("", grid)
        sizes = {"live": disk.live_bytes, "reclaimable": disk.reclaimable_bytes, "WAL": disk.wal_bytes}
        sizes |= {"chunks": disk.chunk_bytes} if disk.chunk_bytes else {}
        yield Text.assemble(("Files    ", "bold"), ", ".join(f"{format_size(n)} {name}" for name, n in sizes.items()))
        yield from self._ranking("Largest", {name: each.bytes for name, each in status.schemas.items()}, format_size)
        yield from self._ranking(
            "24h gain", {name: each.bytes_gained for name, each in status.schemas.items()}, _change
        )
        backup = "never. Try: lastdb backup create FOLDER"
        if last := status.last_backup:
            age_us = parse_time_us(status.now, any_year=True) - parse_time_us(last.at, any_year=True)
            backup = f"{short_duration(age_us // SECOND_US)} ago, to {last.destination}"
        backup = f"running now; last: {backup.partition('. Try')[0]}" if status.backup_running else backup
        yield Text.assemble(("Backup   ", "bold"), _line(backup), no_wrap=True, overflow="ellipsis")

    def _ranking(self, title: str, sizes: dict[str, int], show: Callable[[int], str]) -> Iterator[Text]:
        if ranked := sorted((name for name in sizes if sizes[name] > 0), key=lambda name: -sizes[name]):
            words = ", ".join(f"{show(sizes[name])} {name}" for name in ranked[: _RANKED_SHOWN if self._fit else None])
            yield Text.assemble((f"{title:<9}", "bold"), _line(words), no_wrap=self._fit, overflow="ellipsis")

    def _hints(self) -> Iterator[RenderableType]:
        status, proposals = self._status, self._status.local_retention.proposals
        hints: list[tuple[str, str, str, list[str]]] = [
            (f"{schema}: its app proposes {policies.lifetime(settings)}. To adopt that:", "accept", schema, [])
            for schema, settings in proposals.items()
        ] + [
            (
                f"{each.schema} keeps growing and has no policy:",
                "set",
                each.schema,
                ["--ttl", "30d"],
            )
            for each in status.growing
            if each.schema not in proposals
        ]
        shown = hints[:_HINTS_SHOWN] if self._fit else hints
        yield from [""] * bool(hints)
        for text, verb, schema, options in shown:
            yield _line(text, "yellow")
            yield _line("  " + command("schema-retention", verb, "--schema", schema, *options))
        if len(shown) < len(hints):
            yield _line(f"… and {len(hints) - len(shown)} more: lastdb status --all", "dim")
