"""Quantiles from noisy counts in even bins, at two levels of detail."""

import math

import numpy as np

from dpfast.estimators.estimate import Estimate, Reals, unless_swamped


def counts_below(cells: Reals, branches: int) -> Reals:
    """Return the count below each edge, with the two levels made to agree by least squares."""
    groups = cells.shape[1]
    parts, leaves = cells[:branches], cells[branches:].reshape(branches, branches, groups)
    gap = (parts - leaves.sum(axis=1)) / (branches + 1)
    agreed = (leaves + gap[:, np.newaxis]).reshape(branches**2, groups)
    return np.concatenate([np.zeros((1, groups)), agreed.cumsum(axis=0)])


def quantile(below: Reals, share: float, margin: float, bounds: tuple[float, float]) -> Reals:
    """Return the quantile and its interval's ends, as three rows. `margin` is that of one cell."""
    bins = len(below) - 1
    branches = math.isqrt(bins)
    # Half a row from either end keeps q = 0 and q = 1 out of the empty bins.
    rank = np.maximum(np.minimum(share * below[-1], below[-1] - 0.5), 0.5)
    excess = below - rank

    # The count below an edge covers `whole` coarse bins and the fraction `begun` of the next.
    whole, begun = np.divmod(np.arange(len(below)) / branches, 1)
    variance = whole * (1 - share) ** 2 + (begun - share) ** 2
    variance += (branches - 1 - whole) * share**2 + branches * begun * (1 - begun)
    slack = margin * np.sqrt(variance.clip(0))[:, np.newaxis] + 1e-3

    # Noisy cumulative counts may cross the rank many times, so treat them as sorted.
    edge = (excess < 0).sum(axis=0)
    under = np.where(excess < 0, excess, -np.inf).max(axis=0)
    over = np.where(excess < 0, -under + np.abs(excess).max(axis=0), excess).min(axis=0)
    value = edge - over / (over - under)
    low = np.minimum((excess < -slack).sum(axis=0) - 1, value)
    high = np.maximum((excess <= slack).sum(axis=0), value)
    empty = below[-1] < 0.5
    value[empty], low[empty], high[empty] = share * bins, 0, bins
    step = (bounds[1] - bounds[0]) / bins
    value, low, high = ((bounds[0] + step * at).clip(*bounds) for at in (value, low, high))
    count = Estimate.around(below[-1], 0, margin * math.sqrt(branches))
    return np.stack([unless_swamped(value, low, high, count, bounds), low, high])
