"""Statistics of the rows that `max_groups` and `max_rows_per_group` keep."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from dpfast.core.budget import Sensitivity
from dpfast.core.measurements.measurement import Statistic
from dpfast.engine.spec import Limits
from dpfast.estimators.estimate import (
    CONFIDENCE,
    Estimate,
    Reals,
    margin_in_deviations,
)
from dpfast.mechanisms import noise_shape
from dpfast.sampling import GaussianNoise, Noise


@dataclass(frozen=True, kw_only=True)
class BoundedStatistic(Statistic):
    """One kept row (or, unless `per_row`, one unit) adds `layers` separate vectors to its group.

    Each has an L1 norm of at most `steps`.
    """

    separable = True
    per_row: bool = True
    limits: Limits = field(default_factory=Limits)
    resolution: int = 1

    @property
    def steps(self) -> int:
        return self.resolution

    @property
    def layers(self) -> int:
        return 1

    @property
    def all_rows(self) -> Limits:
        """The limits for an aggregate that bounds what a unit adds to a group by itself."""
        return replace(self.limits, max_rows=None)

    def sensitivity(self, groups: int, rows: int, merged: bool) -> Sensitivity:
        """A unit keeps so many groups, and rows in each. With `merged`, all may be in one here."""
        if merged and self.per_row:
            return Sensitivity.of_parts(self.layers, groups * rows * self.steps)
        each = rows * self.steps if self.per_row else self.steps
        return Sensitivity.of_parts(groups * self.layers, each)

    def refined(self, deviation: float, gaussian: bool) -> Self:
        """Choose the fixed point, given the noise in rows.

        Counts take Gaussian noise in small parts of a row, where it costs no more than the
        continuous kind. With an odd number of parts, rounding meets no tie and adds no bias.
        """
        parts = int(2**14 / max(deviation, 0.25)) | 1
        return replace(self, resolution=parts if gaussian else 1)


@dataclass(frozen=True)
class NoisyRows:
    """A bounded statistic's noisy cells. `raw` has them in steps, or has their summary."""

    statistic: BoundedStatistic
    noise: Noise
    raw: Reals

    @cached_property
    def cells(self) -> Reals:
        """The cells, counted in rows."""
        return self.raw / float(self.statistic.steps)

    @property
    def deviation(self) -> float:
        return math.sqrt(noise_shape.variance(self.noise)) / self.statistic.steps

    @property
    def margin(self) -> float:
        return self.deviation * margin_in_deviations(isinstance(self.noise, GaussianNoise))

    def combined(self, weights: Sequence[float] | Reals) -> Estimate:
        norm = math.hypot(*weights)
        values = np.asarray(weights, np.float64) @ self.cells
        return Estimate.around(values, norm * self.deviation, norm * self.margin)

    def count(self, cells: slice = slice(None)) -> Estimate:
        """Return the total of some cells as a whole number."""
        terms = self.cells[cells]
        steps, spread = self.statistic.steps, math.sqrt(len(terms))
        margin = spread * self.margin
        if steps == 1 and len(terms) == 1:
            margin = noise_shape.margin(self.noise, CONFIDENCE)
        deviation = spread * self.deviation
        if steps > 1 and deviation > 0.5:
            deviation = math.sqrt(deviation**2 + 1 / 12)  # what rounding adds
        values = np.rint(terms.sum(axis=0)).clip(-(2.0**62), 2.0**62).astype(np.int64)
        return Estimate.around(values, deviation, math.floor(margin + 0.5))
