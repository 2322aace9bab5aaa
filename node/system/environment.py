"""The environment variables that the node obeys."""

import math
import os

from node.errors import Invalid, quoted

KILL_SWITCH = "LASTDB_TTL_SWEEP"
TICK = "LASTDB_SELF_CHECK_SECS"


def sweep_enabled() -> bool:
    value = os.environ.get(KILL_SWITCH, "").strip().lower()
    if value in ("0", "false", "no", "off"):
        return False
    if value in ("", "1", "true", "yes", "on"):
        return True
    raise Invalid(
        f"{KILL_SWITCH} is {quoted(os.environ[KILL_SWITCH])}, which is neither on nor off.",
        f"{KILL_SWITCH}=0 stops the sweep; unset it to let the sweep run.",
    )


def tick_secs() -> float:
    text = os.environ.get(TICK) or "1"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0.001 <= seconds <= 1_000_000:
        raise Invalid(f"{TICK} is {quoted(text)}; it must be from 0.001 to 1000000 seconds.", f"{TICK}=1")
    return seconds


def aws_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
