"""What gets noise, and what is left of it afterwards."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dpfast.core.budget import NoiseBudget, Sensitivity
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.outputs import Int128Array
from dpfast.engine.spec import AggregateSpec, Grouping
from dpfast.estimators.estimate import Reals
from dpfast.mechanisms import noise_shape
from dpfast.sampling import Noise


class Statistic(ABC):
    """`width` exact integers for each group, made from the engine's aggregates."""

    # Whether each group's cells depend on that group alone, so that they can be noised in slices.
    separable: ClassVar[bool] = False

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def aggregates(self) -> tuple[AggregateSpec[Any], ...]: ...

    @abstractmethod
    def cells(self, exact: ExactAggregates) -> NDArray[Any]:
        """Return a row a cell and a column a group: int64 within 2**62, or Python integers."""

    def summary(self, cells: Reals, noise: Noise) -> Reals:
        """Shrink the noisy cells of some groups, so that those of all need not be held at once."""
        return cells


@dataclass(frozen=True, eq=False)
class Measurement:
    """A statistic on a grouping, with the noise that `budget` buys.

    `sensitivity` bounds how far one unit moves all its cells, over all groups.
    """

    statistic: Statistic
    grouping: Grouping
    sensitivity: Sensitivity
    gaussian: bool
    budget: NoiseBudget

    @cached_property
    def noise(self) -> Noise:
        return self.budget.noise(self.sensitivity, self.gaussian)


@dataclass(frozen=True)
class Noisy:
    """A measurement's integers with their noise: a row a cell and a column a group.

    `remainder` has the noisy cells of the grouping's remainder, before any summary.
    """

    cells: Reals
    noise: Noise
    remainder: Reals | None = None

    @property
    def deviation(self) -> float:
        return math.sqrt(noise_shape.variance(self.noise))


def cells_of(sums: Int128Array) -> NDArray[Any]:
    """Return int64 if all are within 2**62, which leaves room for noise. Else Python integers."""
    quick = sums.to_int64()
    if quick is not None and np.all((quick > -(2**62)) & (quick < 2**62)):
        return quick
    return sums.to_ints()
