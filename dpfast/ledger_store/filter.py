"""Which charges a budget admits, when each is chosen after seeing the earlier answers.

A charge (e_i, r_i, d_i) says: on neighbouring inputs, the step's outputs have the laws
(1 - d_i) P_i + d_i A_i and (1 - d_i) Q_i + d_i B_i, where the pair P_i, Q_i is both e_i-DP (e_i may
be infinite) and r_i-zCDP.
A budget (e, d) is split at creation into d = dc + ds, and r is a rho that converts to (e, dc).

    Admit while  sum d_i <= ds,  and  sum e_i <= e  or  sum r_i <= r.

Claim: against any analyst, the whole transcript is (e, d)-DP.

1. Fix the analyst's coins. Each charge, and so each refusal, is then a function of the earlier
   outputs. Let P and Q be the laws of the transcript when every step draws from P_i and Q_i.
2. For an event S, P(S) - exp(e) Q(S) is at most the sum of max(0, P(t) - exp(e) Q(t)) over all
   transcripts t. One that ends with sum e_i <= e has P(t) <= exp(e) Q(t), and adds nothing.
3. Every other one ends with sum r_i <= r. So it is also a transcript, with the same two
   probabilities, of the same analyst stopped just before sum r_i would pass r. For that analyst
   and each order a > 1, exp((a - 1) (loss so far - a sum r_i)) is a supermartingale under P, so the
   run is r-zCDP (the argument of Feldman and Zrnic 2021). By the conversion, its terms add up to
   at most dc. Hence P(S) <= exp(e) Q(S) + dc.
4. Each real transcript has at least prod (1 - d_i) >= 1 - ds times its probability under P, or Q.
   So the real laws are (1 - ds) P + ds A and (1 - ds) Q + ds B, which gives (e, dc + ds)-DP.

Step 4 is why ds and dc must be separate: letting the pure branch use all of d would count d twice.

Plain addition admits (e_i, d_i)-DP steps while sum e_i <= e and sum d_i <= d. Each such step is the
above mixture with no bound on rho (Kairouz, Oh and Viswanath 2015), so this is the same proof with
dc = 0. The first charge may choose it, since no answer exists yet that could steer the choice.
A budget of rho is the same proof with steps 3 and 4 alone.

One charge may pay for a series whose answers interleave with later charges. That is concurrent
composition, under which filters for (e, d) and for Renyi DP stay valid (Haney et al. 2023).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from dpfast.accounting.charges import Charge
from dpfast.accounting.losses import Loss, charge_of
from dpfast.accounting.zcdp_conversion import largest_rho
from dpfast.parameters import exact

# Long fractions are rounded up to a multiple of limit / _PARTS. Every usual share of the limit is
# such a multiple, so charges that stay within their shares still fit together after rounding.
_PARTS = math.lcm(*range(1, 367)) * 10**40
_SPARE_BITS = 1024

Guarantee = tuple[Fraction, Fraction]  # (epsilon, delta)
_ZERO = Fraction(0)


@dataclass(frozen=True)
class Budget:
    """The limits of the filter. A limit of None closes that branch."""

    epsilon: Fraction | None
    rho: Fraction | None
    delta: Fraction
    step_delta: Fraction  # ds: the part of delta that charges may use

    @classmethod
    def of_epsilon(cls, epsilon: Fraction, delta: Fraction) -> "Budget":
        rho = largest_rho(epsilon, delta / 2)
        return cls(epsilon, rho, delta, delta / 2) if rho else cls(epsilon, None, delta, delta)

    def plain(self) -> "Budget":
        return replace(self, rho=None, step_delta=self.delta)


@dataclass(frozen=True)
class Account:
    budget: Budget
    total: Charge = Charge(_ZERO, _ZERO, _ZERO)  # noqa: RUF009
    charges: int = 0

    def within_epsilon(self) -> bool:
        limit, spent = self.budget.epsilon, self.total.epsilon
        return limit is not None and spent is not None and spent <= limit

    def epsilon_left(self) -> Fraction:
        """Return the room for pure steps in the sum of epsilons, which Gaussian noise closes."""
        limit, spent = self.budget.epsilon, self.total.epsilon
        return _ZERO if limit is None or spent is None else max(limit - spent, _ZERO)

    def within_rho(self) -> bool:
        return self.budget.rho is not None and self.total.rho <= self.budget.rho


def admit(
    account: Account, loss: Loss, aim: Guarantee | None = None
) -> tuple[Account, Charge] | None:
    """Return the account after a loss and what it was charged, or None if it does not fit.

    `aim` is what the loss was calibrated to. It is checked, and only plain addition needs it.
    """
    budget = account.budget
    if budget.rho is not None:
        admitted = _added(account, charge_of(loss))
        if admitted or account.charges or budget.epsilon is None:
            return admitted
        account = Account(budget.plain())
    for epsilon, delta in _guarantees(loss, budget.delta - account.total.delta, aim):
        if admitted := _added(account, Charge(epsilon, epsilon**2 / 2, delta)):
            return admitted
    return None


def _guarantees(loss: Loss, delta_left: Fraction, aim: Guarantee | None) -> Iterator[Guarantee]:
    """Yield points on a loss's curve, those that leave the most delta to later charges first."""
    charge = charge_of(loss)
    if charge.epsilon is not None:
        yield charge.epsilon, charge.delta
    if aim and _meets(loss, *aim):
        yield aim
    if delta_left > 0:
        for delta in (delta_left / 2, delta_left):
            epsilon = loss.epsilon(delta)
            if math.isfinite(epsilon):
                yield exact(epsilon, "epsilon"), delta


def _meets(loss: Loss, epsilon: Fraction, delta: Fraction) -> bool:
    charge = charge_of(loss)
    if delta > charge.delta and charge.rho <= largest_rho(epsilon, delta - charge.delta):
        return True
    least = loss.epsilon(delta)
    return math.isfinite(least) and exact(least, "epsilon") <= epsilon


def _added(account: Account, charge: Charge) -> tuple[Account, Charge] | None:
    budget, total = account.budget, account.total
    epsilon = None
    if total.epsilon is not None and charge.epsilon is not None:
        epsilon = total.epsilon + charge.epsilon
    total = Charge(epsilon, total.rho + charge.rho, total.delta + charge.delta)
    after = Account(budget, _shortened(total, budget), account.charges + 1)
    if after.total.delta <= budget.step_delta and (after.within_epsilon() or after.within_rho()):
        return after, _shortened(charge, budget)
    return None


def _shortened(charge: Charge, budget: Budget) -> Charge:
    """Keep sums of unlike fractions from growing without end, and so from slowing each charge."""
    epsilon = None if charge.epsilon is None else _rounded_up(charge.epsilon, budget.epsilon)
    rho = _rounded_up(charge.rho, budget.rho)
    return Charge(epsilon, rho, _rounded_up(charge.delta, budget.step_delta))


def _rounded_up(amount: Fraction, limit: Fraction | None) -> Fraction:
    part = (limit or Fraction(1)) / _PARTS
    if amount.denominator.bit_length() <= part.denominator.bit_length() + _SPARE_BITS:
        return amount
    return math.ceil(amount / part) * part
