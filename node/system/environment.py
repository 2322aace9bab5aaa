"""The environment variables that the node obeys."""

import math
import os
import pwd
import re

from node.errors import Invalid, quoted

KILL_SWITCH = "LASTDB_TTL_SWEEP"
TICK = "LASTDB_SELF_CHECK_SECS"

_S3_VARIABLE = re.compile(r"AWS_\w+|(?i:(https?|all|no)_proxy)")
_hidden: dict[str, str] = {}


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


def user() -> str:
    """Who runs this process, and behind `sudo` who started it."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run as a user id that has no name
        name = f"uid {os.getuid()}"
    return f"{asker} as {name}" if (asker := os.environ.get("SUDO_USER")) else name


def s3_variables() -> dict[str, str]:
    """This process's settings for S3, whether or not they have been hidden."""
    found = {name: value for name, value in os.environ.items() if _S3_VARIABLE.fullmatch(name)}
    for name in [name for name, value in found.items() if not value.strip()]:
        del os.environ[name], found[name]  # AWS takes an empty variable as unset, and obstore would not
    return _hidden | found


def hide_s3_variables() -> None:
    """obstore reads the environment by itself, and would mix the daemon's credentials with those of a caller."""
    _hidden.update(s3_variables())
    for name in _hidden:
        os.environ.pop(name, None)
