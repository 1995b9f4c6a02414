"""Real values that agree and are not negative, for tables that cross in any way."""

from collections.abc import Mapping

import numpy as np

from dpfast.estimators.reconciling import Reconciler
from dpfast.estimators.reconciling.listed import Floats

MAX_STEPS = 300
MAX_PULL_STEPS = 30
PULL_CELL_STEPS = 10**8
"""The limit on cells times steps that pull toward least squares. Such steps gain little."""


def nearest_non_negative(reconciler: Reconciler, agreed: Mapping[int, Floats]) -> dict[int, Floats]:
    """Alternate between agreeing and being non-negative, by Douglas-Rachford splitting.

    Cutting the many empty cells of a large table at 0 pulls its margins upward. So the totals stay
    as least squares gave them, and a table weighs as much as all those that add up to it, since
    each of them pulls on it.
    """
    refines, levels = reconciler.margins.refines, reconciler.levels
    weights = {i: sum(refines(levels[j], levels[i]) for j in agreed) for i in agreed}
    projection = reconciler.projection({i: 1 / weight for i, weight in weights.items()})
    first = next(iter(agreed))
    total = np.maximum(agreed[first].sum(axis=0), 0)
    # How the projection spreads a change of the total over the cells.
    response = projection.apply({i: np.full(len(v), float(i == first)) for i, v in agreed.items()})
    even = {i: np.multiply.outer(_even_shares(reconciler, i), total) for i in agreed}
    current = {i: cells * (total > 0) for i, cells in agreed.items()}
    # Stop when the final mixing step would move no cell by more than a small part of the noise.
    noise = max(-cells.min() for cells in current.values())
    enough = max(0.01 * noise / total.max(), 1e-10) if total.any() else 1.0
    pulled = min(MAX_PULL_STEPS, PULL_CELL_STEPS // sum(cells.size for cells in agreed.values()))
    # With a pull toward the least-squares answer, the steps approach the nearest tables that are
    # not negative. Without it, they soon arrive at some such tables close by.
    for pull, steps in ((0.3, pulled), (0.0, MAX_STEPS)):
        state = {i: cells.copy() for i, cells in current.items()}
        for step in range(steps):
            if not (pull and step) and _weight_to_lift(current, even) < enough:
                break
            for i, cells in current.items():
                target = (2 * cells - state[i] + pull * agreed[i]) / (1 + pull)
                state[i] += np.maximum(target, 0) - cells
            current = projection.apply(state)
            excess = current[first].sum(axis=0) - total
            for i, cells in current.items():
                cells -= np.multiply.outer(response[i] / response[first].sum(), excess)
    # Remove the remaining negatives by mixing in uniform tables, which also agree with each other.
    weight = _weight_to_lift(current, even)
    return {i: np.maximum((1 - weight) * current[i] + weight * even[i], 0) for i in current}


def _even_shares(reconciler: Reconciler, table: int) -> Floats:
    """Return each cell's share of a total that is spread evenly over the rows of every axis."""
    shares = np.ones(1)
    for axis, level in zip(reconciler.margins.axes, reconciler.levels[table], strict=True):
        labels = axis.labels[level]
        shares = np.outer(shares, np.bincount(labels) / len(labels)).ravel()
    return shares


def _weight_to_lift(values: Mapping[int, Floats], even: Mapping[int, Floats]) -> float:
    """Return the least weight of `even` in a mixture with no negative cell."""
    weight = 0.0
    for table, cells in values.items():
        low = (cells < 0) & (even[table] > 0)
        weight = (cells[low] / (cells[low] - even[table][low])).max(initial=weight)
    return weight
