"""An input is one file, stream or batch. It may take many requests, so the client carries what it has done so far."""

import base64
from bisect import bisect_right
from itertools import accumulate, chain
from operator import sub
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from node.errors import Invalid

# The first and the last of some consecutive write times.
_Range = tuple[int, int]

_MOST_OWN_RANGES = 256
_MOST_MATCHED_RANGES = 4096

# The ends of some ranges in order, each as the difference from the one before.
_Steps = Annotated[list[Annotated[int, Meta(ge=0, le=2**60)]], Meta(max_length=2 * _MOST_MATCHED_RANGES)]
_decode = msgspec.msgpack.Decoder(tuple[_Steps, _Steps, bool]).decode


class Resume(Struct, frozen=True):
    """The stored rows that an input accounts for: those that it wrote, and those that it found already there.

    The node gives no two rows the same write time, so ranges of write times name many rows in few bytes.
    `repeats_folded` is set once the input is known to be a repeat, of rows that a rollup may have taken.
    """

    own: list[_Range] = []
    matched: list[_Range] = []
    repeats_folded: bool = False

    @classmethod
    def parse(cls, token: str | None) -> "Resume":
        if not token:
            return cls()
        try:
            own, matched, repeats_folded = _decode(base64.b64decode(token, validate=True))
            return cls(_ranges(own), _ranges(matched), repeats_folded)
        except ValueError:
            raise Invalid("That resume did not come from this node.", "Pass it back unchanged.") from None

    def token(self) -> str:
        parts = _steps(self.own), _steps(self.matched), self.repeats_folded
        return base64.b64encode(msgspec.msgpack.encode(parts)).decode()


class Part:
    """One transaction's share of an input. Its rows get the `count` write times from `first_us`."""

    def __init__(self, before: Resume, first_us: int, count: int) -> None:
        self._own = _merged([*before.own, (first_us, first_us + count - 1)]) if count else before.own
        self._earlier, self.last_us = before.own, first_us + count - 1
        self._matched, self._repeats_folded = list(before.matched), before.repeats_folded
        self._known = _merged(self._own + self._matched) if self._matched else self._own

    def follows(self, last_us: int) -> bool:
        """Whether the part with that `last_us` is known to be an earlier one of this input."""
        return any(last == last_us for _, last in self._earlier)

    def accounts_until(self, written_us: int) -> int | None:
        """The end of the range that holds this write time, if any. A `match` counts only from the next part on."""
        index = bisect_right(self._known, (written_us + 1,))
        return self._known[index - 1][1] if index and written_us <= self._known[index - 1][1] else None

    def match(self, written_us: int) -> None:
        if self._matched and self._matched[-1][1] == written_us - 1:
            self._matched[-1] = (self._matched[-1][0], written_us)
        else:
            self._matched.append((written_us, written_us))

    @property
    def is_full(self) -> bool:
        """Whether another match might push an earlier one out of the token."""
        return len(self._matched) >= _MOST_MATCHED_RANGES

    def resume(self) -> Resume:
        # Neither bound lets a stored row be lost. Joining its own oldest ranges can only make an input keep a row
        # twice, and forgetting its oldest matches can only make it take a row for an equal one that is stored.
        own = self._own
        if len(own) > _MOST_OWN_RANGES:
            own = [(own[0][0], own[-_MOST_OWN_RANGES][1]), *own[1 - _MOST_OWN_RANGES :]]
        return Resume(own, _merged(self._matched)[-_MOST_MATCHED_RANGES:], self._repeats_folded)


def _merged(ranges: list[_Range]) -> list[_Range]:
    merged: list[_Range] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return merged


def _steps(ranges: list[_Range]) -> list[int]:
    ends = list(chain.from_iterable(ranges))
    return list(map(sub, ends, [0, *ends]))


def _ranges(steps: list[int]) -> list[_Range]:
    ends = list(accumulate(steps))
    return list(zip(ends[::2], ends[1::2], strict=True))
