"""A discrete Gaussian is no less private than a slightly narrower continuous one.

Let the integer shift move at most m coordinates; the others are alike on both inputs. Write
sigma^2 = s^2 + r^2, and phi_r for the density of N(0, r^2).

1. By Poisson summation, the sum of phi_r(y - x) over the integers y is at most 1 + h for every x,
   where h = 2 sum_{k>=1} exp(-2 pi^2 r^2 k^2) <= 2 / (exp(2 pi^2 r^2) - 1). So "given x, output y
   with probability phi_r(y - x) / (1 + h), and otherwise give up" is a post-processing.
2. Applied to N(c, s^2) with c an integer, it outputs y with probability phi_sigma(y - c) / (1 + h).
   That is the discrete Gaussian around c, times a constant of at least 1 / (1 + h), because the sum
   of phi_sigma over the integers is at least 1 (Poisson summation again).
3. Post-processing, and leaving out the outcome "give up", only lower the hockey-stick divergence.
   So with D(mu, e) the Gaussian's delta at epsilon e, and mu0 = |shift| / s,
   delta(e) <= (1 + h)^m D(mu0, e).
4. For e >= 0 and a = e / mu - mu / 2, dD/dmu = phi(a) and D <= Phi(-a). As phi(a) / Phi(-a) rises
   with a, and a >= -mu / 2, d log D / dmu >= phi(mu / 2). Hence mu = (1 + w) mu0 absorbs the factor
   as soon as m h <= w mu0 phi(mu / 2).
5. The pair is symmetric, so e >= 0 settles the whole curve: the mechanism is mu-GDP outright, with
   no error term left to compose or to sample.

With m the squared norm, which no integer shift exceeds, the bound also scales. A shift that is
shorter by a factor f moves at most f^2 m coordinates, so f mu0 meets the condition of step 4, and
that shift is (f mu)-GDP.
"""

import math
from fractions import Fraction
from functools import lru_cache

from dpfast.accounting.rounding import log_of
from dpfast.accounting.steps import DiscreteGaussian, Gaussian, NotApplicable
from dpfast.parameters import float_above


@lru_cache(maxsize=256)
def dominating_gaussian(step: DiscreteGaussian) -> Gaussian:
    variance = step.sigma**2
    plain = step.l2_squared / variance
    # This w balances its own cost against that of the r which it needs.
    widening = 1 / (40 * variance)
    # log(2 m / (w mu0 phi(0))), with the plain mu, which is smaller, in place of mu0.
    odds = log_of(2 * step.coordinates / widening) - log_of(plain) / 2 + math.log(2 * math.pi) / 2
    assumed = plain
    for _ in range(8):
        assumed *= Fraction(21, 20)
        exponent = odds + float_above(assumed) / 8
        # 2 pi^2 r^2 = log(1 + e^exponent); 19.7 < 2 pi^2 leaves room for all the rounding here.
        r_squared = (max(exponent, 0) + math.log1p(math.exp(-abs(exponent))) + 1e-6) / 19.7
        if r_squared >= variance:
            break
        mu_squared = step.l2_squared * (1 + widening) ** 2 / (variance - Fraction(r_squared))
        if mu_squared <= assumed:
            return Gaussian(Fraction(float_above(mu_squared)))
        assumed = mu_squared
    raise NotApplicable("a discrete Gaussian this narrow is not close to a continuous one")
