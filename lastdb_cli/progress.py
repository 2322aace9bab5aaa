"""Progress bars, shown only on a terminal and only for work that takes a while."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from lastdb_cli import invocation
from lastdb_cli.output import safe
from node.errors import NodeError
from node.wire.routes import Request, Response, Route
from node.wire.status import Activity

_DELAY_SECS = 0.4
_REFRESH_SECS = 0.15


@contextlib.contextmanager
def watching(poll: Callable[[], Activity | None]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    painter = threading.Thread(target=_paint, args=(poll, done), daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()


def _paint(poll: Callable[[], Activity | None], done: threading.Event) -> None:
    if done.wait(_DELAY_SECS):
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,}"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Waiting", total=None)
        while not done.wait(_REFRESH_SECS):
            with contextlib.suppress(NodeError):
                if activity := poll():
                    bar.tasks[0].total = activity.total
                    bar.update(task, description=safe(activity.name), completed=activity.done)


def call(route: Route[Request, Response], request: Request) -> Response:
    """An operation that may take long, with the progress that the node reports."""
    client = invocation.connect()
    try:
        with watching(lambda: next(reversed(client.activities()), None)):
            return client.call(route, request)
    except KeyboardInterrupt:
        if route.access == "write" and client.daemon():
            sys.stderr.write("Interrupted. The node goes on with work that it has begun: see `lastdb status`.\n")
        raise
