"""Private selection of groups, when their keys are not public.

Both rules see one integer score a group, and never release a group whose score is 0. Such a group
may be known only because some unit was there and then lost it to the cap.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpfast.accounting.losses import Loss, approximate, discrete_gaussian_loss, with_failure
from dpfast.errors import ParameterError
from dpfast.mechanisms.noise_shape import tail
from dpfast.sampling import MAX_SCALE, GaussianNoise, Generator, draw_noise

_LEAST_DELTA = Fraction(1, 10**250)
_LARGEST_EXPONENT = Fraction(700)


@dataclass(frozen=True)
class OptimalSelection:
    """Release a group of n units with the highest chance that (epsilon, delta) allows.

    The rule of Desfontaines, Voss, Gipson and Mandayam (2022), applied to each group with an even
    part of the budget. A score is the group's number of units after bounding to `max_groups`.
    """

    epsilon: Fraction
    delta: Fraction
    max_groups: int

    @property
    def loss(self) -> Loss:
        groups = self.max_groups
        return groups * approximate(epsilon=self.epsilon / groups, delta=self.delta / groups)

    @property
    def typical_units(self) -> float:
        """About how many units give a group an even chance."""
        epsilon = float(min(self.epsilon / self.max_groups, _LARGEST_EXPONENT))
        delta = float(max(self.delta / self.max_groups, _LEAST_DELTA))
        growth = math.log(math.expm1(epsilon)) - math.log(2 * delta)
        return max(1.0, float(np.logaddexp(0, growth)) / epsilon)

    def chance(self, units: int) -> Fraction:
        return Fraction(next(islice(self._numerators(), units, None), self._one), self._one)

    def select(self, scores: NDArray[np.int64], rng: Generator) -> NDArray[np.bool_]:
        chances = list(islice(self._numerators(), int(scores.max(initial=0)) + 1))
        kept = scores >= len(chances)
        unsure = np.flatnonzero(~kept & (scores > 0))
        unsure = unsure[np.argsort(scores[unsure], kind="stable")]
        for alike in np.split(unsure, np.flatnonzero(np.diff(scores[unsure])) + 1):
            if len(alike):
                chance = Fraction(chances[scores[alike[0]]], self._one)
                kept[alike] = rng.bernoulli(chance, size=len(alike))
        return kept

    @property
    def _one(self) -> int:
        return 1 << (64 + math.ceil(self.max_groups / self.delta).bit_length())

    def _numerators(self) -> Iterator[int]:
        """Yield the chances for 0, 1, 2... units while they are below 1, in parts of `_one`.

        Each is the last one, p, raised as far as p' <= e^epsilon p + delta and
        1 - p <= e^epsilon (1 - p') + delta allow, with everything rounded down. The chances
        rise, so the two opposite inequalities hold too.
        """
        one = self._one
        growth = math.floor(_exp_below(self.epsilon / self.max_groups) * one)
        delta = math.floor(self.delta / self.max_groups * one)
        chance = 0
        while chance < one:
            yield chance
            left = one - chance - delta
            chance = min(chance * growth // one + delta, one + (-left * one // growth))


def _exp_below(exponent: Fraction) -> Fraction:
    return 1 + Fraction(math.expm1(float(min(exponent, _LARGEST_EXPONENT)))) * (
        1 - Fraction(1, 10**12)
    )


@dataclass(frozen=True)
class WeightedSelection:
    """Release the groups whose weight, with discrete Gaussian noise, reaches a threshold.

    After Gopi et al. (2020). A unit gives `weights[k - 1]` to each of its k groups, with k at most
    `len(weights)`, and k * weights[k - 1]**2 <= weights[0]**2.

    Add one unit. On the groups that had weight already, this is the discrete Gaussian mechanism
    with an integer shift of norm at most weights[0]. Each of its at most k other groups has the
    score weights[k - 1] and noise of its own, so one of them is released with probability at most
    k P(noise >= threshold - weights[k - 1]), which `calibrated` holds within delta for every k.

    The released groups' noisy scores may be published too. On the groups that had weight, they are
    a post-processing of the same mechanism, and the other groups show nothing unless one of them is
    released. A withheld group's noisy score is not covered: that it has one shows that it exists.
    """

    weights: tuple[int, ...]
    noise: GaussianNoise
    threshold: int
    delta: Fraction

    @classmethod
    @lru_cache(maxsize=64)
    def calibrated(cls, rho: Fraction, delta: Fraction, cap: int, full: int) -> "WeightedSelection":
        """`full` is the weight, in fixed point, of a unit with one group."""
        if delta < _LEAST_DELTA:
            raise ParameterError("delta is too small to select groups. Raise it, or pass keys.")
        noise = GaussianNoise(sigma_for(full**2, rho))
        if noise.sigma > MAX_SCALE:
            raise ParameterError("The budget is too small to select groups. Raise it.")
        weights = tuple(math.isqrt(full**2 // k) for k in range(1, cap + 1))
        threshold = 0
        for k, weight in enumerate(weights, start=1):
            guess = -NormalDist().inv_cdf(float(min(delta / k, Fraction(1, 2)))) * noise.sigma
            threshold = max(threshold, weight + math.ceil(guess) + 1)
            stride = 1
            while k * Fraction(tail(noise, threshold - weight)) > delta:
                threshold, stride = threshold + stride, 2 * stride
        return cls(weights, noise, threshold, delta)

    @property
    def loss(self) -> Loss:
        shift = discrete_gaussian_loss(self.noise.sigma, self.weights[0] ** 2, len(self.weights))
        return with_failure(shift, self.delta)

    @property
    def typical_units(self) -> float:
        """How many units, each with no other group, give a group an even chance."""
        return self.threshold / self.weights[0]

    def select(self, scores: NDArray[np.int64], rng: Generator) -> NDArray[np.int64]:
        """Return the noisy score of each released group, which is above 0, and 0 for the others."""
        noisy = scores + draw_noise(rng, self.noise, len(scores))
        return np.where((scores > 0) & (noisy >= self.threshold), noisy, 0)


Selection: TypeAlias = OptimalSelection | WeightedSelection


def sigma_for(l2_squared: int, rho: Fraction) -> Fraction:
    """Return a sigma of about 32 significant bits with l2_squared / (2 sigma**2) <= rho."""
    square = l2_squared / (2 * rho)
    bits = square.numerator.bit_length() - square.denominator.bit_length()
    scale = Fraction(2) ** (32 - bits // 2)
    return (math.isqrt(math.floor(square * scale**2)) + 1) / scale
