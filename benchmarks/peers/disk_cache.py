"""diskcache's `expire`."""

import time
from pathlib import Path

import msgspec
from diskcache import Cache

from benchmarks import measure
from benchmarks.bench import Bench
from benchmarks.data import Dataset, batched
from benchmarks.measure import Run, verify

SETTINGS = "diskcache: `expire()`; no eviction, no culling on writes, 64 MiB cache; its own WAL and synchronous NORMAL."


def _load(folder: Path, data: Dataset) -> None:
    now = time.time()
    with Cache(str(folder), eviction_policy="none", cull_limit=0, sqlite_cache_size=-65536) as cache:
        for batch in batched(data.rows(), 100_000):
            with cache.transact():
                for fields in batch:
                    key = f"{fields.pop('host')}:{fields.pop('time')}"
                    cache.set(key, msgspec.json.encode(fields), expire=fields["expires"] - now)


def _expire(cache: Cache) -> None:
    while cache.expire():  # one call can miss rows that share a deadline
        pass
    cache.close()  # makes the last checkpoint


def drain(bench: Bench, data: Dataset) -> Run:
    with bench.copy(bench.stored("diskcache", data, _load)) as folder, Cache(str(folder)) as cache:
        run = measure.run(lambda: _expire(cache))
        oldest = cache.peekitem(last=False)[0]
        verify(
            "diskcache's rows and oldest time",
            (len(cache), int(oldest.split(":")[1])),
            (data.half, data.time(data.half)),
        )
    return run
