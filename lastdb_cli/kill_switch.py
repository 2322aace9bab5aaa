"""The kill switch set in this shell does nothing to a daemon that started without it, so say so."""

from node.errors import Conflict
from node.system.environment import KILL_SWITCH, sweep_enabled

IGNORED = f"{KILL_SWITCH} is off in this shell, but the running node started without it and is still erasing."
REMEDY = f"lastdb schema-retention pause, or: {KILL_SWITCH}=0 lastdb node restart"


def is_ignored(*, daemon_sweeps: bool) -> bool:
    return daemon_sweeps and not sweep_enabled()


def require_obeyed(*, daemon_sweeps: bool) -> None:
    if is_ignored(daemon_sweeps=daemon_sweeps):
        raise Conflict(IGNORED, REMEDY, code="kill_switch_ignored")
