"""Choose the bound on a unit's size that should give the least error. Only noisy sizes come in.

A low bound needs little noise, but after rescaling, large units count for too little and all the
others count for too much. That moves a table by chance, since each large unit sits in a few
groups, and systematically, since large units differ from small ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpfast.core.aggregates.scaled import NormBound
from dpfast.core.bounding.quantities import Quantity
from dpfast.estimators.estimate import Reals
from dpfast.estimators.scaled import constants
from dpfast.estimators.scaled.sizes import Sizes, power_of_two_above

# With less total noise than this, no unit is scaled.
NEGLIGIBLE = 0.05
_TINY = 2.0**-900


@dataclass(frozen=True)
class Choice:
    """An L1 bound, the size above which units go to the tail, and the expected squared error.

    `is_exact` says that no unit is scaled.
    """

    bound: float
    tail: float
    error: float = 0.0
    is_exact: bool = False

    @classmethod
    def exact(cls, bound: float) -> "Choice":
        """For units that cannot be above `bound`."""
        return cls(max(bound, _TINY), math.inf, is_exact=True)

    @classmethod
    def unscaled(cls, bound: float) -> "Choice":
        """Keep units whole up to `bound`, and send the others to the tail."""
        bound = power_of_two_above(bound) if bound else 0.0
        return cls(max(bound, _TINY), bound, is_exact=True)

    def norm_bound(
        self,
        quantity: Quantity,
        spreads: Sequence[float],
        l2: bool,
        follows: NormBound | None = None,
    ) -> NormBound:
        """Return the bound in the norm that is used. A spread is a large unit's L1 / L2."""
        if self.is_exact or not l2:
            spreads = [1] * len(spreads)
        norms = tuple(self.bound / spread for spread in spreads)
        return NormBound(quantity, norms, self.tail, follows)

    def with_tail(self) -> "Choice":
        """Add a tail to an exact bound, for units that another quantity sends to the tail."""
        # Sizes are rounded up a little, except those that are powers of two.
        size = self.bound if math.frexp(self.bound)[0] == 0.5 else self.bound * (1 + 1e-6)
        return (
            self if self.tail < math.inf else Choice(self.bound, power_of_two_above(size), 0, True)
        )


def best_bound(
    sizes: Sizes,
    groups: int,
    deviation: float,
    spread: float,
    tail_deviation: float,
    *,
    rescaled: bool = True,
    bias_weight: float = 1.0,
    leaving: float = 1.0,
) -> Choice:
    """`deviation` is the noise of a group for an L1 bound of 1, and `spread` is L1 / L2.

    What is lost is shared out like the table's values or, unless `rescaled`, by other weights.
    A unit in the tail counts as moving `leaving` times its size.
    """
    groups, scale = max(groups, 1), float(sizes.points[-1])
    largest = sizes.largest(0.1) or scale
    if deviation * math.sqrt(groups) < NEGLIGIBLE and sizes.noise < 0.2:
        return Choice.unscaled(2 * largest)
    knots, counts = sizes.points / scale, sizes.units.sum(axis=0)
    reached = max(sizes.largest(sizes.noise / 2), sizes.points[counts.argmax()])
    is_tail = (counts[::-1].cumsum()[::-1] - counts < counts.sum() / 2) & (
        sizes.points <= 2 * reached
    )
    is_tail[-1] |= not is_tail.any()
    # Only the probe measures units between the bound and the tail, so keep that gap short.
    gaps = np.exp2(np.arange(0, math.log2(constants.LONGEST_GAP) + 0.1, 0.25))
    tails = np.repeat(knots[is_tail][-8:], len(gaps))[:, np.newaxis]
    bounds = tails / np.resize(gaps, tails.shape)

    points, units = with_midpoints(knots, counts)
    kept = np.minimum(points, bounds) * (points <= tails)
    factors = (points @ units) / (kept @ units).clip(1e-30) if rescaled else np.ones(len(kept))
    shifts = np.where(points <= tails, points - factors[:, np.newaxis] * kept, leaving * points)
    chance, moved = reweighting(shifts, units, spread)
    uneven = groups**constants.UNEVEN
    # The variance of the lost total: from the probe, or for the tail from its own histogram.
    in_tail = np.minimum(counts, tail_deviation)
    variances = np.where(knots > tails, in_tail**2, (sizes.deviations**2).sum(axis=0))
    doubt = ((knots - np.minimum(knots, bounds) * (knots <= tails)) ** 2 * variances).sum(axis=1)
    doubt += (constants.EDGE_DOUBT * tails[:, 0] * tail_deviation) ** 2

    bias = chance + (constants.SYSTEMATIC * moved) ** 2 / uneven
    bias += constants.LOSS_DOUBT * doubt / uneven
    errors = (factors * deviation * bounds[:, 0]) ** 2 * groups + bias_weight * bias
    at = int(errors.argmin())
    return Choice(float(bounds[at, 0]) * scale, float(tails[at, 0]) * scale, float(errors[at]))


def with_midpoints(points: Reals, units: Reals) -> tuple[Reals, Reals]:
    """Add the sizes halfway between the powers of two, and move units there from both sides.

    Where two neighbours are both full, many of their units must lie between. The total is kept.
    """
    lower, upper = units[..., :-1], units[..., 1:]
    between = lower * upper / (lower + upper).clip(1e-30)
    left = units.copy()
    left[..., :-1] -= between / 2
    left[..., 1:] -= between / 2
    return np.append(points, 1.5 * points[:-1]), np.concatenate([left, between], axis=-1)


def reweighting(moved: Reals, units: Reals, spread: float) -> tuple[Reals, Reals]:
    """Return the random squared error, summed over groups, and the mass moved between units.

    `moved` is what a unit of each size loses, or gains if negative.
    """
    return (moved**2 * units).sum(axis=-1) / spread**2, (np.abs(moved) * units).sum(axis=-1) / 2
