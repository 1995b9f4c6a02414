"""Least squares over tables that cross, by main effects and interactions.

A plain axis is one that tables either group by in one way or leave out. A table splits into an
effect for each subset of its plain axes: its margin on them, centred along each. With equal noise
in every cell the effects are uncorrelated, so each is estimated apart, from the tables that hold
it (Xiao et al. 2023). The other axes stay inside each effect, and `listed.py` solves for them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from dpfast.estimators.reconciling.listed import Floats, solver
from dpfast.estimators.reconciling.margins import Levels, Margins

SMALLEST_VARIANCE = 1e-9
"""As a fraction of the largest. It keeps a table with no noise from dividing by zero."""


@dataclass(frozen=True)
class Shape:
    """A table as an array: its cells on the listed axes, each of its plain axes, then its bins."""

    listed: Levels
    plain: Mapping[int, int]
    """The size of each plain axis that the table has."""


class Projection:
    """The linear map from noisy tables to reconciled ones, for one set of variances."""

    def __init__(
        self, listed: Margins, shapes: Mapping[int, Shape], variances: Mapping[int, float]
    ) -> None:
        self._listed, self._shapes = listed, shapes
        self._scale = max(variances.values())
        self._relative = {
            table: max(variance / self._scale, SMALLEST_VARIANCE) if self._scale else 1.0
            for table, variance in variances.items()
        }
        self._effects = [
            _Effect(listed, axes, holders, self._relative)
            for axes, holders in _shared_effects((), shapes)
        ]

    def apply(self, values: Mapping[int, Floats]) -> dict[int, Floats]:
        """Reconcile arrays of cells, or of cells by bins, that are in the axes' order."""
        noisy = {
            table: values[table].reshape(self._listed.size(s.listed), *s.plain.values(), -1)
            for table, s in self._shapes.items()
        }
        result = {table: cells.copy() for table, cells in noisy.items()}
        for effect in self._effects:
            for table, correction in effect.corrections(noisy):
                result[table] += correction
        return {table: cells.reshape(values[table].shape) for table, cells in result.items()}

    def variances(self) -> dict[int, Floats]:
        """Return the variance of each reconciled cell."""
        result = {
            table: np.full(self._listed.size(shape.listed), self._relative[table])
            for table, shape in self._shapes.items()
        }
        for effect in self._effects:
            for table, gain in effect.gains():
                result[table] -= gain
        return {
            table: np.repeat(
                np.maximum(result[table], 0) * self._scale, math.prod(shape.plain.values())
            )
            for table, shape in self._shapes.items()
        }


def _shared_effects(
    axes: tuple[int, ...], holders: Mapping[int, Shape]
) -> Iterator[tuple[tuple[int, ...], Mapping[int, Shape]]]:
    """Yield `axes` and the sets that extend it, where at least two tables have them."""
    if len(holders) < 2:
        return
    yield axes, holders
    for axis in sorted({axis for shape in holders.values() for axis in shape.plain}):
        if not axes or axis > axes[-1]:
            remaining = {table: shape for table, shape in holders.items() if axis in shape.plain}
            yield from _shared_effects((*axes, axis), remaining)


class _Effect:
    """One main effect or interaction, and the tables that each hold a noisy copy of it."""

    def __init__(
        self,
        listed: Margins,
        axes: tuple[int, ...],
        holders: Mapping[int, Shape],
        variances: Mapping[int, float],
    ) -> None:
        self._axes, self._holders = axes, holders
        self._nodes = sorted({shape.listed for shape in holders.values()}, key=listed.size)
        self._node = {table: self._nodes.index(shape.listed) for table, shape in holders.items()}
        self._merged = {
            table: math.prod(size for axis, size in shape.plain.items() if axis not in axes)
            for table, shape in holders.items()
        }
        self._variances = {table: variances[table] * self._merged[table] for table in holders}
        self._precisions = [0.0] * len(self._nodes)
        for table, variance in self._variances.items():
            self._precisions[self._node[table]] += 1 / variance
        self._solver = solver(listed, self._nodes, [1 / p for p in self._precisions])

    def corrections(self, noisy: Mapping[int, Floats]) -> Iterator[tuple[int, Floats]]:
        """Yield what to add to each table to replace its copy with the best estimate."""
        margins: dict[int, Floats] = {}
        means: dict[int, Floats] = {}
        for table, shape in self._holders.items():
            others = tuple(1 + i for i, axis in enumerate(shape.plain) if axis not in self._axes)
            margin = margins[table] = noisy[table].sum(axis=others, keepdims=True)
            node = self._node[table]
            weighted = margin.reshape(len(margin), -1) / (
                self._variances[table] * self._precisions[node]
            )
            means[node] = means[node] + weighted if node in means else weighted
        best = self._solver.apply([means[node] for node in range(len(self._nodes))])
        for table, shape in self._holders.items():
            change = best[self._node[table]].reshape(margins[table].shape) - margins[table]
            for i, axis in enumerate(shape.plain):
                if axis in self._axes:
                    change -= change.mean(axis=1 + i, keepdims=True)
            yield table, change / self._merged[table]

    def gains(self) -> Iterator[tuple[int, Floats]]:
        """Yield how much `corrections` takes off the variance of each table's cells."""
        best = self._solver.variances()
        for table, shape in self._holders.items():
            centring = math.prod(1 - 1 / shape.plain[axis] for axis in self._axes)
            gain = self._variances[table] - best[self._node[table]]
            yield table, gain * centring / self._merged[table] ** 2
