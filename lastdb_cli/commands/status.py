"""lastdb status"""

import sys
import time
from typing import Annotated

import typer

from lastdb_cli import invocation, output
from lastdb_cli.options import JsonOption, examples, group
from lastdb_cli.render import faults, status_lines
from node.errors import Invalid, TimedOut, Unavailable
from node.values.units import parse_duration
from node.wire import routes
from node.wire.base import Nothing
from node.wire.status import Status, StatusReply

app = group()

_WATCH_SECS = 1.0
# Monitoring systems commonly give a check 10 seconds.
_CHECK_SECS = 7


@app.command(epilog=examples("lastdb status", "lastdb status --check --max-lag 1h", "lastdb status --prometheus"))
def status(
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date, until Ctrl-C.")] = False,
    show_all: Annotated[bool, typer.Option("--all", help="Show every policy, not only those that fit.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit 1, with the reason, if retention lags.")] = False,
    max_lag: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The lag that --check allows. Default: 10m.")
    ] = None,
    no_daemon: Annotated[bool, typer.Option("--no-daemon", help="A stopped node is no fault (for cron).")] = False,
    prometheus: Annotated[bool, typer.Option("--prometheus", help="Print Prometheus metrics.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show whether the node is up and retention is keeping up.

    A dashboard on a terminal, and plain lines in a pipe. Exits 3 when the node is not running.
    """
    if watch + check + prometheus > 1 or (prometheus and invocation.current.as_json):
        raise Invalid("--watch, --check and --prometheus each have their own output.", "Give only one.")
    if max_lag is not None and not check:
        raise Invalid("--max-lag only applies to --check.", "lastdb status --check --max-lag 10m")
    if watch:
        _watch(fit=not show_all)
    max_lag_secs = faults.DEFAULT_MAX_LAG_SECS if max_lag is None else parse_duration(max_lag)
    if check:
        _check(max_lag_secs, needs_daemon=not no_daemon)
    reply = _ask()
    if prometheus:
        from node.wire import metrics

        output.write(metrics.render(reply.status))
    else:
        _print(reply, fit=not show_all)
    if not reply.status.running and not no_daemon:
        raise typer.Exit(3)


def _ask() -> StatusReply:
    return invocation.connect().call(routes.STATUS, Nothing())


def _on_terminal() -> bool:
    return sys.stdout.isatty() and not invocation.current.as_json


def _print(reply: StatusReply, *, fit: bool) -> None:
    if _on_terminal():
        from rich.console import Console

        from lastdb_cli.render.dashboard import Dashboard

        Console(highlight=False).print(Dashboard(reply.status, fit=fit))
    else:
        output.show(reply, lambda reply: _plain(reply.status))
        if invocation.current.as_json:
            output.note(*faults.of_node(reply.status))


def _plain(status: Status) -> list[str]:
    return [*status_lines.lines(status), *(f"Note: {fault}" for fault in faults.of_node(status))]


def _check(max_lag_secs: int, *, needs_daemon: bool) -> None:
    client = invocation.connect()
    client.timeout = _CHECK_SECS
    try:
        status = client.status()
        found = list(faults.everything(status, max_lag_secs, needs_daemon=needs_daemon))
    except TimedOut:
        status, found = None, [f"The node did not answer within {_CHECK_SECS} seconds, so it may be frozen."]
    except Unavailable as error:
        status, found = None, [f"{error.message} Try: {error.hint}"]
    document = {"ok": not found, "user_hash": client.user_hash, "faults": found, "status": status}
    output.show(document, lambda _: found or ["OK: retention is keeping up."])
    raise typer.Exit(1 if found else 0)


def _watch(*, fit: bool) -> None:
    while not _on_terminal():
        _print(_ask(), fit=fit)
        time.sleep(_WATCH_SECS)
    from rich.console import Console
    from rich.live import Live

    from lastdb_cli.render.dashboard import Dashboard

    with Live(console=Console(highlight=False), screen=True, auto_refresh=False) as screen:
        while True:
            screen.update(Dashboard(_ask().status, fit=fit), refresh=True)
            time.sleep(_WATCH_SECS)
