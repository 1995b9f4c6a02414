"""The ratio of two noisy sums."""

import numpy as np

from dpfast.estimators.estimate import Estimate


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """Return top / bottom with Fieller's interval. The two noises must be independent.

    At the true ratio r, top - r * bottom is pure noise, and the interval holds each r for which it
    is within its margin. Where the denominator may well be 0, the ratio is null and unbounded.
    """
    assert top.margin is not None
    assert bottom.margin is not None
    is_clear = np.abs(bottom.values) > 1.5 * bottom.margin
    divisor = np.where(is_clear, bottom.values, 1 + 2 * bottom.margin)
    value, top_error, bottom_error = (x / divisor for x in (top.values, top.margin, bottom.margin))
    leading = 1 - bottom_error**2
    half = np.hypot(value * bottom_error, top_error * np.sqrt(leading))
    return Estimate(
        np.where(is_clear, value, np.nan),
        np.where(is_clear, (value - half) / leading, -np.inf),
        np.where(is_clear, (value + half) / leading, np.inf),
    )
