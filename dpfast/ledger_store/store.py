"""All of a ledger but the decoding of its answers."""

import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from dpfast.accounting import losses
from dpfast.accounting.losses import Loss, charge_of, neighbours_of
from dpfast.errors import ParameterError
from dpfast.ledger_store import amounts, charging, entries, storage
from dpfast.ledger_store.amounts import Amount
from dpfast.ledger_store.filter import Account, Budget
from dpfast.ledger_store.periods import RENEWALS, Period
from dpfast.ledger_store.records import State, StoredAnswer
from dpfast.parameters import Number, positive, probability


@dataclass(frozen=True)
class Entry:
    """One charge. Its epsilon is None when the release has only a rho, as with Gaussian noise."""

    label: str | None
    time: datetime
    query: str
    epsilon: float | None
    delta: float
    rho: float | None
    period: str | None = None


class LedgerStore:
    """The base of `dpfast.Ledger`, and all that a release needs of one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open a ledger that exists."""
        self._path = Path(os.path.realpath(checked_path(path)))
        self._state()

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        *,
        epsilon: Number | None = None,
        delta: Number = 0,
        rho: Number | None = None,
        unit: object = None,
        renew: str | None = None,
        local: bool = False,
    ) -> Self:
        """Start a budget of (epsilon, delta), or of rho. An existing file is never overwritten.

        With `renew`, each year, quarter or month of the data has that budget. A `local` ledger
        counts what collections cost one device.
        """
        if renew is not None and renew not in RENEWALS:
            raise ParameterError(f'renew must be "year", "quarter" or "month", not {renew!r}.')
        if renew and local:
            raise ParameterError("A local ledger cannot renew: collections name no period.")
        chance = probability(delta, "delta", one=False)
        if (epsilon is None) == (rho is None):
            raise ParameterError("A ledger needs either epsilon or rho, and not both.")
        if epsilon is None:
            budget = Budget(None, positive(rho, "rho"), chance, chance)
        else:
            budget = Budget.of_epsilon(positive(epsilon, "epsilon"), chance)
        storage.create(
            checked_path(path), State(Account(budget), unit_name(unit), bool(local), renew)
        )
        return cls(path)

    def charge(
        self,
        loss: Loss,
        label: str | None = None,
        *,
        period: str | None = None,
        date_column: str | None = None,
    ) -> None:
        """Record a loss on disk, or raise BudgetExceeded. Call it before releasing anything.

        No answer is stored, so every call is charged, even under an earlier label.
        """
        cost = amounts.cost_of(charge_of(loss))
        query = f"charge(epsilon={cost.epsilon}, delta={cost.delta}, rho={cost.rho})"
        dated = None
        if period is not None or date_column is not None:
            column = entries.checked_text(date_column, "date_column")
            dated = Period.parse(column, entries.checked_text(period, "period"))
        if neighbours_of(loss) is None and self._state().local:
            loss = losses.local(loss)
        charging.record(self._path, entries.ChargeRequest(loss, query, label, period=dated))

    def _stored(self, label: str) -> StoredAnswer:
        with storage.transaction(self._path) as file:
            file.state()
            found = file.labelled(entries.checked_text(label, "label"))
        if found is None or found[1] is None:
            raise ParameterError(
                f'The ledger holds no answer labelled "{label}". See its history for the labels.'
            )
        return StoredAnswer(found[1], label, found[0].time)

    def history(self) -> list[Entry]:
        """Return every charge, oldest first."""
        return statement(self)[1]

    @property
    def total(self) -> Amount:
        """The guarantee for everything that this ledger will ever admit, in each of its spans."""
        return amounts.total_of(self._state().account.budget)

    @property
    def lifetime(self) -> Amount:
        """The guarantee for a unit who is in every span that has been charged so far."""
        state = self._state()
        if state.renew is None:
            return amounts.total_of(state.account.budget)
        return amounts.lifetime_of(state.account.budget, len(state.spans))

    @property
    def renew(self) -> str | None:
        return self._state().renew

    @property
    def spans(self) -> dict[str, Amount]:
        """What each year, quarter or month has spent, if the ledger renews."""
        spans = self._state().spans
        return {name: amounts.spent_of(spans[name]) for name in sorted(spans)}

    @property
    def spent(self) -> Amount:
        """What is spent: in the latest span, if the ledger renews."""
        return amounts.spent_of(self._state().latest)

    @property
    def remaining(self) -> Amount:
        return amounts.remaining_of(self._state().latest)

    def __repr__(self) -> str:
        return f"Ledger({str(self._path)!r})"

    def _state(self) -> State:
        with storage.transaction(self._path) as file:
            return file.state()


def statement(ledger: LedgerStore) -> tuple[State, list[Entry]]:
    """Return the totals and the history as they were at one moment."""
    with storage.transaction(ledger._path) as file:
        state, rows = file.state(), file.rows()
    return state, [
        Entry(
            row.label, row.time, row.query, **vars(amounts.cost_of(row.charge)), period=row.period
        )
        for row in rows
    ]


def unit_name(unit: object) -> str | None:
    """Return the ledger's name for a unit: a column, dpfast.EACH_ROW, or None for not yet known."""
    if unit is None:
        return None
    if not isinstance(unit, str) and repr(unit).endswith("EACH_ROW"):
        return entries.EACH_ROW_UNIT
    return entries.checked_text(unit, "unit")


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not Path(path).name or "\0" in str(path):
        raise ParameterError(f"A ledger's path must name a file, not {path!r}.")
    # Unlike Path.expanduser, this leaves a name such as "~budget.db" as it is.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111
