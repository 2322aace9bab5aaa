"""The secret that a collector must give to write over TCP."""

import fcntl
import secrets

from node.system import disk
from node.system.home import Home


def stored(home: Home) -> bytes:
    """Empty when there is none. It is read for each request, so that a new one counts at once."""
    try:
        return home.write_token.read_bytes().strip()
    except FileNotFoundError:
        return b""


def obtain(home: Home, *, new: bool = False) -> str:
    """Makes one if there is none, or if `new` asks for it."""
    home.create()
    with disk.folder_lock(home.data, fcntl.LOCK_EX):
        if new or not stored(home):
            disk.write_private(draft := home.write_token.with_suffix(".new"), secrets.token_hex(24).encode())
            draft.replace(home.write_token)
            disk.sync(home.data)
        return stored(home).decode()
