"""Lines shaped as those of Telegraf's system inputs: many measurements, and some points sent in parts."""

import random
from collections.abc import Iterator

from benchmarks.data import START, host

_STEP_SECS = 10
_CPU = "user system idle nice iowait irq softirq steal guest guest_nice"
_MEMORY = "total available used free active inactive buffered cached slab dirty mapped shared swap_free swap_total"
_DISK = "total free used inodes_total inodes_free inodes_used"
_DISK_IO = "reads writes read_bytes write_bytes read_time write_time io_time weighted_io_time iops_in_progress"
_DEVICES = {"sda1": "/", "sda2": "/boot", "sdb1": "/var"}

# Each line's series, and the names of its floats, its integers and its texts.
_LINES = [
    *((f"cpu,cpu=cpu{core},host={{}}", _CPU, "", "") for core in (0, 1, 2, 3, "-total")),
    ("mem,host={}", "used_percent available_percent", _MEMORY, ""),
    *((f"disk,device={name},host={{}},path={path}", "used_percent", _DISK, "") for name, path in _DEVICES.items()),
    *((f"diskio,host={{}},name={name}", "", _DISK_IO, "") for name in _DEVICES),
    ("net,host={},interface=eth0", "", "bytes_sent bytes_recv packets_sent packets_recv err_in err_out", ""),
    ("system,host={}", "load1 load5 load15", "n_cpus n_users", ""),
    ("system,host={}", "", "uptime", ""),
    ("system,host={}", "", "", "uptime_format"),
    ("swap,host={}", "used_percent", "total used free", ""),
    ("swap,host={}", "", "in out", ""),
    ("processes,host={}", "", "blocked running sleeping stopped total zombies total_threads idle", ""),
    ("kernel,host={}", "", "boot_time context_switches interrupts processes_forked entropy_avail", ""),
]
LINES_A_HOST = len(_LINES)
POINTS_A_HOST = len({series for series, *_ in _LINES})


def lines(hosts: int, rounds: int) -> Iterator[bytes]:
    """In each round every host reports once, with a time in seconds."""
    rng = random.Random(0)
    for tick in range(rounds):
        for name in map(host, range(hosts)):
            for series, floats, integers, texts in _LINES:
                fields = [f"{field}={rng.randrange(10_000) / 100}" for field in floats.split()]
                fields += [f"{field}={1000 * tick + rng.randrange(100)}i" for field in integers.split()]
                fields += [f'{field}="3 days,  4:{tick // 6 % 60:02}"' for field in texts.split()]
                yield f"{series.format(name)} {','.join(fields)} {START + _STEP_SECS * tick}\n".encode()
