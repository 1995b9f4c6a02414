"""Questions whose answer is a number: for its mean, or for a histogram with quantiles."""

import math
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfast.accounting.margins import normal_margin
from dpfast.client import text_of
from dpfast.errors import ParameterError
from dpfast.kernels.types import Bytes
from dpfast.local.estimates import projected
from dpfast.local.intervals import Floats, slack
from dpfast.local.questions import folding
from dpfast.local.questions.kind import Counters, Kind, Rows
from dpfast.parameters import Number
from dpfast.sampling import Generator
from dpfast.tables.casts.cells import filled, nulled

QUANTILES = {"p10": 0.1, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p90": 0.9}
_FOLDS = {"sum": folding.total, "mean": folding.mean, "max": folding.largest}


class _Number(Kind):
    """The sum of no numbers is 0. Under any other fold, a missing number has its own symbol."""

    is_numeric = True

    def read(self, cells: pa.Array) -> pa.Array:
        numbers = cells.cast(pa.float64(), safe=False)
        return nulled(numbers, pc.is_nan(numbers))

    def fold(self) -> folding.Fold:
        if self.question.fold is None:
            raise ParameterError(
                f"With --unit, a device's rows of {self.question.name!r} must become one number."
                '\nGive that question fold = "sum", "mean" or "max".'
            )
        return _FOLDS[self.question.fold]

    def _clamped(self, answers: pa.Array) -> Floats:
        numbers = filled(answers, math.nan)
        if self.question.fold == "sum":
            numbers = np.where(np.isnan(numbers), 0, numbers)
        result: Floats = np.clip(numbers, self.question.points[0], self.question.points[-1])
        return result


class MeanQuestion(_Number):
    """The number is rounded at random to one of a few levels. Two levels give a one-bit mean."""

    def randomize(self, answers: pa.Array, rng: Generator) -> Bytes:
        (low, high), steps = self.question.points, self.question.size - 1
        positions = (self._clamped(answers) - low) / (high - low) * (steps * 2.0**32)
        positions[np.isnan(positions)] = (steps + 1) * 2.0**32
        lots = np.asarray(rng.integers(2**32, size=len(answers)))
        return self._sent((positions.astype(np.int64) + lots) >> 32, rng)

    def estimate(self, counters: Counters, n: int, confidence: Number) -> Rows:
        low, high = self.question.points
        scaled = np.array(self._scaled_mean(counters.astype(float), n, confidence))
        return Rows(["mean"], *(low + (high - low) * scaled[:, None]))

    def expected_error(self, n: int, asked: int, confidence: Number) -> float:
        steps = self.question.size - 1
        shares = np.zeros(self.question.k)
        shares[: steps + 1] = 1 / steps
        shares[[0, steps]] /= 2
        expected = np.append(asked * (float(self.other) + self.gap * shares), asked)
        _, low, high = self._scaled_mean(expected, n, confidence)
        return (high - low) / 2 * (self.question.points[1] - self.question.points[0])

    def _scaled_mean(self, counters: Floats, n: int, confidence: Number) -> tuple[float, ...]:
        """Return the mean of the numbers, on a scale from 0 to 1, and its interval.

        It is a ratio, since the devices with a number are estimated too. So the interval is
        Fieller's: every mean m for which the estimate of sum(x - m) is within its margin of 0.
        """
        asked, levels, z = counters[-1], self.question.size, normal_margin(confidence)
        if not asked:
            return math.nan, 0, 1
        has = (np.arange(self.question.k) < levels).astype(float)
        x = has * np.arange(self.question.k) / (levels - 1)
        # What each possible report adds to the unbiased sum, and to the unbiased count.
        terms = np.array([part - float(self.other) * part.sum() for part in (x, has)]) / self.gap
        total, count = terms @ counters[:-1] / asked
        if count <= 0:
            return math.nan, 0, 1
        mean = total / count
        # As Agresti and Coull do, add reports at both ends: a small sample may have missed them.
        padded = counters[:-1].copy()
        padded[[0, levels - 1]] += z * z / 2
        (xx, xh), (_, hh) = np.cov(terms, aweights=padded, ddof=0) / asked
        # Differences between devices add no error, as far as all of them were asked.
        shares = (padded / padded.sum() - float(self.other)) / self.gap
        observed = (counters[:-1] / asked - float(self.other)) / self.gap
        squares = has * (x - min(max(mean, 0), 1)) ** 2
        between = max(min(shares @ squares, observed @ squares) - count / (2 * levels - 2) ** 2, 0)
        variance = max(xx - 2 * mean * xh + mean * mean * hh - between / n, 0)
        a, b = count * count - z * z * hh, z * z * (mean * hh - xh)
        if a <= 0:
            return mean, min(mean, 0), max(mean, 1)
        half = math.sqrt(b * b + a * z * z * variance) / a + slack(z) / (asked * self.gap * count)
        return mean, mean + b / a - half, mean + b / a + half


class HistogramQuestion(_Number):
    """A bin holds its lower edge. Numbers beyond the first or last edge count in that bin."""

    def randomize(self, answers: pa.Array, rng: Generator) -> Bytes:
        # NaN sorts after infinity, so it gets the symbol after the last bin.
        inner = [*self.question.points[1:-1], math.inf]
        return self._sent(np.searchsorted(inner, self._clamped(answers), "right"), rng)

    def estimate(self, counters: Counters, n: int, confidence: Number) -> Rows:
        names = [f"{text_of(a)} to {text_of(b)}" for a, b in pairwise(self.question.points)]
        bins = self._counts(names, counters, n, confidence)
        quantiles = np.array(
            [self._quantile(share, counters, confidence) for share in QUANTILES.values()]
        )
        columns = map(np.append, (bins.values, bins.low, bins.high), quantiles.T)
        return Rows([*names, *QUANTILES], *columns)

    def expected_error(self, n: int, asked: int, confidence: Number) -> float:
        return self._count_error(n, asked, confidence, 1 / (len(self.question.points) - 1))

    def _quantile(self, share: float, counters: Counters, confidence: Number) -> tuple[float, ...]:
        """Interpolate within a bin. The interval is of whole bins: reports say nothing finer.

        It ends at the edges that have significantly less, and more, than `share` below them.
        """
        edges, asked = np.array(self.question.points), int(counters[-1])
        bins, z = len(edges) - 1, normal_margin(confidence)
        counts = (counters[:-1] - float(asked * self.other)) / self.gap
        below = np.cumsum(np.append(0, projected(counts, asked)[:bins]))
        if not below[-1]:
            return math.nan, edges[0], edges[-1]
        value = float(np.interp(share * below[-1], below, edges))
        weights = (np.arange(bins) < np.arange(bins + 1)[:, None]) - share
        excess = weights @ counts[:bins] * self.gap
        # A report adds to one counter, or to each independently, so this bounds the variance.
        margin = z * np.sqrt(weights**2 @ (counters[:bins] + 1)) + slack(z)
        low = edges[(excess < -margin) & (edges <= value)].max(initial=edges[0])
        return value, low, edges[(excess > margin) & (edges >= value)].min(initial=edges[-1])
