"""The daemon: HTTP on the home's socket, and the self-check beside it."""

import asyncio
import contextlib
import logging
import os
import signal
import threading
from typing import NoReturn

import uvloop

from node import __version__
from node.api.opening import open_node
from node.errors import Conflict, NodeError, Stopping
from node.runtime import Node
from node.server import sockets
from node.server.application import Application
from node.server.listeners import Listener, allow_connections
from node.system import environment, interpreter, log
from node.system.clock import Clock
from node.system.home import Home
from node.transport import Connection
from node.upkeep.self_check import SelfCheck

_GRACE_SECS = 0.3
_WATCH_SECS = 0.5


def run(home: Home) -> NoReturn:
    """Serve until SIGTERM or SIGINT, then end the process."""
    tick_secs = environment.tick_secs()
    environment.sweep_enabled()
    environment.hide_s3_variables()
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
        try:
            uvloop.run(_serve(node, tick_secs))
        except NodeError as error:
            node.log.removeHandler(terminal)  # the caller tells the terminal
            node.log.error("stopped: %s", error)
            raise
        node.log.info("stopped")
    # The store is closed. A thread may still be waiting on an upload, and the lock must last until the end.
    os._exit(0)


async def _serve(node: Node, tick_secs: float) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    socket_capacity, port_capacity = allow_connections()
    application = Application(node, places=socket_capacity * 3 // 4)
    listeners = []
    ports = {"metrics_listen": application.metrics_port, "write_listen": application.write_port}
    for setting, address in node.config.addresses().items():
        listeners.append(Listener(setting, ports[setting], port_capacity, node.log, trusted=False))
        await listeners[-1].accept_on(sockets.bind_port(node.home, setting, address))
    # The socket comes last, since `node start` takes its answer to mean that the start has succeeded.
    home_socket = sockets.HomeSocket(node.home)
    listeners.append(on_socket := Listener("the socket", application.socket, socket_capacity, node.log, trusted=True))
    await on_socket.accept_on(home_socket.bind())
    threading.Thread(target=_check_for_ever, args=(node, tick_secs), name="self-check", daemon=True).start()
    switch = "" if node.state.enabled else f"; {environment.KILL_SWITCH} is off, so nothing is erased"
    node.log.info("lastdb %s is serving %s as process %d%s", __version__, node.home.socket, os.getpid(), switch)

    watching = asyncio.create_task(_watch(node, home_socket, on_socket, listeners))
    await asyncio.wait([asyncio.create_task(stop.wait()), watching], return_when=asyncio.FIRST_COMPLETED)
    failure = None if watching.cancel() else watching.exception()
    home_socket.remove()
    node.store.interrupt()
    node.followers.end()
    await asyncio.gather(*(listener.close(_GRACE_SECS) for listener in listeners))
    logging.getLogger("uvicorn").handlers = [logging.NullHandler()]  # stalled clients are cut off, noisily
    if failure:
        raise failure


async def _watch(node: Node, home_socket: sockets.HomeSocket, on_socket: Listener, listeners: list[Listener]) -> None:
    """Keep the node within reach of its operator, and end it if its home goes, even while it has nothing to write."""
    obstacle = ""
    while True:
        await asyncio.sleep(_WATCH_SECS)
        node.store.require_in_place()
        for listener in listeners:
            listener.review()
        if not home_socket.in_place:
            try:
                await on_socket.accept_on(home_socket.bind())
                node.log.warning("%s was gone, and has been bound again", node.home.socket)
                obstacle = ""
            except (NodeError, OSError) as error:
                if obstacle != str(error):
                    obstacle = str(error)
                    node.log.error("the node cannot be reached until it can bind its socket again: %s", error)


def _check_for_ever(node: Node, tick_secs: float) -> None:
    self_check, wait_secs = SelfCheck(node), 0.0
    with contextlib.suppress(Stopping):
        while not node.store.stopping.wait(wait_secs):
            wait_secs = 0.0 if self_check.run_once() else tick_secs
