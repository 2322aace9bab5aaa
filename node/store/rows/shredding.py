"""Overwriting the bodies of the whole blocks that the sweep has erased, a moment later in the same pass.

The sweep goes a partition at a time, but bodies lie in the order in which they were written. Deleting each one with its
block would write a page for every few. So their ids are listed, and they are deleted in order, as ranges. No id is
given out twice, so after a crash the list can simply be done again.
"""

from itertools import chain
from typing import NamedTuple

import msgspec

from node.store.engine.session import Session

# This many lists have enough neighbouring ids, and are still sorted in under a millisecond.
_ENOUGH_LISTS = 24
_BYTES_A_STEP, _MOST_BODIES_A_STEP = 128 * 1024, 256


class _Progress(NamedTuple):
    last_list: int
    ids: list[int]  # those that are left, in order
    bodies_a_step: int


def add(session: Session, ids: list[int], largest: int) -> None:
    session.run("INSERT INTO erased_bodies VALUES (NULL, ?, ?)", (str(ids), largest))


def has_work(session: Session) -> bool:
    return bool(session.one("SELECT max(id) FROM erased_bodies"))


def step(session: Session, *, only_if_enough: bool = False) -> bool:
    """False when there was nothing to do."""
    if (progress := session.shredding) is None:
        last_list = session.one("SELECT max(id) FROM erased_bodies") or 0
        if last_list < (_ENOUGH_LISTS if only_if_enough else 1):
            return False
        lists, sizes = zip(*session.all("SELECT ids, largest FROM erased_bodies"), strict=True)
        ids = sorted(chain.from_iterable(map(msgspec.json.decode, lists)))
        progress = session.shredding = _Progress(
            last_list, ids, min(_BYTES_A_STEP // max(sizes) + 1, _MOST_BODIES_A_STEP)
        )
        if len(ids) > progress.bodies_a_step:  # sorting was work enough for a step
            return True
    ids = progress.ids[: progress.bodies_a_step]
    del progress.ids[: len(ids)]
    session.run_many("DELETE FROM block_bodies WHERE id BETWEEN ? AND ?", _ranges(ids))
    if not progress.ids:
        session.run("DELETE FROM erased_bodies WHERE id <= ?", (progress.last_list,))
        session.shredding = None
    return True


def _ranges(ids: list[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive ids."""
    starts = [0, *(place for place in range(1, len(ids)) if ids[place] != ids[place - 1] + 1)]
    return [(ids[start], ids[stop - 1]) for start, stop in zip(starts, [*starts[1:], len(ids)], strict=True)]
