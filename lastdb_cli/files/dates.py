"""The times that date a row, as people and programs spell them. Those that the node cannot read become ISO 8601."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from lastdb_cli.files.batches import COLOUR_CODE, Batch, Noted
from lastdb_cli.files.cells import Convention, Doubt, Reader, read_cell
from node.errors import Invalid, quoted
from node.values.times import NO_TIME, parse_time_us, to_us

_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:([01]\d|2[0-4])(\d\d)?(\d\d)?)?")
# Python's own reader takes more, such as 10:00 and an offset for 2026-12-15-10-15.
_ISO = re.compile(r"\d{4}-?W?\d\d-?\d\d?([T _]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)? ?(Z|[-+][\d:]+)?)?")
_DATE = re.compile(r" *((?:[A-Za-z]+,? )?\w+[-/. ]+\w+[-/., ]+\d+|\d{8})(?:[ T]00:00(?::00[.0]*)?)? *")
_FIGURES = re.compile(r"time ([01]\d|2[0-4])\.?([0-5]\d)\.?([0-5]\d)?|hour ([01]?\d|2[0-4])")
_DURATION = re.compile("dur|elapsed|up.?time|run.?time|length", re.IGNORECASE)
_HINT = "Give its pattern, like --time-format '%d/%m/%Y' or '%m/%d/%y %H:%M'."
_SHORTHANDS = {"T": "%H:%M:%S", "R": "%H:%M", "r": "%I:%M:%S %p", "F": "%Y-%m-%d", "D": "%m/%d/%y", "n": " ", "t": " "}
_SHORTHANDS |= {"e": "%d", "h": "%b", "k": "%H", "l": "%I", "P": "%p", "N": "%f", "L": "%f"}
# Each pattern for the words of a date, with the order that it shows.
_DATES = dict.fromkeys(("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y"), "")
_DATES |= {"%d %m %Y": "day first", "%m %d %Y": "month first"}
_FILLER = re.compile(r"(?<![a-z])((mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|t)(?![a-z])")
_CLOCK = re.compile(
    r"""\s? (?<![\d+]) (\d\d?) (?=:\d\d|\s?[AaPp]\.?[Mm]) (?::([0-5]\d))? (?::([0-5]\d) (?:[.,](\d+))?)?
    \s* (?:([AaPp])\.?[Mm]\b\.?)? \s* ([A-Z]\w+/[-+\w/]+|[A-Z]{1,5}\b)?  # The half of the day, and the zone's name.
    \s* (?:([-+]\d\d?(?::?\d\d)?)\b (?:\s*[(\[].*|\s(?:[A-Z]+|[-+]\d+)\b.*)?)?  # What follows an offset repeats it.
    """,
    re.VERBOSE,
)


class Spellings:
    """The times of one file."""

    def __init__(self, tz: str | None, time_format: str | None, dst: str | None, notes: set[str]) -> None:
        self.zone, self._dst, self._notes = _find_zone(tz) if tz else None, dst, notes
        self.is_unix, self._order = "%s" in (time_format or ""), Convention(_HINT, conflict_is_fatal=True)
        self.pattern = _checked_pattern(time_format) if time_format and not self.is_unix else ""

    def by_pattern(self, text: str) -> datetime | None:
        plain = re.sub(r"(?<=[.,]\d{6})\d+", "", text)
        for days, spelled in enumerate((plain, plain.replace("24:00", "00:00"))):
            with suppress(ValueError, OverflowError):
                return datetime.strptime(spelled, self.pattern) + timedelta(days)
        return None

    def by_parts(self, text: str) -> str:
        clock = _CLOCK.search(text)
        day = text.replace(clock[0], " ").strip() if clock else text
        dates = {"": by_pattern} if (by_pattern := self.pattern and self.by_pattern(day)) else _read_date(day)
        hour, minute, second, fraction, half, name, offset = clock.groups("") if clock else [""] * 7
        hours = int(hour) % 12 + 12 * (half in "Pp") if half and int(hour) <= 12 else int(hour or 0)
        of_day = timedelta(0, hours * 3600 + int(minute or 0) * 60 + int(second or 0), int(f"{fraction:0<6.6}"))
        if not dates or of_day > timedelta(days=1):
            cause = "has no year in four digits" if clock and not re.search(r"\d{4}", text) else "is not a known time"
            raise ValueError(f"{quoted(text)} {cause}. {_HINT}")
        moment = (dates.get("") or self._order.pick(text, dates)) + of_day
        # People write CET+1 for an hour east, and POSIX for an hour west, so only a full offset may follow such a name.
        if name in ("UTC", "GMT", "UT", "Z") or "/" in name or len(offset) > (3 if name else 0):
            return self.to_iso(moment.replace(tzinfo=_find_zone(offset or (name if "/" in name else "UTC"))), text)
        for side in (moment.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1)):
            if not name or side.tzname() == name:
                return self.to_iso(side if name else moment, text)
        advice = "Give the zone in --tz, or put the name in --time-format as it stands."
        raise ValueError(f"{quoted(text)} names the zone {name}{offset}, and such names are not unique. {advice}")

    def to_iso(self, moment: datetime, text: str) -> str:
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self.zone or UTC, fold=self._dst == "after")
            if self.zone is None:
                self._notes.add("times with no zone were taken as UTC; --tz gives another zone")
            elif not self._dst and moment.utcoffset() != moment.replace(fold=1).utcoffset():
                advice = "Say which offset it has with --dst before or --dst after."
                raise ValueError(f"A clock change in {self.zone} repeats or skips {quoted(text)}. {advice}")
        finer = re.search(r":\d\d[.,]\d{6}(\d{1,3})", text)
        iso = moment.isoformat(timespec="microseconds" if finer else "auto")
        return iso[:26] + finer[1] + iso[26:] if finer else iso


def time_reader(field: str, spellings: Spellings, *, is_key: bool, is_age: bool) -> Reader:
    """A key needs a time. A policy's field may have none, or one that cannot be read: the row is then kept."""
    digits = Convention("Use --time-format '%Y%m%d%H' or '%s'.", "Unix" if spellings.is_unix else None)
    far_ahead_us = to_us(datetime.now(UTC) + timedelta(days=1))

    def respell(cell: Any) -> Any:
        text = COLOUR_CODE.sub("", str(cell)[:200]).strip()
        if spellings.pattern and (moment := spellings.by_pattern(text)):
            return spellings.to_iso(moment, text)
        if spellings.pattern and spellings.by_pattern(_CLOCK.sub("", text).strip()):
            return spellings.by_parts(text)
        if spellings.pattern and is_key:
            raise ValueError(f"{quoted(text)} does not fit --time-format {quoted(spellings.pattern)}.")
        if compact := _COMPACT.fullmatch(text):
            spelled = "{}-{}-{} {}:{}:{}".format(*compact.groups("00"))
            is_unix = len(text) == 10 and digits.pick(text, {"YYYYMMDDHH": spelled, "Unix": "seconds"}) != spelled
            return cell if is_unix else spellings.by_parts(spelled)
        if type(cell) is not str or re.fullmatch(r"\d+(\.\d+([eE]\+?\d\d?)?)?", text):
            digits.choice = "Unix" if len(text) > 8 else digits.choice
            return f"{Decimal(text):f}" if type(cell) is str and "e" in text.lower() else cell
        try:
            moment = datetime.fromisoformat(text if _ISO.fullmatch(text) else "")
        except ValueError:
            return spellings.by_parts(text)
        iso = spellings.to_iso(moment, text)
        return cell if (moment.tzinfo or not spellings.zone) and "\x1b" not in cell else iso

    def each(cell: Any) -> Any:
        if cell in (None, "") and is_key:
            raise ValueError("The time is missing.")
        try:
            if (cell in NO_TIME and not is_key) or (parse_time_us(cell := respell(cell)) < far_ahead_us or not is_age):
                return cell
            return Noted(cell, "stored with a time over a day ahead")
        except (ValueError, Invalid) as error:
            with suppress(Invalid):
                if is_key or parse_time_us(cell):  # The node would read it, but as another instant.
                    raise ValueError(str(error)) from None
            return read_cell(lambda _: Noted(cell, "stored with an unreadable time"), str(cell))

    def whole(cells: Sequence[Any]) -> Sequence[Any] | None:
        """When all are numbers or all are ISO 8601, the earliest and the latest stand for the others."""
        for parse in (Decimal, datetime.fromisoformat):
            with suppress(ValueError, TypeError, ArithmeticError, Doubt):
                distinct = list({*cells}.difference(() if is_key else NO_TIME))
                times: list[Any] = list(map(parse, distinct))
                ends = [distinct[times.index(end(times))] for end in (min, max) if times]
                return cells if all(each(end) is end for end in ends) else None
        return None

    return Reader(field, each, whole, is_time=True)


def join_date_and_clock(batch: Batch, field: str, is_age: bool) -> str | None:
    """Where `field` has only a date or only a time of day, the other half is named so, or else is the nearest."""
    names = list(batch.mixed[0] if batch.mixed else batch.columns)
    if field in names and not is_age:  # A deadline must not take the row's own time of day, so only the next may do.
        names = names[names.index(field) :][:2]

    def holds(shape: re.Pattern[str] | str, name: str) -> bool:
        texts = [_as_clock(name, cell)[:99] for cell in batch.column(name)[:20]]
        return 2 * sum(bool(re.fullmatch(shape, text)) for text in texts) > len(texts) and not _DURATION.search(name)

    if field not in names or "_key" in names or not ((is_day := holds(_DATE, field)) or holds(_CLOCK, field)):
        return None
    place = names.index(field) + (0.4 if is_day else -0.4)  # A date usually stands before its time.
    for other in sorted(names, key=lambda name: (name.lower() not in ("date", "time"), abs(names.index(name) - place))):
        day, clock = (field, other) if is_day else (other, field)
        # Spreadsheets write a day as its midnight. A whole time may be midnight too, so only "time" is joined to one.
        if holds(_DATE, day) and holds(_CLOCK, clock) and (clock.lower() == "time" or not holds(".*:.*", day)):
            pairs = zip(batch.column(day), batch.column(clock), strict=True)
            joined = [f"{d[1]} {_as_clock(clock, b)}" if (d := _DATE.fullmatch(f"{a}"[:99])) else a for a, b in pairs]
            batch.set_column(field, joined)
            return f"{field} was read together with {quoted(other)}, as one time"
    return None


def _as_clock(name: str, cell: Any) -> str:
    """Figures alone are a time of day only where the column's name says so: 1430 as a time, or 14 as an hour."""
    if figures := _FIGURES.fullmatch(f"{name.lower()} {cell}"):
        return f"{figures[1] or figures[4]}:{figures[2] or '00'}:{figures[3] or '00'}"
    return "no time" if cell in (None, "") else f"{cell}"


@lru_cache(maxsize=1000)
def _read_date(text: str) -> dict[str, datetime]:
    words = " ".join(a or b for a, b in re.findall(r"(\d+)|([a-z]{1,3})[a-z]*", _FILLER.sub(" ", text.lower())))
    readings = {}
    for pattern, order in _DATES.items():
        with suppress(ValueError):
            readings[order] = datetime.strptime(words, pattern)
    return readings


def _find_zone(name: str) -> tzinfo:
    try:
        if offset := re.fullmatch(r"([-+])(\d\d??)(?::?([0-5]\d))?", name):
            return timezone(int(offset[1] + "1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
        return UTC if name.upper() in ("UTC", "Z") else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise Invalid(f"{quoted(name)} is not a time zone.", "Name one like --tz Europe/Oslo or +05:30.") from None


def _checked_pattern(given: str) -> str:
    """strptime invents what a pattern lacks and ignores %Z, so the pattern must carry a sample whole."""
    pattern = re.sub(r"%[-_:\d]?(.)", lambda code: _SHORTHANDS.get(code[1], f"%{code[1]}"), given)
    sample = datetime(2024, 11, 23, 15, tzinfo=UTC)
    try:
        back = datetime.strptime(sample.strftime(pattern), pattern)
        needs = [f"the {part}" for part in ("year", "month", "day") if getattr(back, part) != getattr(sample, part)]
        needs += ["%p with %I"] * (back.hour not in (0, 15)) + ["%z or --tz in place of %Z"] * ("%Z" in pattern)
    except (ValueError, re.error) as error:
        needs = [f"only strptime's codes, each once ({error})"]
    if needs:
        raise Invalid(f"--time-format {quoted(given)} needs {' and '.join(needs)}.", _HINT)
    return pattern
