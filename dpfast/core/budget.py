"""What a release may spend, and the noise that a part of it buys."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral

from dpfast.accounting import losses
from dpfast.accounting.loss import Loss
from dpfast.accounting.rounding import sqrt_above
from dpfast.accounting.zcdp_conversion import largest_rho
from dpfast.core.calibration import gaussian_rho, rho_within_gdp
from dpfast.errors import ParameterError
from dpfast.mechanisms.groups import sigma_for
from dpfast.parameters import exact, positive, probability
from dpfast.sampling import MAX_SCALE, GaussianNoise, LaplaceNoise, Noise

# A budget this large already gives no noise, so any more goes unspent.
_AMPLE = Fraction(10**40)
# Gaussian DP widens noise on plain integers by a variance of about 1/2. Past mu = 2, which is
# epsilon 11 at delta 1e-6, that would be most of such noise, while zCDP lets it vanish.
_LARGEST_GDP_RHO = 2
_TOO_SMALL = (
    "The noise for this query would be beyond 2**48 times a row. "
    "Raise the budget, or lower max_groups and max_rows_per_group."
)


class RefusedError(RuntimeError):
    """The core refused a request of a strategy. This is a fault in dpfast, not in the call."""


def require(holds: bool, reason: str) -> None:
    if not holds:
        raise RefusedError(f"Nothing was released: {reason}. This is a bug in dpfast.")


@dataclass(frozen=True)
class PrivacyBudget:
    """The budget as it was asked for: exactly one of epsilon, rho and share."""

    epsilon: Fraction | None = None
    delta: Fraction = Fraction(0)
    rho: Fraction | None = None
    share: Fraction | None = None


def checked_budget(epsilon: object, delta: object, rho: object, share: object) -> PrivacyBudget:
    if sum(given is not None for given in (epsilon, rho, share)) != 1:
        raise ParameterError("Give exactly one of epsilon, rho, and share (of a ledger).")
    chance = probability(0 if delta is None else delta, "delta", one=False)
    if share is not None:
        if chance:
            raise ParameterError("share takes its delta from the ledger. Leave out delta.")
        return PrivacyBudget(share=probability(share, "share", zero=False))
    if rho is not None:
        return PrivacyBudget(rho=positive(rho, "rho"), delta=chance)
    return PrivacyBudget(epsilon=positive(epsilon, "epsilon"), delta=chance)


@dataclass(frozen=True)
class BudgetOption:
    """One way to keep within a budget: `amount` of rho if `in_rho`, else of epsilon.

    Selecting groups may also fail with probability `delta`. Where there is a `target`, any loss
    that meets that (epsilon, delta) will do.
    """

    in_rho: bool
    amount: Fraction
    delta: Fraction
    target: tuple[Fraction, Fraction] | None = None


def options_of(
    epsilon: Fraction | None, rho: Fraction | None, delta: Fraction
) -> tuple[BudgetOption, ...]:
    amounts = ((False, epsilon), (True, rho))
    return tuple(
        BudgetOption(in_rho, min(amount, _AMPLE), delta) for in_rho, amount in amounts if amount
    )


def options_without_ledger(budget: PrivacyBudget, selects_groups: bool) -> tuple[BudgetOption, ...]:
    if budget.share is not None:
        raise ParameterError("share is a part of a ledger's budget, so it needs a ledger.")
    options = options_of(budget.epsilon, budget.rho, budget.delta)
    if options[0].amount < 1e-40:
        raise ParameterError(_TOO_SMALL)
    if budget.epsilon is None or not budget.delta:
        return options
    epsilon = options[0].amount
    failure = budget.delta / 2 if selects_groups else Fraction(0)
    rho = largest_rho(epsilon, budget.delta - failure)
    return (*options, BudgetOption(True, rho, failure, (epsilon, budget.delta))) if rho else options


@dataclass(frozen=True)
class Sensitivity:
    """How far one unit can move a vector of integers, in the L1 norm and the squared L2 norm.

    If `l0` is above 1, the move is that many separate ones, each of L1 norm at most l1 / l0.
    """

    l1: int
    l2_squared: int
    l0: int = 1

    def __post_init__(self) -> None:
        # Integer noise would not hide a fraction.
        are_whole = all(isinstance(each, Integral) for each in (self.l1, self.l2_squared, self.l0))
        require(are_whole, "a sensitivity must be made of integers")

    @classmethod
    def of_parts(cls, parts: int, l1_each: int) -> "Sensitivity":
        return cls(parts * l1_each, parts * l1_each**2, parts)

    def in_steps_of(self, size: int) -> "Sensitivity":
        return Sensitivity(self.l1 // size, self.l2_squared // size**2, self.l0)


@dataclass(frozen=True)
class NoiseBudget:
    """An amount of rho, for Gaussian or Laplace noise; or of epsilon, for Laplace noise alone.

    With a `delta`, it is an (epsilon, delta) budget that a strategy splits and may convert to rho.

    With `in_gdp`, rho stands for mu**2 / 2 of Gaussian DP, and buys Gaussian noise alone. It is
    divided like any rho: steps whose mus are chosen adaptively, but whose squares always add up to
    at most mu**2, are mu-GDP (Smith and Thakurta 2022).
    """

    in_rho: bool
    amount: Fraction
    delta: Fraction = Fraction(0)
    in_gdp: bool = False

    def __post_init__(self) -> None:
        require(self.in_rho or not self.in_gdp, "Gaussian DP must be counted in rho")

    @classmethod
    def for_gaussian(cls, epsilon: Fraction, delta: Fraction) -> "NoiseBudget":
        """Return the most that Gaussian steps may share, and be (epsilon, delta)-DP together."""
        rho = gaussian_rho(epsilon, delta)
        if 0 < rho <= _LARGEST_GDP_RHO:
            return cls(True, rho, in_gdp=True)
        return cls(True, largest_rho(epsilon, delta))

    def part(self, share: Fraction) -> "NoiseBudget":
        return replace(self, amount=share * self.amount, delta=self.delta and share * self.delta)

    def is_like(self, other: "NoiseBudget") -> bool:
        """Whether the two amounts are in one measure, so that they add up."""
        return (self.in_rho, self.in_gdp) == (other.in_rho, other.in_gdp)

    @property
    def epsilon(self) -> Fraction:
        """The epsilon that this pays for: epsilon-DP is (epsilon**2 / 2)-zCDP."""
        if not self.in_rho:
            return self.amount
        require(not self.in_gdp, "Laplace noise cannot be paid for in Gaussian DP")
        return exact(math.sqrt(2 * self.amount) * (1 - 1e-12), "epsilon")

    def deviation(self, sensitivity: Sensitivity, gaussian: bool) -> float:
        """Return about the standard deviation of the noise that `Spend.noise` gives."""
        if self.amount < 1e-100:
            raise ParameterError(_TOO_SMALL)
        if gaussian:
            return math.sqrt(sensitivity.l2_squared / (2 * self.amount))
        return math.sqrt(2) * float(sensitivity.l1 / self.epsilon)

    def zcdp_for(self, l2_squared: int) -> Fraction:
        """Return the rho for which `sigma_for` keeps a discrete Gaussian within this budget."""
        return rho_within_gdp(l2_squared, 2 * self.amount) if self.in_gdp else self.amount

    @property
    def loss(self) -> Loss:
        """A bound on whatever this is spent on, even by steps that are chosen adaptively."""
        if self.delta:
            return losses.approximate(epsilon=self.amount, delta=self.delta)
        if self.in_gdp:
            return losses.gdp(mu=Fraction(sqrt_above(2 * self.amount)))
        return losses.zcdp(rho=self.amount) if self.in_rho else losses.pure(epsilon=self.amount)


@dataclass(frozen=True)
class Spend:
    """A budget, and the kind of noise that it is to buy."""

    budget: NoiseBudget
    gaussian: bool

    def __post_init__(self) -> None:
        require(self.budget.in_rho or not self.gaussian, "epsilon cannot pay for Gaussian noise")

    def part(self, share: Fraction) -> "Spend":
        return self if share == 1 else Spend(self.budget.part(share), self.gaussian)

    @property
    def deviation(self) -> float:
        """The standard deviation of the noise for a norm of 1."""
        return self.budget.deviation(Sensitivity(1, 1), self.gaussian)

    def noise(self, sensitivity: Sensitivity) -> Noise:
        """Return the least noise that makes a query of this sensitivity fit the budget."""
        if self.gaussian:
            size = sigma_for(sensitivity.l2_squared, self.budget.zcdp_for(sensitivity.l2_squared))
        else:
            size = sensitivity.l1 / self.budget.epsilon
        if size > MAX_SCALE:
            raise ParameterError(_TOO_SMALL)
        return (GaussianNoise if self.gaussian else LaplaceNoise)(size)
