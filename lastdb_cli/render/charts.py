"""The charts of `stats`: lines over time, or a bar for each group."""

import math
from collections.abc import Sequence
from itertools import compress, pairwise

import plotext
from rich.bar import Bar
from rich.columns import Columns
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lastdb_cli import output
from lastdb_cli.render.summaries import Part, figure, label, moment
from node.values.times import format_time, parse_time_us
from node.values.units import SECOND_US, format_duration
from node.wire import stats as wire

_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_MARKS_WITHOUT_COLOUR = "•×+o#~"  # noqa: RUF001
_MOST_LINES_HIGH = 20
_MOST_BARS = 100

# The start of each period in Unix seconds, with the value there.
_Points = list[tuple[int, float]]


def _name(group: wire.Group) -> str:
    return output.safe(" ".join(map(label, group.by.values())))


def bars(request: wire.Stats, groups: Sequence[wire.Group], part: Part) -> None:
    console = Console()
    values = [getattr(group, part) for group in groups[:_MOST_BARS]]
    low, high = min(0, *values), max(0, *values)
    names = Column(overflow="fold", max_width=console.width // 2)
    drawn = Table.grid(names, Column(justify="right", no_wrap=True), Column(ratio=1), padding=(0, 1), expand=True)
    for group, value in zip(groups, values, strict=False):
        bar = Bar(high - low or 1, min(value, 0) - low, max(value, 0) - low, color=_COLOURS[0])
        drawn.add_row(Text(_name(group)), figure(value), bar)
    console.print(Text(output.safe(f"{request.field}: {part} by {', '.join(request.by)}"), "bold"), drawn)
    if len(groups) > _MOST_BARS:
        output.note(f"These are the first {_MOST_BARS} of {len(groups)}; --sort {part} puts the greatest first.")


def lines(request: wire.Stats, groups: Sequence[wire.Group], part: Part) -> None:
    every_secs = request.every_seconds or 1
    # A lone mean leaves room for the range around it.
    parts = ("max", "mean", "min") if part == "mean" and not request.by else (part,)
    series: dict[str, _Points] = {}
    for group in groups:
        for each in parts:
            point = parse_time_us(group.time) // SECOND_US, getattr(group, each)
            series.setdefault(_name(group) if request.by else each, []).append(point)
    highest = sorted(series, key=lambda name: -max(value for _, value in series[name]))[: len(_COLOURS)]
    shown = {name: sorted(points) for name, points in series.items() if name in highest}

    console = Console()
    title = f"{request.field}: {', '.join(parts)} for each {format_duration(every_secs)} (UTC)"
    console.print(Text(output.safe(title), "bold"))
    _draw(console, shown, every_secs)
    if len(series) > len(shown):
        output.note(f"These are the {len(shown)} lines of {len(series)} that reach highest; --where chooses others.")


def _draw(console: Console, series: dict[str, _Points], every_secs: int) -> None:
    plot, legend = plotext.figure, []
    plot.clear()
    plot.theme("colorless")
    plot.plot_size(console.width, max(min(console.height - 5, _MOST_LINES_HIGH), 8))
    in_colour = console.color_system and not console.no_color
    for (name, points), colour, mark in zip(series.items(), _COLOURS, _MARKS_WITHOUT_COLOUR, strict=False):
        times, values = zip(*points, strict=True)
        # A line across a gap would show values that nobody measured. A point between two gaps needs a larger mark.
        gaps = [True, *(at - before > every_secs for before, at in pairwise(times)), True]
        fine, large = (
            plotext.marker(symbol if in_colour else mark, colour.replace("yellow", "orange"))
            for symbol in ("braille", "•")
        )
        markers = [large if all(around) else fine for around in pairwise(gaps)]
        line = plot.signal(times, list(map(float, values)), marker=markers).lines()
        for index in compress(range(1, len(times)), gaps[1:]):
            line.line(index, False)
        plot.draw(line)
        legend.append(Text.assemble(("━━" if in_colour else mark, colour), f" {name}"))

    times, values = zip(*(point for points in series.values() for point in points), strict=True)
    first, last = min(times), max(times)
    ticks, labels = _time_ticks(first, last, every_secs, console.width)
    plot.ruler("x").ticks(ticks, labels)
    plot.ruler("x").lim(first - every_secs * (first == last), last + every_secs * (first == last))
    ticks, labels = _value_ticks(min(values), max(values))
    plot.ruler("y").ticks(ticks, labels)
    plot.ruler("y").lim(ticks[0], ticks[-1])
    console.print(Text.from_ansi(plot.build().string().rstrip("\n")), Columns(legend, padding=(0, 3)))


def _time_ticks(first: int, last: int, every_secs: int, width: int) -> tuple[list[float], list[str]]:
    """At round times, as many as have room for their labels."""
    steps = (1, 5, 15, 60, 300, 900, *(3600 * hours for hours in (1, 3, 6, 12, 24, 48, 72, 96)))
    for step in (*steps, *(7 * 86400 << doublings for doublings in range(14))):
        length = len(moment(format_time(0), step))
        if step >= every_secs and (last - first) / step <= max(width - 12, 2 * length) / (length + 3):
            break
    ticks = list(range(first + -first % min(step, 86400), last + 1, step)) or [first]
    unit_secs = math.gcd(step, ticks[0])
    return [*ticks], [moment(format_time(at * SECOND_US), unit_secs) for at in ticks]


def _value_ticks(low: float, high: float) -> tuple[list[float], list[str]]:
    """Round numbers from at or below `low` to at or above `high`."""
    spread = max(high - low, abs(high) * 1e-9) if high > low else abs(high) or 1
    power = math.floor(math.log10(max(spread / 5, 1e-300)))
    step = next(step for step in (10.0**power * factor for factor in (1, 2, 5, 10)) if step >= spread / 5)
    flat = high == low
    ticks = [step * index for index in range(math.floor(low / step) - flat, math.ceil(high / step) + flat + 1)]
    return ticks, [f"{tick:,.12g}" for tick in ticks]
