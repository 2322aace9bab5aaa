"""The daemon: HTTP on the home's socket, and the self-check beside it."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from typing import NoReturn

import uvicorn
import uvloop

from node import __version__
from node.api.opening import open_node
from node.errors import Conflict, Stopping
from node.runtime import Node
from node.server.application import Application
from node.system import environment, interpreter, log
from node.system.clock import Clock
from node.system.home import Home
from node.transport import Connection
from node.upkeep.self_check import SelfCheck

_GRACE_SECS = 0.3
_IDLE_CONNECTION_SECS = 3600


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The daemon has two servers and a store to stop, so it takes the signals itself."""
        yield


def run(home: Home) -> NoReturn:
    """Serve until SIGTERM or SIGINT, then end the process."""
    tick_secs = environment.tick_secs()
    environment.sweep_enabled()
    # Each backup brings its caller's credentials, which must not mix with those of the shell that started this.
    for name in environment.aws_variables():
        del os.environ[name]
    with contextlib.closing(Connection(home)) as probe:
        lock = home.wait_for_lock(probe.open)
    if lock is None:
        raise Conflict(f"A node is already running on {home.path}.", "lastdb status", code="already_running")
    with contextlib.closing(open_node(home, Clock(), daemon=True)) as node:
        node.log.addHandler(terminal := logging.StreamHandler())
        terminal.setFormatter(log.FORMAT)
        server_log = logging.getLogger("uvicorn")
        server_log.handlers, server_log.propagate = node.log.handlers, False
        interpreter.tune_for_bulk_work()
        uvloop.run(_serve(node, tick_secs))
        node.log.info("stopped")
    # The store is closed. A thread may still be waiting on an upload, and the lock must last until the end.
    os._exit(0)


async def _serve(node: Node, tick_secs: float) -> None:
    application, stop = Application(node), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    listeners = [(application.metrics_only, tcp)] if (tcp := _metrics_socket(node)) else []
    listeners.append((application.__call__, _home_socket(node.home)))
    servers = [
        _Server(
            uvicorn.Config(
                app,
                interface="asgi3",
                # httptools puts no bound on headers, and anyone may reach the TCP port.
                http="httptools" if listener.family == socket.AF_UNIX else "h11",
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                timeout_keep_alive=_IDLE_CONNECTION_SECS,
            )
        )
        for app, listener in listeners
    ]
    serving = [asyncio.create_task(s.serve([listener])) for s, (_, listener) in zip(servers, listeners, strict=True)]
    threading.Thread(target=_check_for_ever, args=(node, tick_secs), name="self-check", daemon=True).start()
    switch = "" if node.state.enabled else f"; {environment.KILL_SWITCH} is off, so nothing is erased"
    node.log.info("lastdb %s is serving %s as process %d%s", __version__, node.home.socket, os.getpid(), switch)

    await asyncio.wait([asyncio.create_task(stop.wait()), *serving], return_when=asyncio.FIRST_COMPLETED)
    node.home.socket.unlink(missing_ok=True)
    node.store.interrupt()
    node.followers.end()
    for server in servers:
        server.should_exit = True
    await asyncio.wait(serving, timeout=_GRACE_SECS)
    logging.getLogger("uvicorn").handlers = [logging.NullHandler()]  # stalled clients are cut off, noisily


def _check_for_ever(node: Node, tick_secs: float) -> None:
    self_check, wait_secs = SelfCheck(node), 0.0
    with contextlib.suppress(Stopping):
        while not node.store.stopping.wait(wait_secs):
            wait_secs = 0.0 if self_check.run_once() else tick_secs


def _home_socket(home: Home) -> socket.socket:
    home.socket.unlink(missing_ok=True)  # this process holds the lock, so any socket here is stale
    listener = socket.socket(socket.AF_UNIX)
    with home.socket_address() as address:
        listener.bind(address)
    home.socket.chmod(0o600)
    listener.listen(2048)
    return listener


def _metrics_socket(node: Node) -> socket.socket | None:
    if (address := node.config.metrics_address()) is None:
        return None
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    except OSError as error:
        raise Conflict(
            f"Cannot listen on {node.config.metrics_listen} for metrics: {error.strerror}.",
            f"Change metrics_listen in {node.home.config}.",
        ) from None
