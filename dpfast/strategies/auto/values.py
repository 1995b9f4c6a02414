"""Where a column's values lie, from noisy histograms in which each unit weighs 1."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from dpfast.core.aggregates.profiles import ValueProfile
from dpfast.estimators.estimate import Reals
from dpfast.estimators.scaled import constants
from dpfast.estimators.scaled.histograms import NoisyHistogram, thresholds_by_magnitude
from dpfast.estimators.scaled.scope import Scope
from dpfast.strategies.auto.probes import SEES_ONE_UNIT
from dpfast.strategies.auto.rounds import RemainingBudget, Rounds
from dpfast.strategies.auto.statistics import measure_histogram

_POWERS = np.exp2(np.arange(-340, 334))
_ZOOM_BINS = 32
_MOST_ZOOMS = 8
_COMMON = 0.85


@dataclass(frozen=True)
class Distribution:
    """`masses[i]` units have values from `starts[i]` to `ends[i]`."""

    starts: Reals
    ends: Reals
    masses: Reals

    def quantiles(self, levels: ArrayLike) -> Reals:
        upper = self.masses.cumsum()
        ranks = np.asarray(levels) * upper[-1]
        at = np.searchsorted(upper, ranks).clip(max=len(upper) - 1)
        within = 1 - (upper[at] - ranks) / self.masses[at]
        return np.asarray(self.starts[at] + within * (self.ends[at] - self.starts[at]))

    @property
    def centre(self) -> float:
        """The common value if there is one, or a trimmed mean, which a stray bin cannot move."""
        if self.common is not None:
            return self.common
        values = self.quantiles(np.linspace(0.03, 0.97, 48))
        return float(values[24] + (values - values[24]).mean())

    @property
    def common(self) -> float | None:
        """The value of nearly all units, if any. Centring on it exposes the few that differ."""
        at = self.masses.argmax()
        is_single = self.ends[at] <= np.nextafter(self.starts[at], np.inf)
        is_common = is_single and self.masses[at] > _COMMON * self.masses.sum()
        return float(self.starts[at]) if is_common else None


def bin_ends(edges: Reals, low: float, high: float) -> Reals:
    """Return `low`, the distinct edges above it, and `high`. Bin i lies from end i to end i + 1.

    Zero and the bounds are common values, so each has a bin to itself.
    """
    every = np.unique([*edges, 0, np.nextafter(0, 1), np.nextafter(low, np.inf), high])
    return np.concatenate([[low], every[(every > low) & (every <= high)], [high]])


def locate_values(
    scope: Scope, column: str, low: float, high: float, budget: RemainingBudget, share: Fraction
) -> Rounds[Distribution | None]:
    """Search the powers of two, then look closer while most values lie in one or two bins."""

    def look(ends: Reals, cost: float | Fraction) -> Rounds[NoisyHistogram]:
        profile = ValueProfile(column, tuple(ends[1:-1].tolist()), limits=scope.limits)
        return measure_histogram(profile, scope.tables[0], budget.take(cost))

    ends = bin_ends(np.concatenate([-_POWERS, _POWERS]), low, high)
    exponents = np.frexp(np.maximum(np.abs(ends[:-1]), np.abs(ends[1:])))[1].astype(np.int64)
    is_single = ends[1:] <= np.nextafter(ends[:-1], np.inf)
    is_usual = is_single & (np.abs(ends[1:]) < 1e99) | (len(ends) < 40)
    thresholds = np.where(is_usual, constants.USUAL_SIZE, thresholds_by_magnitude(exponents))
    noisy = None
    for cost in constants.VALUE_LOOKS:
        new = yield from look(ends, cost * share)
        noisy = new if noisy is None else noisy.merged(new)
        found = _denoised(noisy, ends, thresholds)
        is_clear = found and found.masses.sum() > 15 * noisy.deviation
        if is_clear or noisy.deviation < SEES_ONE_UNIT:
            break

    for zoom in range(_MOST_ZOOMS):
        if found is None:
            break
        # Find the bins by rank, since a value in the zero bin could round into the next bin.
        units = found.masses.sum()
        first, last = np.searchsorted(found.masses.cumsum(), [0.1 * units, 0.9 * units])
        start, end = found.starts[first], found.ends[last]
        cost = budget.share_for(units / 100)
        is_narrow = last - first < 2 and end - start > _ZOOM_BINS * np.spacing(
            abs(start) + abs(end)
        )
        if not is_narrow or cost > (share / 10 if zoom else 2 * share):
            break
        ends = np.concatenate([[low], np.linspace(start, end, _ZOOM_BINS + 1), [high]])
        noisy = yield from look(ends, max(cost, float(share) / 20))
        closer = _denoised(noisy[1:-1], ends[1:-1], np.full(_ZOOM_BINS, constants.USUAL_SIZE / 2))
        if closer is None:
            break
        parts = zip(vars(found).values(), vars(closer).values(), strict=True)
        found = Distribution(
            *(np.concatenate([old[:first], new, old[last + 1 :]]) for old, new in parts)
        )
    return found


def _denoised(noisy: NoisyHistogram, ends: Reals, thresholds: Reals) -> Distribution | None:
    """Keep each run of bins above one sd of noise that includes a significant bin."""
    likely = noisy.masses > noisy.deviation
    runs = np.cumsum(~likely)
    kept = likely & np.isin(runs, runs[likely & noisy.clear(thresholds)])
    return Distribution(ends[:-1][kept], ends[1:][kept], noisy.masses[kept]) if kept.any() else None
