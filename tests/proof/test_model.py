"""The real store and sweep behave as the model does."""

import os
import random
import time
from collections import Counter

import pytest
from model_machine import SOAK, explore

SOAK_SECS = 300

# A run that misses one of these proves nothing about it.
MUST_REACH = {
    *(f"erased: {reason}" for reason in ("ttl", "expires", "last", "keep-last", "max-bytes", "delete")),
    *("rolled up: ttl", "rolled up: expires", "rolled up: keep-last", "added to a rollup row"),
    *(f"refused: {code}" for code in ("pinned", "confirmation_required", "clock_in_doubt")),
    *("a batch of 64", "a pass cut short", "a boundary", "held back by a pause", "rows visible again"),
    *("clock ahead", "clock behind", "clock accepted", "held back by an undo window", "reboots", "a reboot in 1970"),
    *("restarts", "restores", "compactions", "rows that share a time", "erased: replace", "refused: too_large"),
    *("packing", "a write during a re-index", "rows in the inbox", "an inbox that is half filed"),
}


@pytest.mark.timeout(600)
def test_the_node_keeps_and_erases_the_same_rows_as_the_model(tmp_path):
    reached = +explore(tmp_path, examples=100)
    # Any change to the source changes what is drawn, so a rare event may need some more runs.
    for seed in range(12):
        if MUST_REACH - reached.keys():
            reached += explore(tmp_path, examples=20, random_seed=seed)
    print(dict(sorted(reached.items())))
    assert MUST_REACH - reached.keys() == set()


@pytest.mark.skipif(not SOAK, reason="five minutes; set LASTDB_SOAK=1")
@pytest.mark.timeout(0)
def test_the_node_matches_the_model_under_random_seeds(tmp_path, request):
    replay, reached, end = os.environ.get("MODEL_SEED"), Counter(), time.monotonic() + SOAK_SECS
    while True:
        seed = int(replay or random.SystemRandom().getrandbits(32))
        print(f"To replay: LASTDB_SOAK=1 MODEL_SEED={seed} pytest {request.node.nodeid}")
        reached += explore(tmp_path, examples=40, steps=80, random_seed=seed)
        if replay or time.monotonic() > end:
            break
    print(dict(sorted(reached.items())))
