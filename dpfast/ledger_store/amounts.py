"""An account in the user's terms: what is spent, what remains, and why a charge was refused."""

import math
import sys
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from functools import lru_cache

from dpfast.accounting.charges import Charge
from dpfast.accounting.rounding import reported
from dpfast.accounting.zcdp_conversion import epsilon_of_rho
from dpfast.ledger_store.filter import Account, Budget


@dataclass(frozen=True)
class Amount:
    """Some privacy budget. A term that does not apply is None."""

    epsilon: float | None
    delta: float
    rho: float | None


def total_of(budget: Budget) -> Amount:
    return Amount(_down(budget.epsilon), _down(budget.delta) or 0.0, _down(budget.rho))


def lifetime_of(budget: Budget, spans: int) -> Amount:
    """Compose whole budgets by addition. What a span has spent depends on earlier answers."""
    epsilon, rho = (None if x is None else spans * x for x in (budget.epsilon, budget.rho))
    # A budget of epsilon may spend it on pure steps whose rhos exceed its own.
    return Amount(
        _up(epsilon), reported(spans * budget.delta), _up(rho if epsilon is None else None)
    )


@lru_cache(maxsize=256)
def cost_of(charge: Charge) -> Amount:
    return Amount(_up(charge.epsilon), reported(charge.delta), reported(charge.rho))


def spent_of(account: Account) -> Amount:
    epsilon, delta = _spent_guarantee(account)
    rho = None if account.budget.rho is None else account.total.rho
    return Amount(_up(epsilon), reported(delta), _up(rho))


def remaining_of(account: Account) -> Amount:
    budget = account.budget
    epsilon, delta = _spent_guarantee(account)
    return Amount(
        None if budget.epsilon is None or epsilon is None else _down(budget.epsilon - epsilon),
        _down(budget.delta - delta) or 0.0,
        None if budget.rho is None else _down(budget.rho - account.total.rho),
    )


def room(account: Account) -> str:
    """Say how large one more charge may be."""
    budget, total = account.budget, account.total
    rho = 0.0 if budget.rho is None else _down(budget.rho - total.rho) or 0.0
    epsilon = max(math.sqrt(2 * rho), _down(account.epsilon_left()) or 0.0)
    limits = f"epsilon {_short(epsilon)}" + ("" if budget.rho is None else f" or rho {_short(rho)}")
    return f"{limits}, with delta {_short(_down(budget.step_delta - total.delta) or 0.0)}"


def refusal(account: Account, charge: Charge, span: str | None, local: bool) -> str:
    cost = cost_of(charge)
    size = f"rho {cost.rho:.6g}" if cost.epsilon is None else f"epsilon {cost.epsilon:.6g}"
    cure = "Ask for less, or reuse an earlier answer by its label."
    if local:
        cure = "Collect at a smaller epsilon."
    elif charge.delta and not account.budget.delta:
        cure = "This ledger was created with no delta: use public keys, which need none."
    elif cost.epsilon is None and account.budget.rho is None and not account.budget.delta:
        cure = "This ledger was created with no delta, which Gaussian noise needs: use Laplace."
    elif cost.epsilon is None and _fits_as_laplace(account, charge):
        cure = 'Gaussian noise needs rho, but Laplace noise may fit: try noise="laplace".'
    return (
        f"This release costs {size}, with delta {cost.delta:.6g}, but the ledger has room for "
        f"{room(account)}{f', in {span}' if span else ''}.\nNothing was charged or released. {cure}"
    )


def _fits_as_laplace(account: Account, charge: Charge) -> bool:
    """Whether the sum of epsilons has room for a pure step of the charge's rho."""
    if account.budget.rho is None or account.total.delta + charge.delta > account.budget.step_delta:
        return False
    return account.epsilon_left() ** 2 >= 2 * charge.rho


def _spent_guarantee(account: Account) -> tuple[Fraction | None, Fraction]:
    """Return the smaller epsilon of the filter's two branches, with the delta that it takes."""
    budget, total = account.budget, account.total
    if budget.epsilon is None:
        return None, total.delta
    options = []
    if account.within_epsilon() and total.epsilon is not None:
        options.append((total.epsilon, total.delta))
    if account.within_rho():
        conversion = budget.delta - budget.step_delta
        epsilon = Fraction(min(epsilon_of_rho(total.rho, conversion), sys.float_info.max))
        options.append((min(epsilon, budget.epsilon), total.delta + conversion))
    return min(options)


def _up(amount: Fraction | None) -> float | None:
    return None if amount is None else reported(amount)


def _down(amount: Fraction | None) -> float | None:
    """Return a float that prints as no more than the amount, so that asking for it fits."""
    if amount is None:
        return None
    nearest = float(min(max(amount, Fraction(0)), Fraction(sys.float_info.max)))
    return nearest if Fraction(str(nearest)) <= amount else math.nextafter(nearest, 0)


def _short(amount: float) -> str:
    return f"{float(Context(6, ROUND_FLOOR).create_decimal(repr(amount))):g}"
