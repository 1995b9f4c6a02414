"""Estimate how much scaling removed from the units in the table, and the total in the tail."""

import math
from dataclasses import dataclass

import numpy as np

from dpfast.estimators.estimate import Reals
from dpfast.estimators.scaled import constants
from dpfast.estimators.scaled.bounds import Choice, reweighting, with_midpoints
from dpfast.estimators.scaled.shapes import NoisyShape
from dpfast.estimators.scaled.sizes import Sizes, Summand, bin_of, read_sizes


@dataclass(frozen=True)
class Clipping:
    """The totals that were kept and lost, and the sd of the latter. Each has an entry for a sign.

    `chance` is the root of the squared error that single units add to all groups, and `moved` is
    the mass that reweighting moves between units.
    """

    kept: Reals
    lost: Reals
    deviation: Reals
    chance: Reals
    moved: Reals

    def deviations(self, sign: int, shares: Reals) -> Reals:
        """Return the sd of the error in what groups with these shares get back."""
        systematic = constants.SYSTEMATIC * self.moved[sign] * shares
        apart = np.hypot(self.chance[sign] * np.sqrt(shares), systematic)
        return np.asarray(
            np.hypot(apart * np.sqrt((1 - shares).clip(0)), self.deviation[sign] * shares)
        )


def tail_sizes(
    summand: Summand,
    probed: Sizes | None,
    choice: Choice,
    shape: NoisyShape,
    others: Sizes | None = None,
) -> Sizes | None:
    """Return the sizes of the units in the tail, or None if no unit at all is detected."""
    if shape.tail is None:
        return None
    edge = bin_of(choice.tail)
    inside = probed.units_in_all_bins() if probed else np.zeros(shape.tail.masses.shape)
    inside[:, edge + 1 :] = 0
    if probed is None and choice.tail:
        # With no probe to go by, the table itself may show that there are units.
        cells, deviation = shape.tables[0].cells, shape.tables[0].deviation
        if cells.sum() > constants.LEAST_WEIGHT * deviation * math.sqrt(cells.size):
            inside[0, edge] = cells.sum() / choice.tail
    reaching = inside[:, max(edge - 1, 0) :].sum(axis=1)
    known = [edge if 0 < units > reaching.max() / 20 else None for units in reaching]
    return read_sizes(shape.tail, summand, known, inside, others=others)


def clipping(
    probed: Sizes | None,
    tail: Sizes | None,
    choice: Choice,
    spread: float,
    l2: bool,
    observed: tuple[Reals, Reals, float] | None = None,
    *,
    rescaled: bool = True,
) -> Clipping:
    """`observed` has second measurements of the kept totals: a row of weights on the two signs for
    each, their values, and their sd.
    """
    if probed is None or choice.is_exact:
        kept = probed.totals if probed else np.zeros(2)
        return Clipping(kept, *np.zeros((4, 2)))
    inside = probed.points <= choice.tail
    points, units = probed.points[inside] / choice.bound, probed.units[:, inside]
    if tail:
        units = (units - tail.units_in_all_bins()[:, probed.first :][:, : len(points)]).clip(0)
    knots, variances = points, probed.deviations[:, inside] ** 2
    coarse = units @ np.minimum(knots, 1)
    points, units = with_midpoints(knots, units)
    kept = units @ np.minimum(points, 1)
    lost = units @ points - kept
    # The histogram does not tell just where the units near the bound lie. And an L2 bound begins
    # to scale a unit at a size that depends on how widely that unit spreads.
    near = constants.L2_DOUBT * (l2 and spread > 1) * (units @ np.minimum(points, 1) ** 4)
    doubt, held = np.hypot(kept - coarse, near), np.minimum(knots, 1)
    of_kept, of_lost = variances @ held**2 + doubt**2, variances @ (knots - held) ** 2 + doubt**2
    both = variances @ (held * (knots - held)) - doubt**2
    if observed:
        # Kalman update: the gap between the table and the probe's prediction also refines `lost`.
        for signs, value in zip(*observed[:2], strict=True):
            variance = signs**2 @ of_kept + (observed[2] / choice.bound) ** 2 + 1e-30
            surprise = (value / choice.bound - signs @ kept) / variance
            lost, kept = lost + signs * both * surprise, kept + signs * of_kept * surprise
            of_lost = of_lost - (signs * both) ** 2 / variance
    # No unit loses more than the gap between the bound and the tail allows.
    kept = kept.clip(0)
    lost = lost.clip(0, kept * (choice.tail / choice.bound * spread - 1))
    factors = 1 + rescaled * lost / kept.clip(1e-30)
    chance, moved = np.transpose(
        [
            reweighting(points - factor * np.minimum(points, 1), own, spread)
            for factor, own in zip(factors, units, strict=True)
        ]
    )
    parts = kept, lost, np.sqrt(of_lost.clip(0)), np.sqrt(chance), moved
    return Clipping(*(part * choice.bound for part in parts))
