"""Empirical Bayes for values that are at least 0, and not far above their noise."""

import numpy as np

from dpfast.estimators.estimate import Reals

# In standard deviations of the noise. A value below this range is taken to be truly negative.
_LOWEST, _HIGHEST = -6.0, 12.0
_FEWEST_VALUES = 30


def shrunk(values: Reals, deviation: float, gaussian: bool) -> Reals:
    """Replace each small value by its posterior mean, under a prior fitted to them all by EM."""
    if not deviation:
        return values.copy()
    small = (values > _LOWEST * deviation) & (values < _HIGHEST * deviation)
    if len(values) < _FEWEST_VALUES or not small.any():
        return np.where(small, values.clip(0), values)
    counts, edges = np.histogram(values[small] / deviation, 180, (_LOWEST, _HIGHEST))
    seen, truths = (edges[:-1] + edges[1:]) / 2, np.linspace(0, _HIGHEST + 3, 40)
    gaps = np.abs(seen[:, np.newaxis] - truths)
    likelihood = np.exp(-(gaps**2) / 2 if gaussian else -np.sqrt(2) * gaps)
    prior = np.full(len(truths), 1 / len(truths))
    # More values support a sharper prior, such as one with most of its weight at 0.
    for _ in range(int(min(25 + counts.sum() / 20, 500))):
        prior *= (counts / (likelihood @ prior)) @ likelihood / counts.sum()
        prior = prior.clip(1e-12)
    means = likelihood @ (prior * truths) / (likelihood @ prior)
    result = values.copy()
    result[small] = np.interp(values[small] / deviation, seen, means) * deviation
    return result


def shrunk_toward(values: Reals, deviation: float, other: Reals, other_deviation: float) -> Reals:
    """Shrink values toward a multiple of `other` noisy ones, as far as the two seem to agree.

    This is the estimator of James and Stein, but no value moves by more than its noise might.
    """
    if len(values) < 4 or not deviation:
        return values
    slope = max(float(values.sum() / other.sum()), 0) / deviation
    expected = slope * other
    gaps, known = values / deviation - expected, (slope * other_deviation) ** 2
    # Choose the relative scatter of the true values about that line by maximum likelihood.
    variances = known + np.outer(np.geomspace(1e-3, 3, 24), expected) ** 2
    surprise = (gaps**2 / (1 + variances) + np.log1p(variances)).sum(axis=1)
    moves = gaps / (1 + variances[surprise.argmin()]) * (1 - 3 / len(values))
    return np.asarray(values - moves.clip(-1.5, 1.5) * deviation)
