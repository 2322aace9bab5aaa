"""Redis's active expiry, on a Unix socket in a temporary folder."""

import shutil
import subprocess
import time
from pathlib import Path

import msgspec
import redis

from benchmarks import measure, processes
from benchmarks.bench import Bench
from benchmarks.data import Dataset, batched
from benchmarks.measure import Run, verify

SETTINGS = "active-expire-effort 10, hz 100, no persistence; expiry is held off until the clock starts."
_OPTIONS = "--port 0 --appendonly no --hz 100 --active-expire-effort 10 --enable-debug-command local"
_SET_ALL = "for i, key in ipairs(KEYS) do redis.call('SET', key, ARGV[i + 1], 'PX', ARGV[1]) end"
_YEAR_MS = 365 * 86_400_000
_PATIENCE_SECS = 300


def program() -> str | None:
    return shutil.which("redis-server")


def describe() -> str:
    if not (server := program()):
        return "Redis is skipped: it is not installed. Try: apt-get install redis-server"
    return f"Redis {subprocess.check_output([server, '--version'], text=True).split()[2][2:]}: {SETTINGS}"


def _load(client: redis.Redis, data: Dataset) -> None:
    for number, batch in enumerate(batched(data.rows(), 1000)):
        keys = [f"{fields.pop('host')}:{fields.pop('time')}" for fields in batch]
        lifetime_ms = 1 if number * 1000 < data.half else _YEAR_MS
        client.eval(_SET_ALL, len(keys), *keys, lifetime_ms, *map(msgspec.json.encode, batch))


def _expire(client: redis.Redis, left: int) -> None:
    client.execute_command("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    deadline = time.monotonic() + _PATIENCE_SECS
    while client.dbsize() > left and time.monotonic() < deadline:
        time.sleep(0.002)


def drain(bench: Bench, data: Dataset) -> Run:
    with bench.folder() as folder:
        socket = Path(folder, "redis.sock")
        words = [program(), *_OPTIONS.split(), "--save", "", "--unixsocket", socket]
        with processes.server(words, socket.exists, cwd=folder), redis.Redis(unix_socket_path=str(socket)) as client:
            client.execute_command("DEBUG", "SET-ACTIVE-EXPIRE", 0)
            _load(client, data)
            run = measure.run(lambda: _expire(client, data.half))
            verify("Redis's left and expired keys", (client.dbsize(), client.info()["expired_keys"]), (data.half,) * 2)
    return run
