"""What a strategy may ask the curator for, and what it gets back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfast.core.budget import Sensitivity, Spend, require
from dpfast.core.groups import Groups
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.outputs import Int128Array
from dpfast.engine.spec import AggregateSpec
from dpfast.mechanisms import noise_shape
from dpfast.sampling import GaussianNoise, Noise


@dataclass(frozen=True, eq=False)
class CellBlock:
    """The exact integers of a statistic in one table. They all get the same noise.

    `read` gives `width` rows and a column for each group, as int64 within 2**62 or as Python
    integers. One unit moves them by at most `sensitivity`. They get `share` of the budget.

    A unit moves either the tail blocks of a statistic or its other blocks, never both. So each of
    the two sets may use the whole budget (parallel composition).
    """

    table: int
    aggregates: tuple[AggregateSpec[Any], ...]
    read: Callable[[ExactAggregates], NDArray[Any]]
    width: int
    sensitivity: Sensitivity
    share: Fraction = Fraction(1)
    in_tail: bool = False
    # Whether a group's cells depend on that group alone, so that groups can be noised in slices.
    separable: bool = False


class Statistic(ABC):
    """Exact integers with a known sensitivity. The curator accepts only this package's classes."""

    @abstractmethod
    def blocks(self, table: int, tables: Sequence[Groups], gaussian: bool) -> list[CellBlock]:
        """Return its cells in `tables[table]`. Refuse if it cannot bound what a unit adds."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """A statistic of one of the curator's tables, or of several starting there, and its price."""

    statistic: Statistic
    table: int
    spend: Spend

    def calibrated(self, tables: Sequence[Groups]) -> list[tuple[CellBlock, Noise]]:
        """Return each block with its noise. Together they cost at most `spend`."""
        require(_is_ours(self.statistic), "a statistic must be made of the core's own classes")
        require(0 <= self.table < len(tables), "there is no such table")
        blocks = self.statistic.blocks(self.table, tables, self.spend.gaussian)
        for in_tail in (False, True):
            shares = [block.share for block in blocks if block.in_tail == in_tail]
            fit = all(share > 0 for share in shares) and sum(shares) <= 1
            require(fit, "the shares of a budget must be positive and add up to at most 1")
        return [(block, self.spend.part(block.share).noise(block.sensitivity)) for block in blocks]


@dataclass(frozen=True)
class Noisy:
    """A block's integers with their noise: a row for each cell and a column for each group.

    With `has_remainder`, the last column is the remainder of the table.
    """

    cells: NDArray[np.float64]
    noise: Noise
    table: int
    has_remainder: bool = False

    @property
    def gaussian(self) -> bool:
        return isinstance(self.noise, GaussianNoise)

    @property
    def deviation(self) -> float:
        return math.sqrt(noise_shape.variance(self.noise))

    @property
    def continuous_deviation(self) -> float:
        """The sd of continuous noise of the same scale, which is never below `deviation`."""
        noise = self.noise
        if isinstance(noise, GaussianNoise):
            return float(noise.sigma)
        return math.sqrt(2) * noise.scale

    def margin(self, confidence: float) -> int:
        return noise_shape.margin(self.noise, confidence)


def cells_of(sums: Int128Array) -> NDArray[Any]:
    """Return int64 if all are within 2**62, which leaves room for noise. Else Python integers."""
    quick = sums.to_int64()
    if quick is not None and np.all((quick > -(2**62)) & (quick < 2**62)):
        return quick
    return sums.to_ints()


def _is_ours(value: object) -> bool:
    """A class from elsewhere could read exact values, or claim any sensitivity."""
    if isinstance(value, tuple):
        return all(_is_ours(each) for each in value if type(each) is not float)
    if value is None or isinstance(value, int | float | str | Fraction):
        return True
    if not type(value).__module__.startswith(("dpfast.core.", "dpfast.engine.")):
        return False
    return all(_is_ours(getattr(value, name)) for name in vars(type(value))["__dataclass_fields__"])
