"""Quantiles, from each group's noisy counts in bins that follow the data."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dpfast.core.bounding.quantities import LARGEST_VALUE, RowCount
from dpfast.core.budget import Spend
from dpfast.estimators.estimands import QuantileOf, Values
from dpfast.estimators.estimate import Estimate, Reals
from dpfast.estimators.scaled.scope import Scope
from dpfast.estimators.scaled.sizes import Summand
from dpfast.estimators.scaled.weights import MeasuredWeights, Weights
from dpfast.strategies.auto.estimator import Estimator, open_range, value_range
from dpfast.strategies.auto.probes import probe_weights
from dpfast.strategies.auto.rounds import RemainingBudget, Rounds, together
from dpfast.strategies.auto.statistics import measure_shapes
from dpfast.strategies.auto.values import Distribution, bin_ends, locate_values
from dpfast.strategies.workload import Need

_MOST_BINS, _MOST_CELLS, _MOST_ROUNDS = 1024, 2**20, 7


@dataclass(frozen=True)
class _Rank:
    """One rank's value in each group, and the first and last bin that it may be in."""

    values: Reals
    first: np.ndarray
    last: np.ndarray


class QuantileEstimator(Estimator):
    """All quantiles of one column and range in one table. They share their counts."""

    def __init__(
        self, scope: Scope, budget: RemainingBudget, values: Values, shares: Iterable[float]
    ) -> None:
        super().__init__(scope, budget)
        self._column, self._range = values.column, value_range(values)
        self._levels = sorted(set(shares))
        self._values: Distribution | None = None
        self._weights: Weights | None = None
        self._found: dict[float, Estimate] = {}

    def probe(self, may_use_l2: bool) -> Rounds[None]:
        def locate() -> Rounds[None]:
            self._values = yield from locate_values(
                self.scope, self._column, *self._range, self.budget, self.scope.auto_share
            )

        def weigh() -> Rounds[None]:
            rows = Summand(RowCount(self._column), largest=1 if self.scope.each_row else math.inf)
            self._weights = yield from probe_weights(self.scope, rows, self.budget, may_use_l2)

        yield from together([locate(), weigh()])

    @property
    def is_measurable(self) -> bool:
        return bool(self._values and self._weights and self._weights.choice.tail)

    def error(self, spend: Spend) -> float:
        spread = self._weights.spread if self._weights and spend.gaussian else 1
        return (spend.deviation / spread) ** 2

    def measure(self, spend: Spend) -> Rounds[None]:
        values, weights, groups = self._values, self._weights, self.scope.groups[0]
        assert values
        assert weights
        # With little noise the width of a bin is the larger error, so look again near the answers.
        signal = max(values.masses.sum() / groups / math.sqrt(self.error(spend)) / 2, 1)
        rounds = min(max(int(math.log10(signal) / 1.17) - 1, 1), _MOST_ROUNDS)
        bins = max(int(min(2 * math.sqrt(signal / rounds), _MOST_BINS, _MOST_CELLS / groups)), 6)
        ends = bin_ends(values.quantiles(_spaced_around(self._levels, bins)), *self._range)
        for _ in range(rounds):
            (shape,) = yield from measure_shapes(
                self.scope,
                [weights.bound(spend.gaussian)],
                spend.part(Fraction(1, rounds)),
                bins=(self._column, tuple(ends[1:-1].tolist())),
            )
            measured = weights.measured(shape)
            ranks = self._read(ends, measured, snap=rounds > 2)
            ends = bin_ends(_finer(ends, ranks, bins), *self._range)
        self.chosen, self.lost = {"weight": weights.choice.bound}, measured.lost

    def estimates(self, table: int, metric: Need) -> list[Estimate]:
        wanted = metric.estimand
        assert isinstance(wanted, QuantileOf)
        return [self._found.get(wanted.share) or self.unknown(0, *open_range(*self._range))]

    def _read(self, ends: Reals, weights: MeasuredWeights, snap: bool) -> list[_Rank]:
        """Interpolate between the two nearest rows, as SQL's PERCENTILE_CONT and NumPy do."""
        noisy, misplaced = weights.corrected()
        below = np.concatenate([np.zeros((1, noisy.cells.shape[1])), noisy.cells.cumsum(axis=0)])
        total, bins = below[-1], len(noisy.cells)
        known = total > max(4 * math.sqrt(bins) * noisy.deviation, 1e-6)
        row = float(weights.is_exact)
        rows = np.rint(total) if row and math.sqrt(bins) * noisy.deviation < 0.2 else total
        lowest, highest = open_range(*self._range)
        reach = np.concatenate([[lowest], ends[1:-1], [highest]])
        passed, ranks = np.arange(bins + 1)[:, np.newaxis], []
        for level in self._levels:
            noise = noisy.deviation * np.sqrt(
                passed * (1 - level) ** 2 + (bins - passed) * level**2
            )
            drift = total * weights.drift(total) * math.sqrt(level * (1 - level))
            slack = np.hypot(2 * np.hypot(noise, drift), misplaced * max(level, 1 - level))
            before, beyond = np.divmod(level * (rows - row), 1) if row else (level * rows, 0)
            inset = max(row / 2, 1e-6)
            one, other = (
                _find_rank(
                    below,
                    np.minimum(np.maximum(rank + row / 2, inset), rows - inset),
                    slack,
                    ends,
                    snap,
                )
                for rank in (before, before + row * (beyond > 0))
            )
            values = one.values + beyond * (other.values - one.values)
            self._found[level] = Estimate(
                np.where(known, values, np.nan),
                np.where(known, reach[one.first], lowest),
                np.where(known, reach[other.last + 1], highest),
            )
            ranks += [_Rank(r.values[known], r.first[known], r.last[known]) for r in (one, other)]
        return ranks


