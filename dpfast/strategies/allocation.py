"""How to divide a budget among tables, for the least squared error after reconciling.

Only the query and the public keys are read, so the division costs no privacy.

A table's noise splits into uncorrelated effects: the total, each key's main effect and each
interaction. Reconciling averages the copies of an effect, weighted by their precision. So the
squared error of table t, added over its cells, is

    sum over its effects e of dimension(e) / (cells(t) * precision(e)), where
    precision(e) = sum over the tables u that have e of 1 / (cells(u) * variance(u)).

This is exact for products of keys (Xiao et al. 2023) and for evenly nested ones, and an
approximation for other key tables. The released intervals do not depend on it.
"""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dpfast.estimators.reconciling.listed import Floats
from dpfast.estimators.reconciling.margins import Axis, group_labels

ASSUMED_GROUPS = 20
"""For each column of privately selected groups, whose number is not known before reading."""

SMALLEST_SHARE = 0.01
"""As a fraction of an equal share. A table that others determine is still measured."""

MOST_LISTED_NOISE = 5
"""The most noise for a table with public keys, as a multiple of its noise at an equal share.
It cannot rely on a finer table, whose keys may miss some rows."""


@dataclass(frozen=True)
class Demand:
    """One measurement of one table."""

    by: tuple[str, ...]
    weight: float = 1.0
    """Multiplies the squared error of each cell."""
    sensitivity: float = 1.0
    quantity: Hashable | None = None
    """Measurements of equal quantities are reconciled together. None stands alone."""
    selected: bool = False
    bins: int = 1


def allocate(
    demands: Sequence[Demand], key_tables: Sequence[pa.Table], gaussian: bool
) -> list[float]:
    """Return positive shares of rho, or of epsilon for Laplace noise, that add up to about 1.

    Each step moves the budget toward the measurements where more of it helps most. For rho the
    problem is convex and this reaches its optimum; for epsilon the optimum may be a local one.
    """
    effects = _Effects(demands, key_tables)
    power = 1 if gaussian else 2  # A measurement's precision grows as its share to this power.
    costs = effects.by_effect(np.array([d.weight * d.bins for d in demands], float))
    efficiency = np.array([d.sensitivity for d in demands], float) ** -2
    shares = np.full(len(demands), 1 / len(demands))
    listed = MOST_LISTED_NOISE ** (-2 / power)
    least = np.array([listed if d.by and not d.selected else SMALLEST_SHARE for d in demands])
    for _ in range(1000):
        precisions = effects.by_effect(efficiency * shares**power)
        gains = effects.by_demand(costs / precisions**2) * efficiency * shares ** (power - 1)
        wanted = shares * gains ** (1 / (power + 1))
        wanted = np.maximum(wanted / wanted.sum(), least / len(demands))
        shares, previous = wanted / wanted.sum(), shares
        if np.abs(shares / previous - 1).max() < 1e-6:
            break
    return [float(share) for share in shares]


def reconciled_deviations(
    demands: Sequence[Demand], key_tables: Sequence[pa.Table], variances: Sequence[float]
) -> list[float]:
    """Return the root mean squared noise of a cell after reconciling, for each measurement."""
    effects = _Effects(demands, key_tables)
    precisions = effects.by_effect(1 / np.maximum(variances, 1e-200))
    return [float(d) for d in np.sqrt(effects.by_demand(1 / precisions) / effects.cells)]


class _Effects:
    """Which measurements hold a copy of which effects."""

    def __init__(self, demands: Sequence[Demand], key_tables: Sequence[pa.Table]) -> None:
        public = {demand.by for demand in demands if not demand.selected}
        axes = [_dimensions(keys, public) for keys in key_tables]
        numbers: dict[Hashable, int] = {}
        entries, cells = [], []
        for index, demand in enumerate(demands):
            group = (demand.quantity, index if demand.quantity is None else None)
            cells.append(0)
            for effect, dimension in _effects_of(demand, axes):
                entries.append(
                    (index, numbers.setdefault((group, effect), len(numbers)), dimension)
                )
                cells[-1] += dimension
        self._demand, self._effect, dimensions = map(np.array, zip(*entries, strict=True))
        self._dimension = dimensions.astype(float)
        self.cells = np.array(cells, float)

    def by_effect(self, values: Floats) -> Floats:
        """For each effect, add up value / cells over the measurements that hold it."""
        return np.asarray(np.bincount(self._effect, (values / self.cells)[self._demand]), float)

    def by_demand(self, values: Floats) -> Floats:
        """For each measurement, add up value * dimension / cells over its effects."""
        sums = np.bincount(self._demand, values[self._effect] * self._dimension)
        return np.asarray(sums / self.cells, float)


_Dimensions = dict[tuple[str, ...], dict[int, int]]


def _effects_of(demand: Demand, axes: Sequence[_Dimensions]) -> Iterator[tuple[Hashable, int]]:
    if demand.selected:
        yield (0,) * len(axes), 1
        yield frozenset(demand.by), ASSUMED_GROUPS ** len(demand.by)
        return
    choices = [axis[demand.by] for axis in axes]
    for levels in itertools.product(*choices):
        yield levels, math.prod(c[level] for c, level in zip(choices, levels, strict=True))


def _dimensions(keys: pa.Table, bys: set[tuple[str, ...]]) -> _Dimensions:
    """For each `by`, return the levels of this axis that it determines.

    With each comes its dimension: its groups, less those that coarser levels account for.
    """
    axis = Axis(keys.num_rows)
    columns = {by: tuple(name for name in keys.column_names if name in by) for by in sorted(bys)}
    levels = {c: axis.level(group_labels(keys, c)) for c in dict.fromkeys(columns.values())}
    below: dict[int, dict[int, int]] = {}
    for level in sorted({0, *levels.values()}, key=axis.sizes.__getitem__):
        coarser = {c: below[c][c] for c in below if axis.shared(level, c) == c}
        below[level] = coarser | {level: max(axis.sizes[level] - sum(coarser.values()), 1)}
    return {by: below[levels[names]] for by, names in columns.items()}
