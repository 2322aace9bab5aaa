"""Schedules: an interval, a name such as @daily, or a cron line. Cron times are UTC."""

import re
from functools import lru_cache

from node.errors import Invalid, quoted
from node.values.times import to_datetime, to_us
from node.values.units import SECOND_US, parse_duration

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ANY_INSTANT_US = 1_700_000_000 * SECOND_US
# Sunday is both day 0 and day 7. cronsim knows its name only as 0, which cannot end a range such as MON-SUN.
_RANGE_TO_SUNDAY = re.compile(r"\b(MON|TUE|WED|THU|FRI|SAT|[1-7])-SUN\b", re.IGNORECASE)


@lru_cache(maxsize=1024)
def next_run_us(schedule: str, after_us: int) -> int:
    line = _NAMED.get(schedule.strip().lower(), schedule)
    if len(line.split()) < 5 and not any(sign in line for sign in "*@"):
        return after_us + parse_duration(line) * SECOND_US
    from cronsim import CronSim, CronSimError

    try:
        return to_us(next(CronSim(_RANGE_TO_SUNDAY.sub(r"\1-7", line), to_datetime(after_us))))
    except (CronSimError, StopIteration, ValueError) as error:
        raise Invalid(
            f"The schedule {quoted(schedule)} is not a cron line that ever runs ({str(error) or 'no such date'}).",
            'Write it like 10m, @daily or "0 3 * * *".',
            code="bad_schedule",
        ) from None


def check_schedule(schedule: str) -> None:
    next_run_us(schedule, _ANY_INSTANT_US)
