"""Which keys are times, so that a chart can draw them as a line."""

import calendar
import datetime
import re
from collections.abc import Sequence
from typing import Any

from dpfast.errors import ParameterError
from dpfast.ledger_store.periods import Period

_TIME_NAME = re.compile(r"(^|[\W_])(year|quarter|month|week|weekday|day|hour)(\(.*\))?$", re.I)
_DAY = 86_400


def times_of(name: str, keys: Sequence[Any]) -> dict[Any, float] | None:
    """Return each key's place in time, or None unless at least two are times and the rest null."""
    places = {key: _place(name, key) for key in dict.fromkeys(keys) if key is not None}
    times = {key: place for key, place in places.items() if place is not None}
    return times if len(set(times.values())) == len(places) > 1 else None


def key_text(name: str, key: object) -> str:
    if key is None:
        return "(not given)"
    if isinstance(key, datetime.date) and name.lower().startswith(("month(", "year(")):
        return key.isoformat()[: 7 if name.lower().startswith("month(") else 4]
    if isinstance(key, int) and name.lower().startswith("weekday(") and 1 <= key <= 7:
        return calendar.day_abbr[key - 1]
    return str(key)


def _place(name: str, key: object) -> float | None:
    if isinstance(key, datetime.datetime):
        start = datetime.datetime(1970, 1, 1, tzinfo=key.tzinfo and datetime.UTC)
        return (key - start).total_seconds()
    if isinstance(key, datetime.date):
        return key.toordinal() * _DAY
    if _TIME_NAME.search(name) and re.fullmatch(r"\d{1,4}", str(key), re.ASCII):
        return int(str(key))
    if isinstance(key, str) and "-" in key:
        try:
            return Period.parse(name, key).first.toordinal() * _DAY
        except ParameterError:
            return None
    return None
