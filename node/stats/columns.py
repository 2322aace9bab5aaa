"""Rows as columns, which is the only form in which this package handles them."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol


class Rows(Protocol):
    """Rows of one partition that have the same fields. The store's RowGroup is one."""

    @property
    def hash(self) -> str: ...

    @property
    def times(self) -> Sequence[int]: ...

    @property
    def names(self) -> Collection[str]: ...

    def column(self, name: str, /) -> Sequence[Any]: ...
