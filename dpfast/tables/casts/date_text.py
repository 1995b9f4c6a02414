"""One date or time, as people write it."""

import datetime as dt
import re

from dpfast.tables.casts.zones import fixed_offset

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
# Hours ahead of UTC. The American names are those of RFC 5322, section 4.3.
_ZONE_NAMES = {
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "Z": 0, "UTC": 0, "GMT": 0},
}
_CLOCK = re.compile(
    r"(?:[T:]|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([AP])\.?M\.?)? ?"
    rf"(?:({'|'.join(_ZONE_NAMES)})|(?:GMT|UTC)?([-+])(\d\d?):?(\d\d)?(?: \([a-z ]+\))?)?$",
    re.IGNORECASE | re.ASCII,
)
_WEEKDAY = re.compile(r"\A(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? ")
_DATES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)(?:[-/.](?P<d>\d\d?))?",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<d>\d\d?)\.?[- ](?P<m>[a-z]+)\.?[- ](?P<y>\d{4}|\d\d)",
        r"(?P<d>\d\d?)(?P<m>[a-z]{3,})(?P<y>\d{4}|\d\d)",  # Stata and SAS: 17jul2025
        r"(?P<y>\d{4})m(?P<m>\d\d?)(?P<d>)",  # their months: 2025m7
        r"(?P<m>[a-z]+)[- ]?(?P<y>\d{4})(?P<d>)",  # and JUL2025
        r"(?P<m>[a-z]+)\.? (?P<d>\d\d?),? (?P<y>\d{4})",
    )
]
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)", re.ASCII)


class AmbiguousDate(Exception):
    """The day and the month could be either way round."""


def parse_time(cell: str, order: str | None) -> tuple[dt.datetime, int, int | None]:
    """Return the time as written, its further nanoseconds, and its offset if it has one."""
    cell = " ".join(cell.split())  # browsers put a narrow space before PM
    clock = _CLOCK.search(cell)
    day = _date(cell[: clock.start() if clock else None].strip().lower(), order)
    if clock is None:
        return dt.datetime.combine(day, dt.time()), 0, None
    hours, minutes, seconds, fraction, half, zone, sign, ahead, more = clock.groups("")
    hour = int(hours)
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half.upper() == "P")
    micros, nanos = divmod(int(fraction[:9].ljust(9, "0")), 1000)
    offset = _ZONE_NAMES[zone.upper()] * 3600 if zone else None
    if sign and (offset := fixed_offset(f"{sign}{ahead:0>2}{more}")) is None:
        raise ValueError(cell)
    time = dt.time(hour, int(minutes), int(seconds or 0), micros)
    return dt.datetime.combine(day, time), nanos, offset


def _date(text: str, order: str | None) -> dt.date:
    text = _WEEKDAY.sub("", text)
    for pattern in _DATES:
        if found := pattern.fullmatch(text):
            month = int(found["m"]) if found["m"].isdigit() else _MONTH_NUMBERS.get(found["m"], 0)
            return dt.date(_year(found["y"]), month, int(found["d"] or 1))
    found = _YEAR_LAST.fullmatch(text)
    if found is None:
        raise ValueError(text)
    first, second = int(found[1]), int(found[3])
    if order is None:
        if len(found[4]) == 2 or (first != second and max(first, second) <= 12):
            raise AmbiguousDate
        order = "dmy" if first > 12 else "mdy"
    day, month = (first, second) if order == "dmy" else (second, first)
    return dt.date(_year(found[4]), month, day)


def _year(digits: str) -> int:
    """Two digits mean 1969 to 2068, as in POSIX."""
    return int(digits) if len(digits) == 4 else 1969 + (int(digits) - 69) % 100
