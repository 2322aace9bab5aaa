"""Opening a home as its owner, for the daemon and for a client with no daemon alike."""

from contextlib import ExitStack, closing

from node.runtime import Node
from node.system.clock import Clock
from node.system.home import Home
from node.upkeep import health


def open_node(home: Home, clock: Clock, *, daemon: bool = False) -> Node:
    """For the holder of the home's lock."""
    if daemon and home.held_lock:
        home.held_lock.sign(daemon=True)
    with ExitStack() as on_failure:
        node = on_failure.enter_context(closing(Node(home, clock, daemon=daemon)))
        health.ensure_series(node)
        on_failure.pop_all()
    return node
