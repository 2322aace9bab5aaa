"""What every request and reply shares.

In this package, a field or route that is marked "only for LastDB's apps" is one that those apps send or expect. Nothing
in lastdb itself depends on it.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

Fields = dict[str, Any]
# Fields, each with the value that it must have.
Conditions = Annotated[dict[str, str | int | float | bool], Meta(max_length=64)]
Count = Annotated[int, Meta(ge=0, le=10**18)]
Positive = Annotated[int, Meta(ge=1, le=10**18)]


class Strict(Struct, forbid_unknown_fields=True):
    """A misspelt key is an error: ignoring one could widen what is erased."""


class Nothing(Strict):
    pass


class Reply(Struct, kw_only=True):
    ok: bool = True
    user_hash: str = ""  # only for LastDB's apps, which take it to name the owner


class Key(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    hash: str | None = None
    range: str | None = None

    def options(self) -> list[str]:
        """The key as a command takes it."""
        return [*(("--hash", self.hash) if self.hash else ()), *(("--range", self.range) if self.range else ())]
