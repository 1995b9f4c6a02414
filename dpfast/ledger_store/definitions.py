"""Tell apart two units, or two date columns, whose formulas differ only in hidden values.

The ledger shows '...' for a value that could be an id, so in_zone(t, 'Asia/Tokyo') reads the same
as in_zone(t, 'UTC'). The first charge keeps a digest of the whole formula, with the other digests.
The reading arguments that decide a date are kept likewise, since `null_values` may hold ids.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dpfast.errors import DataError, ParameterError
from dpfast.ledger_store import digests
from dpfast.ledger_store.entries import ChargeRequest
from dpfast.ledger_store.records import State, checksum

_HIDDEN = "'...'"


class _Formula(NamedTuple):
    role: str
    shown: str
    full: str
    is_fixed: bool

    @property
    def key(self) -> bytes:
        return checksum(self.role, self.shown)


def check(path: Path, state: State, request: ChargeRequest) -> None:
    """Raise unless each formula is the ledger's own. `state` is the one before the charge."""
    for formula in _formulas(state, request):
        if not formula.is_fixed:
            digests.check_writable(path)
        elif (digest := digests.find(path, formula.key)) is None:
            raise DataError(
                f'This ledger\'s {formula.role} is "{formula.shown}", and '
                f"{digests.path_of(path).name} does not say with which values. Restore that file."
            )
        elif not digest.is_of_query(formula.full):
            raise ParameterError(
                f'This ledger\'s {formula.role} is "{formula.shown}" with other values in place of '
                f"{_HIDDEN}, and one budget cannot cover both. Use the formula of its first charge."
            )
    for name, value in _options(state, request):
        digest = digests.find(path, checksum("date option", name)) if state.spans else None
        if digest is not None and not digest.is_of_query(value):
            raise ParameterError(
                f"This ledger's earlier charges read their dates with a different value of {name}, "
                "so a row could be charged to two budgets. Read the data as they did."
            )


def keep(path: Path, state: State, request: ChargeRequest) -> None:
    """Call it with the ledger locked, before the charge is committed."""
    for formula in _formulas(state, request):
        if not formula.is_fixed:
            digests.keep(path, formula.key, formula.full)
    for name, value in _options(state, request):
        digests.keep(path, checksum("date option", name), value)


def _options(state: State, request: ChargeRequest) -> tuple[tuple[str, str], ...]:
    return request.period.options if state.renew and request.period else ()


def _formulas(state: State, request: ChargeRequest) -> Iterator[_Formula]:
    if request.unit and request.full_unit and _HIDDEN in request.unit:
        is_fixed = state.unit is not None and state.charges > 0
        yield _Formula("unit", request.unit, request.full_unit, is_fixed)
    period = request.period
    if state.renew and period and period.full_column and _HIDDEN in period.column:
        is_fixed = state.date_column is not None
        yield _Formula("date column", period.column, period.full_column, is_fixed)
