"""Reading a backup's files back, and checking them against its manifest."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from node import activity
from node.backup.manifest import STORE, Checksum, Manifest
from node.destinations import Destination
from node.errors import Invalid
from node.store import snapshot_problems
from node.system import encryption


class Damaged(Exception):
    """Its text says what is wrong with one file of a backup."""


def identity_for(manifest: Manifest, identities: encryption.Identities) -> Any:
    """The secret key that opens the backup; None when it is not encrypted."""
    if manifest.recipient and manifest.recipient not in identities:
        given = f"the identity is the key of {', '.join(identities)}" if identities else "no identity was given"
        raise Invalid(
            f"The backup {manifest.id} is encrypted to {manifest.recipient}, and {given}.",
            "Give the key file of that recipient: --identity FILE",
            code="wrong_identity",
        )
    return identities.get(manifest.recipient or "")


@contextmanager
def checked(
    destination: Destination,
    manifest: Manifest,
    name: str,
    identity: Any,
    scratch: Path | None,
    *,
    in_blocks: bool = False,
) -> Iterator[IO[bytes]]:
    """One file, decrypted if there is an identity. A copy has no name, so that not even a kill leaves it behind.

    A damaged block counts only with `in_blocks`, since it must not keep the other rows from being restored.
    """
    stored_name = manifest.stored_name(name)
    if stored_name not in manifest.files or (file := destination.open(manifest.id, stored_name, scratch)) is None:
        raise Damaged(f"{stored_name} is missing")
    with file, ExitStack() as copies:
        if Checksum.of(file) != manifest.files[stored_name]:
            raise Damaged(f"{stored_name} does not match its checksum")
        content = file
        if identity:
            content = copies.enter_context(tempfile.TemporaryFile(dir=scratch))
            if not encryption.decrypt(file, content, identity):
                raise Damaged(f"{stored_name} cannot be decrypted")
            file.close()  # which frees the room of a download
            content.seek(0)
        is_readable_store = name == STORE and (identity or not manifest.recipient)
        if is_readable_store and (found := snapshot_problems(content, in_blocks=in_blocks)):
            raise Damaged("; ".join(found))
        yield content


def problems(
    destination: Destination, manifest: Manifest, identity: Any = None, scratch: Path | None = None
) -> list[str]:
    """Without an identity, an encrypted backup is checked only against its checksums."""
    found = []
    with activity.track(f"Verifying {manifest.id}", len(manifest.files)) as progress:
        for name in manifest.contents:
            try:
                with checked(destination, manifest, name, identity, scratch, in_blocks=True):
                    pass
            except Damaged as damage:
                found.append(str(damage))
            progress.done += 1
    return found
