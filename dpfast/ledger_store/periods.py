"""The period of the data that a charge is for, and the span of a renewing budget that holds it."""

import calendar
import re
from dataclasses import dataclass
from datetime import date

from dpfast.errors import ParameterError

RENEWALS = ("year", "quarter", "month")


@dataclass(frozen=True)
class Period:
    """A promise that a release reads only rows whose date is from `first` to `last`, inclusive.

    `column` says where a row's date comes from, and `full_column` says it with no value hidden.
    `options` names each reading argument that decides the date too, with its value. Equal texts
    must give a row the same date.
    """

    column: str
    name: str
    first: date
    last: date
    full_column: str | None = None
    options: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, column: str, name: str, full_column: str | None = None) -> "Period":
        """Read 2024, 2024-Q1, 2024-01, 2024-W05 (an ISO week) or 2024-01-31."""
        try:
            return cls(column, name, *_days(name), full_column)
        except ValueError:
            raise ParameterError(
                f"{name!r} is not a period. Write 2024, 2024-Q1, 2024-01, 2024-W05 or 2024-01-31."
            ) from None

    def span(self, renew: str) -> str:
        """Return the name of the year, quarter or month that holds the whole period."""
        first, last = _span(self.first, renew), _span(self.last, renew)
        if first != last:
            raise ParameterError(
                f"This ledger has a budget for each {renew}, but the period {self.name} runs from "
                f"{first} to {last}. Use a period that lies within one {renew}."
            )
        return first


def _days(name: str) -> tuple[date, date]:
    found = re.fullmatch(r"(\d{4})(?:-Q([1-4])|-W(\d\d)|-(\d\d)(?:-(\d\d))?)?", name, re.ASCII)
    if found is None:
        raise ValueError(name)
    year, quarter, week, month, day = (int(part) if part else -1 for part in found.groups())
    if week >= 0:
        return date.fromisocalendar(year, week, 1), date.fromisocalendar(year, week, 7)
    if day >= 0:
        return date(year, month, day), date(year, month, day)
    first, last = (month, month) if month >= 0 else (1, 12)
    if quarter >= 0:
        first, last = 3 * quarter - 2, 3 * quarter
    return date(year, first, 1), date(year, last, calendar.monthrange(year, last)[1])


def _span(day: date, renew: str) -> str:
    within = {"year": "", "quarter": f"-Q{(day.month + 2) // 3}", "month": f"-{day.month:02}"}
    return f"{day.year:04}{within[renew]}"