def _find_rank(below: Reals, rank: Reals, slack: Reals, ends: Reals, snap: bool) -> _Rank:
    """Locate a rank. Noisy cumulative counts may cross it often, so treat them as sorted."""
    excess, last_bin = below - rank, len(ends) - 2
    at = ((excess < 0).sum(axis=0) - 1).clip(0, last_bin)
    under = np.where(excess < 0, excess, -np.inf).max(axis=0).clip(-1e300)
    over = np.where(excess < 0, np.inf, excess).min(axis=0).clip(max=1e300)
    start, end = ends[at], ends[at + 1]
    values = start + (end - start) * (under / (under - over))
    if snap:
        values = _roundest(start, end, values)
    # A bin of one value gives that value, and a bin with no outer end its inner end.
    values = np.where((end <= np.nextafter(start, np.inf)) | (end >= LARGEST_VALUE), start, values)
    values = np.where(start <= -LARGEST_VALUE, end, values)
    first = np.minimum((excess < -slack).sum(axis=0) - 1, at).clip(0)
    return _Rank(
        values, first, np.maximum((excess <= slack).sum(axis=0) - 1, at).clip(max=last_bin)
    )


def _roundest(start: Reals, end: Reals, values: Reals) -> Reals:
    """In a very narrow bin, the number with the fewest digits is the likeliest to be the value."""
    magnitude = np.floor(np.log10(np.abs(values).clip(1e-200)))
    for digits in range(14, -1, -1):
        up, down = 10 ** (digits - magnitude).clip(0), 10 ** (magnitude - digits).clip(0)
        rounded = np.rint((start + end) / 2 * up / down) * down / up
        values = np.where((start <= rounded) & (rounded < end), rounded, values)
    return values


def _spaced_around(levels: Sequence[float], count: int) -> Reals:
    """Return levels that are even in log odds, and reach well past those asked for."""
    low, high = (math.log(p / (1 - p)) for p in np.clip([levels[0], levels[-1]], 1e-3, 1 - 1e-3))
    reach = min(1 + math.log(count), 5)
    return np.concatenate(
        [[0], 1 / (1 + np.exp(-np.linspace(low - reach, high + reach, count))), [1]]
    )


def _finer(ends: Reals, ranks: Sequence[_Rank], count: int) -> Reals:
    """Return about `count` edges within the bins that may hold an answer."""
    opened = np.zeros(len(ends))
    for rank in ranks:
        opened += np.bincount(rank.first, minlength=len(ends))
        opened -= np.bincount(rank.last + 1, minlength=len(ends))
    wanted = np.flatnonzero(opened.cumsum()[:-1] > 0)
    edges = [np.empty(0)]
    for start, end in zip(ends[wanted], ends[wanted + 1], strict=True):
        shares = np.linspace(0, 1, max(count // len(wanted), 1) + 1)
        if end >= LARGEST_VALUE or start <= -LARGEST_VALUE:
            inner, sign = (start, 1) if end >= LARGEST_VALUE else (end, -1)
            step = max(abs(inner) / 64, 1e-100)
            edges += [inner + sign * (step * (LARGEST_VALUE / step) ** shares**3 - step)]
        else:
            edges += [start + shares[:-1] * (end - start), np.array([end])]
    return np.concatenate(edges)
