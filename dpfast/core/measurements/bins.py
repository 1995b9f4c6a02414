"""Counts of a column's values by bin."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dpfast.core.aggregates.bins import Bins
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.engine.exact import ExactAggregates


@dataclass(frozen=True)
class BinCounts(BoundedStatistic):
    column: str
    edges: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.edges) + 1

    @property
    def aggregates(self) -> tuple[Bins]:
        return (Bins(self.column, self.edges, limits=self.limits),)

    def cells(self, exact: ExactAggregates) -> NDArray[Any]:
        return exact[self.aggregates[0]].dense().T * self.steps


@dataclass(frozen=True)
class BinTree(BoundedStatistic):
    """The counts in `branches` even parts of a range, then in as many parts of each part."""

    column: str
    low: float
    high: float
    branches: int = 32

    @property
    def layers(self) -> int:
        return 2

    @property
    def width(self) -> int:
        return self.branches + self.branches**2

    @cached_property
    def _bins(self) -> Bins:
        edges = np.linspace(self.low, self.high, self.branches**2 + 1)
        return Bins(self.column, tuple(edges[1:-1].tolist()), limits=self.limits)

    @property
    def aggregates(self) -> tuple[Bins]:
        return (self._bins,)

    def cells(self, exact: ExactAggregates) -> NDArray[Any]:
        leaves = exact[self._bins].dense().T
        parts = leaves.reshape(self.branches, self.branches, exact.size).sum(axis=1)
        return np.concatenate([parts, leaves]) * self.steps

    def refined(self, deviation: float, gaussian: bool) -> Self:
        """Use more bins when the noise is so small that bin width would dominate the error."""
        fine = super().refined(deviation, gaussian)
        return replace(fine, branches=128) if deviation < 0.25 else fine
