"""The largest budgets that meet an (epsilon, delta) under tight accounting."""

import math
from fractions import Fraction
from functools import lru_cache

from dpfast.accounting import calibrate, losses
from dpfast.accounting.gaussian_dp import largest_mu
from dpfast.accounting.loss import Loss
from dpfast.accounting.search import least_passing
from dpfast.accounting.smoothing import dominating_gaussian
from dpfast.accounting.steps import DiscreteGaussian, NotApplicable
from dpfast.mechanisms.groups import sigma_for
from dpfast.parameters import exact, float_above


@lru_cache(maxsize=64)
def gaussian_rho(epsilon: Fraction, delta: Fraction) -> Fraction:
    """Return a little less than the rho of the narrowest Gaussian noise that meets a target."""
    return Fraction(f"{(1 - 1e-4) * largest_mu(epsilon, delta) ** 2 / 2:.6e}")


@lru_cache(maxsize=256)
def rho_within_gdp(l2_squared: int, mu_squared: Fraction) -> Fraction:
    """Return a rho whose discrete Gaussian, by `sigma_for`, is mu-GDP for shifts within a norm.

    The search returns only a value that `dominating_gaussian` has confirmed. A shift that is f
    times the norm is then (f mu)-GDP, so measurements may share a budget as they do under zCDP.
    """

    def rho(widening: float) -> Fraction:
        return mu_squared / 2 / Fraction(widening)

    def excess(widening: float) -> float:
        sigma = sigma_for(l2_squared, rho(widening))
        try:
            bound = dominating_gaussian(DiscreteGaussian(sigma, l2_squared, l2_squared))
        except NotApplicable:
            return math.inf
        return float_above(bound.mu_squared / mu_squared - 1)

    # Noise that is many steps wide needs almost no widening, which spares the search.
    return rho(1 + 2**-16 if excess(1 + 2**-16) <= 0 else least_passing(excess, 1, 1e-4))


@lru_cache(maxsize=64)
def laplace_epsilon(
    parts: tuple[tuple[Fraction, int], ...], epsilon: Fraction, delta: Fraction
) -> Fraction:
    """Return just under the largest total epsilon whose (share, count) `parts` meet the target."""

    def loss(scale: float) -> Loss:
        total = 1 / exact(scale, "scale")
        return sum((times * losses.pure(epsilon=part * total) for part, times in parts), Loss())

    scale = calibrate(loss, epsilon=epsilon, delta=delta, method="optimal", start=1 / epsilon)
    return Fraction(f"{(1 - 2e-3) / scale:.6e}")


@lru_cache(maxsize=64)
def meets(loss: Loss, epsilon: Fraction, delta: Fraction) -> bool:
    spent = loss.epsilon(delta)
    return math.isfinite(spent) and exact(spent, "epsilon") <= epsilon
