"""What bounds would drop, worked out from histograms of the units' sizes and of the values."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from dpfast.estimators.estimate import Reals

_POINTS_PER_BIN = 4


@dataclass(frozen=True)
class PairShares:
    """`units[i, j]` units have about as many groups as bin i says, and rows in one as bin j."""

    units: Reals
    edges: tuple[int, ...]

    def kept(self, max_groups: Sequence[float], max_rows: Sequence[float]) -> Reals:
        """Return the rows that each pair of limits keeps."""
        return self._mean_within(max_groups) @ self.units @ self._mean_within(max_rows).T

    def rows(self, max_groups: float = np.inf, max_rows: float = np.inf) -> float:
        return float(self.kept([max_groups], [max_rows])[0, 0])

    def largest(self) -> tuple[int, int]:
        """Return the most groups and rows that any unit may have."""
        groups, rows = np.nonzero(self.units)
        tops = self._ends[1]
        return int(tops[groups.max(initial=0)]), int(tops[rows.max(initial=0)])

    @property
    def _ends(self) -> tuple[Reals, Reals]:
        edges = np.array(self.edges, np.float64)
        return np.append(1, edges), np.append(edges - 1, 2 * (edges[-1] - 1))

    def _mean_within(self, limits: Sequence[float]) -> Reals:
        """Return the mean of min(size, limit) for each limit and bin."""
        sizes = np.geomspace(*self._ends, _POINTS_PER_BIN, axis=1)
        return np.asarray(np.minimum(sizes, np.reshape(limits, (-1, 1, 1))).mean(axis=2))


@dataclass(frozen=True)
class ValueShares:
    """A column's distribution: `shares[i]` of it lies from `starts[i]` to `ends[i]`."""

    starts: Reals
    ends: Reals
    shares: Reals

    @classmethod
    def of(cls, counts: Reals, edges: tuple[float, ...]) -> "ValueShares":
        bounds = np.array([2 * edges[0], *edges, 2 * edges[-1]])
        used = np.flatnonzero(counts)
        cuts = np.linspace(bounds[used], bounds[used + 1], _POINTS_PER_BIN + 1, axis=1)
        cuts[bounds[used] * bounds[used + 1] < 0] = 0
        shares = np.repeat(counts[used], _POINTS_PER_BIN)
        return cls(cuts[:, :-1].ravel(), cuts[:, 1:].ravel(), shares / shares.sum())

    @property
    def points(self) -> Reals:
        return (self.starts + self.ends) / 2

    def cut_above(self, highs: Reals) -> Reals:
        """Return how much each upper bound takes off the mean."""
        return np.asarray((self.points - highs[:, np.newaxis]).clip(0) @ self.shares)

    def cut_below(self, lows: Reals) -> Reals:
        return np.asarray((lows[:, np.newaxis] - self.points).clip(0) @ self.shares)


def rounded_outward(low: float, high: float, digits: int) -> tuple[float, float]:
    down, up = Context(digits, ROUND_FLOOR), Context(digits, ROUND_CEILING)
    return float(down.create_decimal(low)), float(up.create_decimal(high))
