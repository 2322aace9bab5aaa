"""What the node says about itself."""

import os
import signal

from node import __version__, activity
from node.backup import schedule
from node.retention.report import Reporter
from node.runtime import View
from node.upkeep import health, trends
from node.values.times import format_second
from node.values.units import SECOND_US
from node.wire import status as wire
from node.wire.base import Nothing, Reply


def alive(view: View, request: Nothing) -> wire.Health:
    return wire.Health()


def identity(view: View, request: Nothing) -> Reply:
    return Reply()


def node_info(view: View, request: Nothing) -> wire.NodeInfo:
    return wire.NodeInfo(view.daemon, os.getpid(), view.state.enabled)


def stop(view: View, request: Nothing) -> wire.NodeInfo:
    """The daemon signals itself, since its process id may mean another process where the caller runs."""
    if view.daemon:
        os.kill(os.getpid(), signal.SIGTERM)
    return node_info(view, request)


def activities(view: View, request: Nothing) -> wire.Activities:
    return wire.Activities(activity.running())


def status(view: View, request: Nothing) -> wire.StatusReply:
    now_us = view.guard.now_us()
    with view.store.reading() as session:
        usages = trends.usage(session, now_us)
        return wire.StatusReply(
            wire.Status(
                running=view.daemon,
                pid=os.getpid() if view.daemon else None,
                version=__version__,
                home=str(view.home.path).encode(errors="replace").decode(),
                now=format_second(now_us),
                uptime_secs=(view.guard.clock.elapsed_us() - view.started_us) // SECOND_US if view.daemon else None,
                local_retention=Reporter(session, view.state, view.guard, view.config).local_retention(),
                disk=health.disk_usage(view, session),
                backup_running=view.state.backup_running,
                last_backup=session.setting("last_backup", wire.LastBackup),
                scheduled_backup=schedule.standing(view, session),
                schemas=usages,
                growing=trends.growing(session, usages, now_us),
                trends=trends.trends(session, now_us),
            )
        )
