"""Encryption to an age public key, so that the node needs no secret to take a backup."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyrage
from pyrage import x25519

from node.errors import Invalid
from node.system import disk

# Secret keys, each under its public key.
Identities = dict[str, Any]

_SECRET_PREFIX = "AGE-SECRET-KEY-"


def public_key(recipient: str) -> str:
    """In its usual spelling. The error never repeats the value, which may be a secret given by mistake."""
    try:
        return str(x25519.Recipient.from_str(recipient.strip()))
    except pyrage.RecipientError:
        fault = "is a secret key, which must stay off the node" if _SECRET_PREFIX in recipient else "is not a key"
        raise Invalid(
            f"The recipient {fault}. It must be an age public key, which begins with age1.",
            "`age-keygen -y KEY_FILE` prints it.",
            code="bad_recipient",
        ) from None


def identities(text: str) -> Identities:
    """`text` is a file as `age-keygen` writes it: comments, and one or more secret keys."""
    lines = [line.strip() for line in text.splitlines()]
    try:
        keys = [x25519.Identity.from_str(line) for line in lines if line and not line.startswith("#")]
    except pyrage.IdentityError:
        keys = []
    if not keys:
        raise Invalid(
            f"The identity is not an age key file, in which each line is a comment or a whole {_SECRET_PREFIX}1….",
            "Give the file that `age-keygen` wrote. If it has a passphrase: --identity <(age --decrypt FILE)",
            code="bad_identity",
        )
    return {str(key.to_public()): key for key in keys}


def encrypt(source: Path, target: Path, recipient: str) -> None:
    with source.open("rb") as plain, open(target, "wb", opener=disk.private_opener) as sealed:
        _run(pyrage.encrypt_io, plain, sealed, x25519.Recipient.from_str(recipient))
    disk.sync(target)


def decrypt(sealed: IO[bytes], plain: IO[bytes], identity: Any) -> bool:
    """False when the file was altered, or was encrypted to another key."""
    try:
        _run(pyrage.decrypt_io, sealed, plain, identity)
    except (pyrage.DecryptError, OSError) as error:
        if getattr(error, "errno", None):  # a fault of the disk; pyrage reports altered content with no number
            raise
        return False
    return True


class _Output:
    """pyrage ignores a failure of its last write, so a full disk would pass for a whole file. This remembers it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.failure: OSError | None = None

    def write(self, content: bytes) -> int:
        try:
            return self._file.write(content)
        except OSError as error:
            self.failure = error
            raise

    def flush(self) -> None:
        """`_run` flushes the file itself, where a failure is seen."""


def _run(transform: Callable[..., None], source: IO[bytes], target: IO[bytes], key: Any) -> None:
    output = _Output(target)
    try:
        transform(source, output, [key])
    finally:
        if output.failure:
            raise output.failure
    target.flush()
