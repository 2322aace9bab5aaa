"""Times as people spell them, rewritten to ISO 8601. Those that the node reads are left as they are."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from lastdb_cli.files.conventions import Convention
from node.errors import Invalid, quoted

_FORMAT_HINT = "Give its pattern, like --time-format '%d/%m/%Y' or '%m/%d/%Y', with ' %H:%M' if it has a time."
_FOLDS = {"before": 0, "after": 1}
_LONGEST_TIME = 100

_YEAR_FIRST = re.compile(r"(?<![\d:])(\d{4})([-/.])(\d\d?)\2(\d\d?)(?![\d:])")
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4})(?![\d:])")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_CLOCK = re.compile(r"\d:\d\d|\d ?[ap]\.?m", re.IGNORECASE)
# dateutil would read GMT+1 as POSIX does, an hour behind; people mean an hour ahead.
_NAME_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[-+]\d)")
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}(\d{1,3})")
# They differ in every part of the date, so a part that the text lacks shows as a difference.
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 20))


class TimeReader:
    def __init__(self, tz: str | None, time_format: str | None, dst: str | None) -> None:
        if dst is not None and dst not in _FOLDS:
            raise Invalid(f"{quoted(dst)} is not a side of a clock change.", "Use --dst before or --dst after.")
        self._zone = None if tz is None else _find_zone(tz)
        self._format = None if time_format is None else _checked_format(time_format)
        self._fold = _FOLDS.get(dst or "")
        self._order = Convention(_FORMAT_HINT, conflict_is_fatal=True)

    def read(self, value: object) -> object:
        if value is None:
            raise ValueError("The time is missing.")
        if self._format:
            return self._to_iso(self._parse_by_format(str(value).strip(), self._format), str(value))
        if type(value) is not str:
            return value
        text = value.strip()
        if text[4:5] != "-" and text.replace(".", "", 1).isdigit():
            return value
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return self._to_iso(self._parse_spelled(text), text)
        return value if self._zone is None or moment.tzinfo else self._to_iso(moment, text)

    @staticmethod
    def _parse_by_format(text: str, time_format: str) -> datetime:
        try:
            return datetime.strptime(text, time_format)
        except ValueError:
            raise ValueError(f"{quoted(text)} does not fit --time-format {quoted(time_format)}.") from None

    def _parse_spelled(self, text: str) -> datetime:
        if not text:
            raise ValueError("The time is missing.")
        if len(text) <= _LONGEST_TIME:
            if match := _YEAR_LAST.search(text):
                first, _, second, year = match.groups()
                readings = {
                    order: moment
                    for order, month, day in (("day first", second, first), ("month first", first, second))
                    if (moment := _parse_with_date(match, year, month, day))
                }
                if readings:
                    return self._order.pick(text, readings)
            elif match := _YEAR_FIRST.search(text):
                if moment := _parse_with_date(match, match[1], match[3], match[4]):
                    return moment
            elif _MONTH_NAME.search(text) and (moment := _parse_in_full(text)):
                return moment
        raise ValueError(f"{quoted(text)} is not a time with a day, month and four-digit year. {_FORMAT_HINT}")

    def _to_iso(self, moment: datetime, text: str) -> str:
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone or UTC, fold=self._fold or 0)
            if self._fold is None and moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise ValueError(
                    f"A clock change in {self._zone} repeats or skips {quoted(text)}. "
                    "Say which offset it has with --dst before or --dst after."
                )
        if finer := _NANOSECONDS.search(text):
            iso = moment.isoformat(timespec="microseconds")
            return iso[:26] + finer[1] + iso[26:]
        return moment.isoformat()


def _parse_with_date(match: re.Match[str], year: str, month: str, day: str) -> datetime | None:
    """Parse the text with its date made ISO, which leaves dateutil no order to guess."""
    try:
        iso_date = date(int(year), int(month), int(day)).isoformat()
    except ValueError:
        return None
    text = match.string[: match.start()] + iso_date + match.string[match.end() :]
    if _CLOCK.search(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return _parse_in_full(text)


def _parse_in_full(text: str) -> datetime | None:
    """None unless the text itself gives the whole date, and any time of day is plainly one."""
    from dateutil import parser

    plain = _NAME_BEFORE_OFFSET.sub("", text)
    try:
        moment, other = (parser.parse(plain, default=filler, tzinfos=_known_zone) for filler in _FILLERS)
        complete = moment == other and str(moment.year) in text
    except (ValueError, ArithmeticError):
        return None
    except LookupError as unknown:
        raise ValueError(
            f"{quoted(text)} names the zone {unknown}, and such names are not unique. "
            "Put the name in --time-format as it stands, and the zone in --tz."
        ) from None
    has_only_a_date = len(re.findall(r"\d+", text)) <= (2 if _MONTH_NAME.search(text) else 3)
    return moment if complete and (has_only_a_date or _CLOCK.search(text)) else None


def _known_zone(name: str | None, offset_secs: int | None) -> timezone | None:
    if offset_secs is not None:
        return timezone(timedelta(seconds=offset_secs))
    if name:
        raise LookupError(name)
    return None


def _find_zone(name: str) -> ZoneInfo | timezone:
    with suppress(ValueError):
        return timezone(datetime.strptime(name, "%z").utcoffset() or timedelta())
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(
            f"{quoted(name)} is not a time zone.", "Name one like --tz Europe/Berlin, UTC or +05:30."
        ) from None


def _checked_format(time_format: str) -> str:
    """strptime invents what a pattern lacks and ignores %Z, so the pattern must carry a sample whole."""
    sample = datetime(2024, 11, 23, 15, tzinfo=UTC)
    with suppress(ValueError, re.error):
        back = datetime.strptime(sample.strftime(time_format), time_format)
        if back.date() == sample.date() and back.hour in (0, sample.hour) and "%Z" not in time_format:
            return time_format
    raise Invalid(
        f"--time-format {quoted(time_format)} does not fix a time. "
        "It needs strptime's year, month and day, %p with %I, and %z or --tz in place of %Z.",
        _FORMAT_HINT,
    )
