"""Sums of clamped values, encoded so that one measurement also gives a count, mean or variance.

With a value scaled to x in 0...1, a row adds (1 - x, x) to its group, or for a variance
((1 - x)**2, 2 x (1 - x), x**2). Either way the parts are not negative and add up to 1, so together
they have the sensitivity of a single sum. It is all done in integers, exactly.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from dpfast.core.aggregates.counts import KeptRows, KeptUnits, Present
from dpfast.core.aggregates.per_unit import UnitCount, UnitMean, UnitTotal
from dpfast.core.aggregates.totals import Squares, Total
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.core.measurements.measurement import cells_of
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.grid import MAX_STEPS, Grid
from dpfast.engine.outputs import Int128Array
from dpfast.engine.spec import AggregateSpec
from dpfast.sampling import MAX_SCALE

# For each degree, the weights of the cells that give the sums of 1, x and x**2.
_POWERS = {1: [[1, 1], [0, 1]], 2: [[1, 1, 1], [0, 0.5, 1], [0, 0, 1]]}


@dataclass(frozen=True)
class Moments(BoundedStatistic):
    """Degree 0 is a plain sum, 1 is (1 - x, x), and 2 is the three cells for a variance.

    A missing value is left out, or entered as 0, or counted in a last cell of its own. In the last
    two cases the cells add up to the number of rows.
    """

    column: str
    low: float
    high: float
    degree: int
    missing: Literal["out", "zero", "cell"] = "out"

    @property
    def _is_valid(self) -> bool:
        """Squares and missing values are counted by row, so a per-unit sum cannot have them."""
        forms = [(0, "out"), (1, "zero")] + [(1, "out"), (1, "cell"), (2, "out")] * self.per_row
        return (self.degree, self.missing) in forms

    def refined(self, deviation: float, gaussian: bool) -> Self:
        """32 bits keep totals in int64; take more where the noise is finer than that."""
        # A unit's rows may be far larger than their total, and must fit the engine's 2**62 steps.
        wanted = 2**32 if deviation > 2**-12 else 2**52 if self.per_row else 2**40
        allowed = MAX_SCALE / 4 / max(deviation, 2**-14)
        if self.degree == 2:
            wanted, allowed = 2**30, math.sqrt(allowed)
        return replace(self, resolution=max(2, int(min(wanted, allowed))))

    @cached_property
    def grid(self) -> Grid:
        """A power of two as the step keeps whole numbers exact. It is as fine as floats are."""
        low, high = Fraction(self.low), Fraction(self.high)
        reach = max(high, -low, high - low) if self._from_zero else high - low
        least = max(reach / self.resolution, max(-low, high) / MAX_STEPS) or Fraction(1, 2**99)
        exponent = least.numerator.bit_length() - least.denominator.bit_length()
        exponent += Fraction(2) ** exponent < least
        step = Fraction(2) ** exponent
        return Grid(exponent, round(low / step), round(high / step))

    @property
    def _from_zero(self) -> bool:
        return self.degree == 0 or self.missing == "zero"

    @property
    def _origin(self) -> int:
        """The steps at which x is 0."""
        return min(self.grid.low, 0) if self._from_zero else self.grid.low

    @property
    def _span(self) -> int:
        """The steps from x = 0 to x = 1."""
        if self.degree == 0:
            return max(-self.grid.low, self.grid.high) or self.resolution
        top = max(self.grid.high, 0) if self._from_zero else self.grid.high
        return top - self._origin or self.resolution

    @property
    def offset(self) -> float:
        """A value is offset + x * extent."""
        return math.ldexp(self._origin, self.grid.exponent)

    @property
    def extent(self) -> float:
        return math.ldexp(self._span, self.grid.exponent)

    def powers(self) -> NDArray[np.float64]:
        """Return the weights of the cells that give the sums of 1, x and perhaps x**2."""
        weights = np.array(_POWERS[self.degree], np.float64)
        return np.pad(weights, ((0, 0), (0, self.width - len(weights))))

    @property
    def steps(self) -> int:
        return self._span**2 if self.degree == 2 else self._span

    @property
    def width(self) -> int:
        return self.degree + 1 + (self.missing == "cell")

    @property
    def total(self) -> AggregateSpec[Int128Array]:
        if self.per_row:
            return Total(self.column, self.grid, limits=self.limits)
        return UnitTotal(self.column, self.grid, limits=self.all_rows)

    @property
    def _counted(self) -> AggregateSpec[Any]:
        if not self.per_row:
            return KeptUnits(limits=self.all_rows)
        return self._rows if self.missing == "zero" else Present(self.column, limits=self.limits)

    @property
    def _rows(self) -> KeptRows:
        return KeptRows(limits=self.limits)

    @property
    def _squares(self) -> Squares:
        return Squares(self.column, self.grid, self._origin, limits=self.limits)

    @property
    def aggregates(self) -> tuple[AggregateSpec[Any], ...]:
        return (
            self.total,
            *([self._counted] if self.degree else []),
            *([self._squares] if self.degree == 2 else []),
            *([self._rows] if self.missing == "cell" else []),
        )

    def _counts(self, exact: ExactAggregates) -> NDArray[np.int64]:
        return np.asarray(exact[self._counted].values)

    def cells(self, exact: ExactAggregates) -> NDArray[Any]:
        if self.degree == 0:
            return cells_of(exact[self.total])[np.newaxis]
        counts = self._counts(exact)
        rows = exact[self._rows].values if self.missing == "cell" else counts
        largest = int(rows.max(initial=1)) * (self.steps + abs(self._origin))
        kind = np.dtype(np.int64 if largest < 2**60 else object)

        def integers(total: Int128Array) -> NDArray[Any]:
            return total.to_ints() if kind.hasobject else total.words[:, 0]

        counts, span = counts.astype(kind, copy=False), self._span
        first = integers(exact[self.total]) - self._origin * counts
        if self.degree == 1:
            cells = [span * counts - first, first]
        else:
            second = integers(exact[self._squares])
            middle = 2 * (span * first - second)
            cells = [span**2 * counts - middle - second, middle, second]
        if self.missing == "cell":
            cells.append(self.steps * (rows - counts))
        return np.stack(cells)


@dataclass(frozen=True)
class UnitMeans(Moments):
    """Degree 1 moments, with each unit's mean in a group treated as one row."""

    @property
    def _is_valid(self) -> bool:
        return (self.per_row, self.degree, self.missing) == (False, 1, "out")

    @property
    def total(self) -> AggregateSpec[Int128Array]:
        return UnitMean(self.column, self.grid, limits=self.all_rows)

    @property
    def _counted(self) -> UnitCount:
        return UnitCount(self.column, Grid(0, 0, 1), limits=self.all_rows)

    def _counts(self, exact: ExactAggregates) -> NDArray[np.int64]:
        return exact[self._counted].words[:, 0]
