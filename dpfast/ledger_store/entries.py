"""One charge: whether a ledger's state admits it, and what it leaves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from dpfast.accounting.charges import Charge
from dpfast.accounting.losses import Loss, charge_of, neighbours_of
from dpfast.errors import BudgetExceeded, ParameterError
from dpfast.ledger_store import amounts
from dpfast.ledger_store.clocks import Extent
from dpfast.ledger_store.filter import Account, Guarantee, admit
from dpfast.ledger_store.periods import Period
from dpfast.ledger_store.records import State

LONGEST_LABEL = 1000
# How a ledger names the unit when each row is its own.
EACH_ROW_UNIT = "(each row)"


@dataclass(frozen=True)
class ChargeRequest:
    """A release that wants budget."""

    loss: Loss
    query: str  # shown in the history, so it must be fit to publish
    label: str | None = None
    unit: str | None = None  # None when the caller vouches for the unit, as with an array
    aim: Guarantee | None = None  # the epsilon and delta that the loss was calibrated to
    full_query: str | None = None  # the query with nothing left out; only its digest is kept
    period: Period | None = None
    full_unit: str | None = None  # the unit with no value hidden; only its digest is kept
    # For a ledger that renews: the times in each column that dates a row. It reads the data.
    extents: Callable[[], Mapping[str, Extent]] = dict

    @property
    def identity(self) -> str:
        """The text by which a repeat of this request is recognised."""
        period = self.period and (self.period.column, self.period.name)
        return ascii((self.query if self.full_query is None else self.full_query, period))


def checked_text(text: object, name: str) -> str:
    if not isinstance(text, str) or not 0 < len(text) <= LONGEST_LABEL:
        raise ParameterError(f"{name} must be text of 1 to {LONGEST_LABEL:,} characters.")
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text):
        raise ParameterError(f"{name} must be valid Unicode text, not {text!r}.")
    return text


def account_for(state: State, period: Period | None) -> tuple[str | None, Account]:
    """Return the span that pays for a period, if the ledger renews, and its account."""
    if state.renew is None:
        return None, state.account
    if period is None:
        raise ParameterError(
            f"This ledger has a budget for each {state.renew} of the data, so a release must name "
            'its period. Use a job with period = "month(COLUMN)", and run it with --period.'
        )
    if state.date_column not in (None, period.column):
        raise ParameterError(
            f'This ledger dates rows by "{state.date_column}", not by "{period.column}". With two '
            "dates, a row could be charged to two budgets. Use the ledger's date column."
        )
    span = period.span(state.renew)
    return span, state.spans.get(span, state.account)


def admitted(state: State, request: ChargeRequest) -> tuple[State, Charge]:
    """Return the state after a charge, and what was charged, or raise why it is refused."""
    check_kind(state, local=neighbours_of(request.loss) == "local")
    if None not in (state.unit, request.unit) and state.unit != request.unit:
        raise ParameterError(
            f'This ledger protects the unit "{state.unit}", not "{request.unit}", and costs for '
            "different units do not add up. Use the ledger's unit."
        )
    span, before = account_for(state, request.period)
    outcome = admit(before, request.loss, request.aim)
    if outcome is None:
        raise BudgetExceeded(amounts.refusal(before, charge_of(request.loss), span, state.local))
    after, charge = outcome
    state = replace(state, unit=request.unit if state.unit is None else state.unit)
    if span is None or request.period is None:
        return replace(state, account=after), charge
    spans = {**state.spans, span: after}
    return replace(state, spans=spans, date_column=request.period.column), charge


def check_kind(state: State, *, local: bool) -> None:
    """A local loss hides a person's value, a central one whether they are there: they never add."""
    if local and not state.local:
        raise ParameterError(
            "This ledger cannot take a local loss: that hides a person's value, not whether they "
            "are in the data. Make a ledger for them with `dpfast ledger create --local`."
        )
    if state.local and not local:
        raise ParameterError(
            "This ledger is for local losses, which `dpfast privatize` charges. "
            "For this release, create a ledger without --local."
        )
