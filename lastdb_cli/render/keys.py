"""Keys in words."""

from node.wire.base import Key


def key_words(key: Key) -> str:
    """Empty for a key with neither part."""
    return ", ".join(f"{name} {value}" for name, value in (("hash", key.hash), ("range", key.range)) if value)
