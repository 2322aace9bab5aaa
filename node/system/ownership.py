"""A home's files stay its owner's, whoever runs the command."""

import os
from pathlib import Path

from node.errors import Conflict

# The owners of the homes that this process, running as root, has opened.
_acting_for: set[int] = set()


def act_for_owner(folder: Path) -> None:
    """Call before making any file in `folder`. Only root can give a file away, so any other stranger is refused."""
    me = os.geteuid()
    if not folder.exists() or (owner := folder.stat().st_uid) in (me, 0):
        return
    if me == 0:
        _acting_for.add(owner)
        return
    import tempfile

    # Some network shares give every file the same owner, whoever makes it.
    with tempfile.TemporaryFile(dir=folder) as probe:
        if os.fstat(probe.fileno()).st_uid != owner:
            raise Conflict(
                f"{folder} belongs to user {owner}, who could not open the files that this command would make.",
                f"Run it as that user: sudo -u '#{owner}' lastdb ...",
                code="not_owner",
            )


def hand_over(path: Path, descriptor: int | None = None) -> None:
    """Give a file that this process has just made to the owner of its folder, if it is acting for that owner."""
    if _acting_for and (folder := path.parent.stat()).st_uid in _acting_for:
        if descriptor is None:
            os.lchown(path, folder.st_uid, folder.st_gid)
        else:
            os.fchown(descriptor, folder.st_uid, folder.st_gid)
