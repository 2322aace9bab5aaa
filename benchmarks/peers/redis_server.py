"""Redis is on a Unix socket. A drain is its active expiry at the most effort, with no persistence, held off until the
clock starts. Beside the client it has `appendfsync always`, and redis-py has hiredis.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import redis

from benchmarks import processes
from benchmarks.bench import Bench
from benchmarks.data import Dataset, batched
from benchmarks.measure import timed, verify

NAME = "Redis"
DURABLE = "--appendonly yes --appendfsync always"
_EXPIRING = "--hz 100 --active-expire-effort 10 --enable-debug-command local"
_SET_ALL = "for i, key in ipairs(KEYS) do redis.call('SET', key, ARGV[i + 1], 'PX', ARGV[1]) end"
_YEAR_MS = 365 * 86_400_000


def _program() -> Path:
    return processes.program("redis-server", "redis-server")


def version() -> str:
    return processes.output(_program(), "--version").split()[2][2:]


@contextmanager
def server(bench: Bench, options: str) -> Iterator[str]:
    """Gives the path of its socket."""
    with bench.folder() as folder:
        socket = folder / "redis.sock"
        words = [_program(), *options.split(), "--port", "0", "--save", "", "--unixsocket", socket]
        with processes.server(words, socket.stat, cwd=folder):
            yield str(socket)


def _load(client: redis.Redis, data: Dataset) -> None:
    for batch in batched(data.rows(), data.partitions):
        lifetime_ms = 1 if batch[0]["time"] < data.cutoff else _YEAR_MS
        keys = [f"{fields.pop('host')}:{fields.pop('time')}" for fields in batch]
        client.eval(_SET_ALL, len(keys), *keys, lifetime_ms, *map(msgspec.json.encode, batch))


def _expire(client: redis.Redis, left: int) -> None:
    client.execute_command("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    while client.dbsize() > left:
        time.sleep(0.002)


def drain_rate(bench: Bench, data: Dataset) -> float:
    with server(bench, _EXPIRING) as socket, redis.Redis(unix_socket_path=socket) as client:
        client.execute_command("DEBUG", "SET-ACTIVE-EXPIRE", 0)
        _load(client, data)
        secs = timed(lambda: _expire(client, data.half))
        verify("Redis's left and expired keys", (client.dbsize(), client.info()["expired_keys"]), (data.half,) * 2)
    return data.half / secs
