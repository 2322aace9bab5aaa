"""Rows of a series that are hard to store in columns and to give back exactly."""

from datetime import datetime, timedelta, timezone

from harness import DAY, START_SECS

ROWS = 150
FIRST = START_SECS - 1000


def iso(n, hours=0, **options):
    return datetime.fromtimestamp(FIRST + n, timezone(timedelta(hours=hours))).isoformat(**options)


TIMES = {
    "seconds": lambda n: FIRST + n,
    "milliseconds": lambda n: FIRST * 10**3 + n * n,
    "microseconds": lambda n: FIRST * 10**6 + n,
    "nanoseconds": lambda n: FIRST * 10**9 + 7 * n,
    "whole nanoseconds": lambda n: (FIRST + n) * 10**9,
    "gaining a digit": lambda n: 10**9 - 70 + n,
    "floats": lambda n: FIRST + n / 4,
    "whole floats among integers": lambda n: FIRST + (float(n) if n % 50 == 9 else n),
    "digits as text": lambda n: str(FIRST + n),
    "Z": lambda n: iso(n).replace("+00:00", "Z"),
    "a space and no zone": lambda n: iso(n, sep=" ")[:19],
    "an offset": lambda n: iso(n, -3.5),
    "an offset of under an hour": lambda n: iso(n, -0.5).replace("-00:30", "-0030"),
    "an offset that changes": lambda n: iso(n, 1 + n // 100),
    "three decimals": lambda n: iso(n / 8, timespec="milliseconds"),
    "decimals where needed": lambda n: iso(n / 8),
    "nine decimals": lambda n: f"{iso(0)[:19]}.{n * 333:09}Z",
    "a day each": lambda n: iso(-n * DAY)[:10],
    "all equal": lambda n: FIRST,
    "equal in threes": lambda n: iso(n // 3),
}
VALUES = [
    0,
    1,
    1.0,
    True,
    None,
    -0.0,
    2**63 - 1,
    2**64 - 1,
    -(2**63),
    10**40,
    0.1 + 0.2,
    5e-324,
    1.7976931348623157e308,
]
VALUES += [1e22, "", "1", "[]", 'a "line"\nand\\a\0b\u2028é😀', [], {}, [[1.0, {"b": None, "a": []}]]]
FIELDS = {
    "none": lambda n: {},
    "odd values": lambda n: {"v": VALUES[n % len(VALUES)], "w": VALUES[n // 7 % len(VALUES)]},
    "odd flat values": lambda n: {"v": VALUES[n % (len(VALUES) - 3)]},
    "mixed shapes": lambda n: [{}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": None}][n % 4],
    "a change of shape": lambda n: {f"v{n // 50}": n},
    "over 256 shapes": lambda n: {f"v{n}": n},
    "wide rows": lambda n: {f"v{column}": n for column in range(300)},
    "rows either side of the largest": lambda n: {"text": "x" * (4000 + n)},
    "tags": lambda n: {"same": 'a,"[', "changes": f"t{n // 70}", "number or text": "1" if n % 40 else 1},
    "a number as the hash": lambda n: {"host": 7 if n % 3 else "7"},
}
CASES = {f"times: {name}": [{"host": "é", "time": time(n)} for n in range(ROWS)] for name, time in TIMES.items()}
CASES |= {
    f"fields: {name}": [{"host": "a", "time": FIRST + n} | fields(n) for n in range(2 * ROWS)]
    for name, fields in FIELDS.items()
}
