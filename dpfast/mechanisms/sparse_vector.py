"""The sparse vector technique: find the first values above a threshold, and pay only for those.

The threshold gets one draw of noise, and each value its own (Lyu, Su and Li 2017). All are discrete
Laplace, in steps of sensitivity / _STEPS. Fix an output. On a neighbouring input, raising the
threshold's noise by one sensitivity keeps every "below" as it was, and costs the threshold's part
of epsilon. Raising the noise of each of the at most k "above" values by two sensitivities then
keeps those, and costs the other part. If all values move the same way, one sensitivity is enough.
These are shifts by whole steps and the comparisons are exact, so the values need no rounding.

The sensitivity is padded a little. The floats 0.3 and 0.4 are just over 0.1 apart, and a change
just over _STEPS steps could cost a whole step more.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpfast.accounting.losses import central, pure
from dpfast.errors import ParameterError
from dpfast.ledger_store.store import LedgerStore
from dpfast.mechanisms import calibration
from dpfast.mechanisms.base import Mechanism
from dpfast.mechanisms.grid import RESERVE
from dpfast.mechanisms.inputs import BLOCK, flat_scores
from dpfast.mechanisms.stored import charged
from dpfast.parameters import Number, exact, float_above, positive, whole
from dpfast.sampling import MAX_SCALE, Generator, LaplaceNoise, checked_generator, draw_noise

_STEPS = 64


class SparseVector(Mechanism):
    """Finds up to k values that reach `threshold`. `sensitivity` bounds the change of each."""

    def __init__(
        self,
        *,
        threshold: Number,
        k: Number = 1,
        epsilon: Number,
        sensitivity: Number,
        monotonic: bool = False,
    ) -> None:
        self._threshold, self._k = exact(threshold, "threshold"), whole(k, "k", most=2**40)
        total, change = positive(epsilon, "epsilon"), positive(sensitivity, "sensitivity")
        shifts = self._k * (1 if calibration.flag(monotonic, "monotonic") else 2)
        # Any split is private. This one gives a comparison the least variance.
        for_threshold = total / (1 + Fraction(round(100 * shifts ** (2 / 3)), 100))
        value_scale = shifts * _STEPS / (total - for_threshold)
        if value_scale > MAX_SCALE:
            raise ParameterError("epsilon is too small for this k: epsilon / k must reach 1e-12.")
        self._step = change * (1 + RESERVE) / _STEPS
        self._threshold_noise = LaplaceNoise(_STEPS / for_threshold)
        self._value_noise = LaplaceNoise(value_scale)
        self._loss = central(pure(epsilon=total))
        self._call = calibration.call_text(
            "SparseVector",
            threshold=self._threshold,
            k=self._k,
            epsilon=total,
            sensitivity=change,
            monotonic=bool(monotonic),
        )

    def select(
        self,
        values: ArrayLike,
        rng: Generator | None = None,
        ledger: LedgerStore | None = None,
        *,
        label: str | None = None,
    ) -> NDArray[np.int64]:
        """Return the indices of the first k values judged to reach the threshold, or of fewer."""
        source = checked_generator(rng)

        def compute() -> NDArray[Any]:
            return np.fromiter(islice(self._above(flat_scores(values), source), self._k), np.int64)

        return charged(compute, self._request(label), source, ledger, lambda: flat_scores(values))

    def _above(self, values: NDArray[Any], rng: Generator) -> Iterator[int]:
        bar = self._threshold + self._step * int(draw_noise(rng, self._threshold_noise, 1)[0])
        for start in range(0, values.size, BLOCK):
            block = values[start : start + BLOCK]
            draws = draw_noise(rng, self._value_noise, block.size)
            for index in self._not_surely_below(block, draws, bar):
                if Fraction(block[index].item()) + self._step * int(draws[index]) >= bar:
                    yield start + int(index)

    def _not_surely_below(
        self, values: NDArray[Any], draws: NDArray[Any], bar: Fraction
    ) -> NDArray[np.intp]:
        """Return the places that need an exact comparison: all that floats cannot rule out."""
        with np.errstate(all="ignore"):
            near, level = values.astype(np.float64), float_above(bar)
            noise = draws * float_above(self._step)
            error = 1e-14 * (np.abs(near) + np.abs(noise) + abs(level)) + 1e-300
            return np.flatnonzero(~(near + noise + error < level))
