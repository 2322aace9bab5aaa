"""Values that are seeded, yet compress as real ones do.

Under zstd level 1, 64 at a time, real CloudWatch gauges took 2 to 6 bytes each (4.1 on average), and real log lines
of 60 to 90 characters took 9 to 14. Repeating one value would flatter a store that compresses, and noise would hide it.
"""

import csv
import random
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

_SERIES_LENGTH = 4032
_LOG_LINES = 100_000
_GAUGES: tuple[Callable[[random.Random], float], ...] = (
    # An idle machine, a lightly loaded one and a busy one. Averaging leaves a float's noise on some of the samples.
    lambda rng: rng.choice((0.066, 0.068, 0.132, 0.134, 0.134, 0.134, 0.136, 0.2)),
    lambda rng: round(rng.gauss(900, 50)) * 0.002,
    lambda rng: round(rng.gauss(3000, 250)) * 0.002,
    # The bytes of a few packets, with a burst now and then, and a count of requests.
    lambda rng: round(42 + 26.4 * rng.randrange(4), 1) if rng.random() < 0.88 else rng.randrange(10**7) / 10,
    lambda rng: float(round(rng.expovariate(1 / 60))),
)
_PATHS = ("/api/orders", "/api/orders/search", "/api/cart", "/api/session", "/static/app.js", "/healthz")
_EVENTS = (
    (
        "request {id} from {address}: GET {path} HTTP/1.1, agent curl/8.4.0",
        "request {id} from {address}: answered 200 OK for {path} after {number} ms",
    ),
    (
        "sshd[{id}]: connection from {address} on port 22, offering a public key",
        "sshd[{id}]: accepted the public key of user {user} from {address}",
        "sshd[{id}]: session opened for user {user} by (uid=0), with no terminal",
    ),
    (
        "worker[{id}]: took a job for {user} from the default queue, attempt 1 of 5",
        "worker[{id}]: finished the job for {user} from the default queue in {number} ms",
    ),
    ("upstream {address} timed out while reading the reply to {path}; trying the next one",),
)


@cache
def gauges(folder: Path | None) -> list[list[float]]:
    """Seeded series, or the last column of each CSV file in the folder."""
    if folder is None:
        rng = random.Random(0)
        return [[gauge(rng) for _ in range(_SERIES_LENGTH)] for gauge in _GAUGES]
    tables = (csv.reader(file.read_text().splitlines()[1:]) for file in sorted(folder.glob("*.csv")))
    return [[float(line[-1]) for line in table if line] for table in tables]


@cache
def log_lines() -> list[str]:
    return list(_log(random.Random(0)))


def _log(rng: random.Random) -> Iterator[str]:
    addresses = [f"10.{rng.randrange(4)}.{rng.randrange(256)}.{rng.randrange(256)}" for _ in range(200)]
    address, event_id = addresses[0], 10_000
    for _ in range(_LOG_LINES // 2):
        address = rng.choice(addresses) if rng.random() < 0.15 else address
        event_id += rng.randint(1, 3)
        facts = {"id": event_id, "address": address, "path": rng.choice(_PATHS), "user": rng.choice(("deploy", "app"))}
        for line in rng.choices(_EVENTS, (12, 2, 4, 1))[0]:
            yield line.format(**facts, number=round(rng.expovariate(1 / 20)))
