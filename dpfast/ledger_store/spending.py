"""How a release uses a ledger: `allowance` to plan it, then `spend` to check, run and charge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar, overload

from dpfast.accounting.zcdp_conversion import largest_rho
from dpfast.errors import ParameterError
from dpfast.ledger_store import charging, entries
from dpfast.ledger_store.entries import ChargeRequest
from dpfast.ledger_store.filter import Account, Budget, Guarantee
from dpfast.ledger_store.periods import Period
from dpfast.ledger_store.records import Answer, StoredAnswer
from dpfast.ledger_store.store import LedgerStore

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Allowance:
    """Except with probability delta, a release may be epsilon-DP or rho-zCDP, as it prefers.

    At least one of the two is not None. Pass `aim` on in the ChargeRequest. `laplace_only` says
    that the ledger has too little rho left, but room for the same release with Laplace noise.
    """

    epsilon: Fraction | None
    rho: Fraction | None
    delta: Fraction
    aim: Guarantee | None = None
    laplace_only: bool = False


@overload
def spend(
    ledger: LedgerStore, request: ChargeRequest, compute: Callable[[], _Result]
) -> _Result: ...
@overload
def spend(
    ledger: LedgerStore,
    request: ChargeRequest,
    compute: Callable[[], _Result],
    encode: Callable[[_Result], Answer],
    input_digest: Callable[[], bytes],
) -> _Result | StoredAnswer: ...
def spend(
    ledger: LedgerStore,
    request: ChargeRequest,
    compute: Callable[[], _Result],
    encode: Callable[[_Result], Answer] | None = None,
    input_digest: Callable[[], bytes] | None = None,
) -> _Result | StoredAnswer:
    """Return what `compute` makes, once its charge is on disk; or else the label's earlier answer.

    A request that does not fit is refused before `compute` runs, and one that fails costs nothing.
    With a label, `encode` and `input_digest`, the answer is stored and a repeat is free.
    `input_digest` is called once: after `compute`, or in its place when the label has an answer.
    """
    earlier = charging.check(ledger._path, request)
    if encode is None or input_digest is None or request.label is None:
        result = compute()
        record(ledger, request)
        return result
    if earlier is not None:
        return earlier.for_input(input_digest())
    result = compute()
    digest = input_digest()
    # If another job answered this label meanwhile, only its answer may be released.
    earlier = charging.record(ledger._path, request, encode(result), digest)
    return result if earlier is None else earlier.for_input(digest)


def check(ledger: LedgerStore, request: ChargeRequest) -> StoredAnswer | None:
    """Raise whatever `spend` would raise before it reads any data, and change nothing.

    Return the answer that it would replay for the same input. This is for dry runs: do not release
    that answer.
    """
    earlier = charging.check(ledger._path, request)
    return earlier.stored if earlier else None


def record(ledger: LedgerStore, request: ChargeRequest) -> None:
    """Put a charge with no answer on disk. Call it before any output exists."""
    if charging.record(ledger._path, request):
        raise ParameterError(f'The label "{request.label}" has an answer. Choose a new label.')


def checked_ledger(ledger: object, *, seeded: bool) -> LedgerStore:
    if not isinstance(ledger, LedgerStore):
        raise ParameterError(
            f"ledger must be a dpfast.Ledger, not {type(ledger).__name__}. "
            "Open one with dpfast.Ledger(path)."
        )
    if seeded:
        raise ParameterError(
            "A seeded generator cannot be used with a ledger: whoever knows the seed can remove "
            "the noise. Leave out rng, or pass dpfast.Generator()."
        )
    return ledger


def allowance(
    ledger: LedgerStore,
    *,
    share: Fraction | None = None,
    epsilon: Fraction | None = None,
    delta: Fraction = Fraction(0),
    rho: Fraction | None = None,
    period: Period | None = None,
) -> Allowance:
    """Put a share, an (epsilon, delta) or a (rho, delta) into the ledger's terms.

    A request's delta is split in half as the ledger's own is, so requests whose deltas add up to
    the ledger's fit together, and so does one request for the whole budget.
    """
    state = ledger._state()
    entries.check_kind(state, local=False)
    _, account = entries.account_for(state, period)
    allowed = _in_terms_of(account.budget, share, epsilon, delta, rho)
    return replace(allowed, laplace_only=_only_laplace_fits(account, allowed))


def _in_terms_of(
    budget: Budget,
    share: Fraction | None,
    epsilon: Fraction | None,
    delta: Fraction,
    rho: Fraction | None,
) -> Allowance:
    if share is not None:
        if budget.rho is not None or budget.epsilon is None:
            return Allowance(None, budget.rho and share * budget.rho, share * budget.step_delta)
        epsilon, delta = share * budget.epsilon, share * budget.delta
    if epsilon is None:
        return Allowance(None, rho, delta)
    if budget.rho is None and not budget.delta:
        return Allowance(epsilon, None, delta)
    failure = delta / 2 if budget.delta else Fraction(0)
    converted = largest_rho(epsilon, delta - failure) or None
    return Allowance(epsilon, converted, failure, (epsilon, delta))


def _only_laplace_fits(account: Account, allowed: Allowance) -> bool:
    if allowed.rho is None:
        return False
    # The first charge can still switch the ledger to plain addition, where Gaussian noise fits.
    if account.budget.rho is None or not account.charges:
        return False
    if account.total.rho + allowed.rho <= account.budget.rho:
        return False
    squared = 2 * allowed.rho if allowed.epsilon is None else allowed.epsilon**2
    return account.epsilon_left() ** 2 >= squared
