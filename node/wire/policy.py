"""A retention policy, as it is stored and sent."""

from typing import Annotated

from msgspec import Meta

from node.values import limits
from node.values.units import MAX_DURATION_SECS
from node.wire.base import Positive, Strict

Seconds = Annotated[int, Meta(ge=1, le=MAX_DURATION_SECS)]
BatchSize = Annotated[int, Meta(ge=1, le=limits.ERASE_BATCH_KEYS)]
AgeFrom = Annotated[str, Meta(pattern=r"(?s)\A(key|written|field:.+)\Z")]


class Settings(Strict, kw_only=True):
    """The settings of a policy. As a change, one that is null or empty keeps its stored value."""

    ttl_seconds: Seconds | None = None
    hash_partitions: list[str] | None = []
    age_from: AgeFrom | None = None
    keep_last: Positive | None = None
    max_bytes: Positive | None = None
    expires_field: str | None = None
    grace_seconds: Seconds | None = None
    hash_ttl_seconds: dict[str, Seconds] = {}
    schedule: str | None = None
    delete_rate: Positive | None = None
    batch_size: BatchSize | None = None

    @property
    def uses_age(self) -> bool:
        return bool(self.ttl_seconds or self.hash_ttl_seconds or self.keep_last or self.max_bytes)

    @property
    def erases(self) -> bool:
        return self.uses_age or self.expires_field is not None

    @property
    def age_field(self) -> str | None:
        kind, _, name = (self.age_from or "").partition(":")
        return name if kind == "field" else None


# The name of each setting on the command line and, with underscores, in a policy file.
OPTION_NAMES = {
    "ttl_seconds": "ttl",
    "hash_partitions": "hash",
    "age_from": "age-from",
    "keep_last": "keep-last",
    "max_bytes": "max-bytes",
    "expires_field": "expires-field",
    "grace_seconds": "grace",
    "hash_ttl_seconds": "hash-ttl",
    "schedule": "schedule",
    "delete_rate": "delete-rate",
    "batch_size": "batch-size",
}
