"""Gaussian DP (Dong, Roth and Su 2022): the squares of mu add, and the curve has a closed form."""

import math
from fractions import Fraction
from statistics import NormalDist

from dpfast.accounting import steps
from dpfast.accounting.charges import step_charge
from dpfast.accounting.rounding import SLACK, above, below, exp_above, log_of, sqrt_above
from dpfast.accounting.search import least_passing
from dpfast.accounting.smoothing import dominating_gaussian
from dpfast.parameters import float_above, float_below

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def as_gaussian(terms: steps.Terms) -> steps.Terms:
    """Replace each step by a Gaussian that dominates it. No central limit is taken."""
    return steps.merged(
        (part, count * repeats) for step, count in terms for part, repeats in _dominating(step)
    )


def mu_of(terms: steps.Terms) -> float:
    squares = (count * step.mu_squared for step, count in terms if isinstance(step, steps.Gaussian))
    return sqrt_above(sum(squares, Fraction(0)))


def epsilon(terms: steps.Terms, delta: Fraction) -> float:
    mu = mu_of(terms)
    if delta == 0 or mu > 1e150:
        return math.inf
    target = below(log_of(delta))
    if _log_delta(mu, 0.0) <= target:
        return 0.0
    start = mu * (mu / 2 + math.sqrt(-2 * target))
    return above(least_passing(lambda level: _log_delta(mu, level) - target, start, 1e-12))


def delta(terms: steps.Terms, epsilon: Fraction) -> float:
    mu = mu_of(terms)
    return 1.0 if mu > 1e150 else exp_above(_log_delta(mu, float_below(epsilon)))


def largest_mu(epsilon: Fraction, delta: Fraction) -> float:
    """Return the largest mu, to 12 digits, that was seen to be (epsilon, delta)-DP. delta > 0."""
    level, target = float_below(epsilon), below(log_of(delta))
    # The search starts from the noise that the plain conversion of zCDP asks for.
    start = (math.sqrt(2 * (level - target)) + math.sqrt(-2 * target)) / (2 * level)
    return 1 / least_passing(lambda sigma: _log_delta(1 / sigma, level) - target, start, 1e-12)


def miss_rate(mu: float, false_alarms: float) -> float:
    """Return the trade-off curve Phi(Phi^-1(1 - false_alarms) - mu), rounded down."""
    if false_alarms in (0, 1):
        return 1 - false_alarms
    threshold = -NormalDist().inv_cdf(false_alarms)
    return below(_upper_tail(mu - threshold + SLACK * (1 + mu + abs(threshold))))


def _dominating(step: steps.Step) -> steps.Terms:
    if isinstance(step, steps.Gaussian | steps.Failure):
        return ((step, 1),)
    if isinstance(step, steps.DiscreteGaussian):
        return ((dominating_gaussian(step), 1),)
    if isinstance(step, steps.Zcdp):
        raise steps.NotApplicable("a zCDP step does not say what its trade-off curve is")
    level, _, failure = step_charge(step)
    if level is None:
        # Far in its tail a sampled Gaussian is as the whole one, so mu gains nothing.
        assert isinstance(step, steps.Sampled)
        return as_gaussian(step.terms)
    gaussian = steps.Gaussian(_mu_squared_of_pure(level))
    return ((gaussian, int(level > 0)), (steps.Failure(failure), int(failure > 0)))


def _mu_squared_of_pure(epsilon: Fraction) -> Fraction:
    """The Gaussian curve is convex, so it need only pass below the corner 1 / (1 + e^epsilon)."""
    if epsilon < 1e-5:
        return Fraction(above(math.pi / 2)) * epsilon**2
    if epsilon > 700:
        return 8 * epsilon
    mu = -2 * NormalDist().inv_cdf(1 / (1 + math.exp(float_above(epsilon))))
    return Fraction(above(mu) + SLACK) ** 2


def _log_delta(mu: float, epsilon: float) -> float:
    """Bound log(phi(a) (R(a) - R(a + mu))), with a = epsilon / mu - mu / 2 and R Mills' ratio.

    R is convex, so the difference is also at most -mu R'(a) = mu (1 - a R(a)), which serves when mu
    is so small that the subtraction loses every digit.
    """
    a = min(below(epsilon / mu) - above(mu / 2), 1e100)
    if a < -5:
        density = below(math.exp(-above(a * a / 2))) / _ROOT_TWO_PI
        complement = _upper_tail(above(-a)) + density * _mills_ratio(a + mu)
        return above(math.log1p(-below(complement)))
    ratio = _mills_ratio(a)
    difference = above(ratio) - below(_mills_ratio(a + mu))
    log_gap = min(math.log(difference), math.log(mu) + math.log(1 - below(a * ratio) + SLACK))
    return above(log_gap) - below(a * a / 2 + math.log(_ROOT_TWO_PI))


def _upper_tail(x: float) -> float:
    return math.erfc(x / math.sqrt(2)) / 2


def _mills_ratio(x: float) -> float:
    """Return Phi(-x) / phi(x) for x >= -5, to within SLACK / 2."""
    z = x / math.sqrt(2)
    if x < 9:
        # Accurate here, and it spares a usual release the time that importing SciPy takes.
        return math.erfc(z) * math.exp(z * z) * _ROOT_TWO_PI / 2
    from scipy import special

    return float(special.erfcx(z)) * _ROOT_TWO_PI / 2
