"""A noisy histogram of units, and its significant ("clear") bins: too full to be noise alone."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpfast.estimators.estimate import Reals
from dpfast.estimators.scaled import constants


@dataclass(frozen=True)
class NoisyHistogram:
    """A mass of 1 is one unit. The bins lie along the last axis, and all have the same noise."""

    masses: Reals
    deviation: float
    gaussian: bool

    def __getitem__(self, bins: int | slice) -> "NoisyHistogram":
        return NoisyHistogram(self.masses[bins], self.deviation, self.gaussian)

    def merged(self, other: "NoisyHistogram") -> "NoisyHistogram":
        """Average in a second measurement, weighted by precision."""
        gain = 1 / (1 + (other.deviation / self.deviation) ** 2)
        masses = self.masses + gain * (other.masses - self.masses)
        return NoisyHistogram(masses, other.deviation * math.sqrt(gain), other.gaussian)

    @property
    def evidence(self) -> Reals:
        """Noise alone gives a bin the evidence t or more about once in 2 * exp(t) times."""
        z = self.masses.clip(0) / self.deviation
        return np.asarray(z * z / 2 + np.log1p(z) if self.gaussian else math.sqrt(2) * z)

    def clear(self, thresholds: Reals | float) -> NDArray[np.bool_]:
        """Say which bins above 0 pass their threshold, alone or with their two neighbours."""
        evidence = self.evidence
        pooled = np.convolve(np.minimum(evidence, 8), np.ones(3))[1:-1] - 2.5
        return np.asarray((np.maximum(evidence, pooled) > thresholds) & (self.masses > 0))


def denoised(values: Reals, deviation: float | Reals) -> Reals:
    """Take values within `deviation` of 0 as 0, and leave those far from it nearly as they are."""
    size = np.maximum(np.abs(values), deviation).clip(1e-300)
    return np.asarray(values * (1 - (deviation / size) ** 2))


def thresholds_by_magnitude(exponents: NDArray[np.int64]) -> Reals:
    """Ask for more evidence the further 2**exponent is from everyday sizes."""
    distance = np.maximum(-4 - exponents, exponents - 24).clip(0)
    return np.asarray(constants.USUAL_SIZE + constants.CLEAR_GROWTH * np.log1p(distance / 4))
