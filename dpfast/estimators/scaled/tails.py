"""Find the last significant bin of a size histogram, and estimate the total beyond it.

The upper bins of a histogram of sizes hold few units and much of the total. Taken as they are,
their noise would swamp it, and left out they would make it too low.
"""

import math
from dataclasses import dataclass

import numpy as np

from dpfast.estimators.estimate import Reals
from dpfast.estimators.scaled import constants
from dpfast.estimators.scaled.histograms import NoisyHistogram

TAIL_BINS = 8
# The candidate tails: the first bin's units in sds of the noise, and the factor by which
# the units then fall from each bin to the next.
_FIRSTS = np.geomspace(0.01, 6, 28)[:, np.newaxis]
_FACTORS = np.geomspace(0.03, 0.9, 12)
_SHAPES = _FIRSTS[..., np.newaxis] * _FACTORS[:, np.newaxis] ** np.arange(TAIL_BINS)
_BENDS = np.arange(TAIL_BINS) * (np.arange(TAIL_BINS) - 1) / 2
# The limits on how fast the clear bins are taken to fall, from one to the next.
_STEEPEST, _FLATTEST = 0.05, 0.6
_SIZES = np.exp2(np.arange(1, TAIL_BINS + 1))


@dataclass(frozen=True)
class Tail:
    """The likely units in the bins after the last clear one.

    Their total may be so much `less` or `more`, in multiples of that bin's size.
    """

    units: Reals
    deviations: Reals
    less: float
    more: float


def last_clear(noisy: NoisyHistogram, known: int, gap: int = 0) -> int | None:
    """Return the last significant bin after `known`, or None.

    A bin needs more evidence the further it lies beyond the clear ones, since a false one there
    adds more error. The first is taken to lie `gap` bins further than it does.
    """
    evidence, last = _evidence_after(noisy, known), None
    while True:
        needed = constants.CLEAR + constants.CLEAR_GROWTH * np.log1p(np.arange(len(evidence)) + gap)
        clear = np.flatnonzero(evidence > needed)
        if not len(clear):
            return last
        known = last = known + 1 + int(clear[-1])
        evidence, gap = _evidence_after(noisy, known), 0


def last_with(noisy: NoisyHistogram, last: int, missing: float) -> int:
    """Look beyond the bin `last` for `missing` units that exist, and return the new last bin.

    They need little evidence, since they must be somewhere.
    """
    beyond = noisy.masses[last + 1 :][: 2 * TAIL_BINS]
    pairs = beyond[1:] + beyond[:-1]
    if not len(pairs):
        return last
    at = int((pairs - np.arange(len(pairs)) * noisy.deviation / 8).argmax())
    if pairs[at] < max(missing / 2, 3.5 * noisy.deviation):
        return last
    return last + 1 + at + int(beyond[at + 1] > noisy.deviation)


def suspected(noisy: NoisyHistogram, last: int) -> float:
    """Return an upper estimate of the total in bins that are suggestive but not significant.

    It is in multiples of the size of the bin `last`.
    """
    evidence = _evidence_after(noisy, last)[1:]
    distance = np.arange(len(evidence)) + 2
    at = distance[evidence > constants.SUSPECT + constants.SUSPECT_GROWTH * np.log(distance)]
    units = noisy.masses[last + at] + noisy.masses[last + at - 1].clip(0) / 2 + 2 * noisy.deviation
    return float(units @ np.exp2(np.minimum(at, 200)))


def tail_after(noisy: NoisyHistogram, last: int, units: Reals, bend: float) -> Tail:
    """Weigh each geometric tail by how well it continues the clear bins and fits the others.

    `units` are those in the bins up to `last`. With a `bend`, the tails steepen.
    """
    counts = _SHAPES * noisy.deviation * np.exp(-bend * _BENDS)
    seen = np.zeros(TAIL_BINS)
    seen[: len(noisy.masses) - last - 1] = noisy.masses[last + 1 : last + 1 + TAIL_BINS]
    scatter = np.sqrt(noisy.deviation**2 + np.minimum(counts, counts**2) / 2)
    z = np.abs(seen - counts) / scatter
    surprise = ((z * z / 2 if noisy.gaussian else math.sqrt(2) * z) + np.log(scatter)).sum(axis=2)

    before = units[-2] if len(units) > 1 else 0
    slope = math.log(min(max(units[-1] / max(before, 1e-300), _STEEPEST), _FLATTEST))
    first = np.log(counts[:, :1, 0] / max(units[-1], min(noisy.deviation, 1)))
    surprise += constants.TAIL_PULL * np.log1p(np.abs(first - slope))
    expected = math.log(constants.TAIL_FALL) + constants.TAIL_MEMORY * (
        (first + 2 * slope) / 3
    ).clip(max=0)
    surprise += ((np.log(_FACTORS) - expected) / constants.TAIL_SCATTER) ** 2 / 2
    weights = np.exp(surprise.min() - surprise).ravel()
    weights /= weights.sum()

    # Real tails are finite, so fade out bins that expect less than about one unit.
    counts = (counts * counts / (counts + constants.LAST_UNITS)).reshape(-1, TAIL_BINS)
    totals = counts @ _SIZES
    order = np.argsort(totals)
    low, high = totals[order[np.searchsorted(weights[order].cumsum(), [0.025, 0.975])]]
    total = float(units[::-1] @ 0.5 ** np.arange(len(units)))
    # Lower the estimate when uncertainty is high: that gives the least relative error.
    relative = (weights / (max(total, noisy.deviation) + totals) ** constants.LEAN)[order].cumsum()
    middle = max(totals[order[np.searchsorted(relative, relative[-1] / 2)]], low)
    shape = (weights / totals) @ counts
    deviations = np.sqrt(weights @ (counts - shape * middle) ** 2)
    return Tail(shape * middle, deviations, middle - low, high - middle)


def _evidence_after(noisy: NoisyHistogram, last: int) -> Reals:
    """Units of one size lie in two bins, so two likely bins in a row count together."""
    own = noisy[last + 1 :].evidence
    pairs = np.where(np.minimum(own[1:], own[:-1]) > 2, own[1:] + own[:-1] - 1.7, 0)
    own[1:] = np.maximum(own[1:], pairs)
    return own
