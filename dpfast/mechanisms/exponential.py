"""Choosing the best candidates: the exponential mechanism, once or k times."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpfast.accounting.calibration import calibrate
from dpfast.accounting.losses import central, exponential_loss
from dpfast.errors import DataError, ParameterError
from dpfast.ledger_store.store import LedgerStore
from dpfast.mechanisms import calibration
from dpfast.mechanisms.base import Mechanism
from dpfast.mechanisms.inputs import flat_scores
from dpfast.mechanisms.stored import charged
from dpfast.mechanisms.weighted_choice import choose
from dpfast.parameters import Number, exact, positive, probability, whole
from dpfast.sampling import Generator, checked_generator


class _Exponential(Mechanism):
    """Draws k times without replacement, with weights exp(each * score / spread).

    Between neighbours, the changes of all scores lie in an interval of length `spread`. So the
    privacy loss of one draw lies in an interval of length `each`: it has bounded range, which
    permute-and-flip and noisy max with exponential noise do not.
    """

    def __init__(self, k: int, each: Fraction, sensitivity: Fraction, monotonic: bool) -> None:
        self._k = k
        self._rate = each / (sensitivity if monotonic else 2 * sensitivity)
        self._loss = central(k * exponential_loss(each))

    def _choose(self, values: object, rng: Generator) -> NDArray[np.int64]:
        scores = flat_scores(values)
        if scores.size < self._k:
            raise DataError(
                f"Cannot choose {self._k:,} of {scores.size:,} candidates. Give a score for every "
                "candidate, also those that the data does not mention."
            )
        return choose(rng, scores, self._rate, self._k)


class ExponentialMechanism(_Exponential):
    """Chooses one candidate, with probability proportional to exp(epsilon score / 2 sensitivity).

    `sensitivity` bounds the change of each score. `monotonic` promises that one unit moves all the
    scores the same way, as with counts, and drops the 2.
    """

    def __init__(
        self,
        *,
        epsilon: Number | None = None,
        rho: Number | None = None,
        sensitivity: Number,
        monotonic: bool = False,
    ) -> None:
        name, value = calibration.only_one(epsilon=epsilon, rho=rho)
        change = positive(sensitivity, "sensitivity")
        each = value if name == "epsilon" else _epsilon_for_rho(value)
        super().__init__(1, each, change, calibration.flag(monotonic, "monotonic"))
        self._call = calibration.call_text(
            "ExponentialMechanism", **{name: value}, sensitivity=change, monotonic=bool(monotonic)
        )

    def select(
        self,
        scores: ArrayLike,
        rng: Generator | None = None,
        ledger: LedgerStore | None = None,
        *,
        label: str | None = None,
    ) -> int:
        """Return the index of the chosen score."""
        source = checked_generator(rng)

        def compute() -> NDArray[Any]:
            return self._choose(scores, source).reshape(())

        return int(
            charged(compute, self._request(label), source, ledger, lambda: flat_scores(scores))
        )


class TopK(_Exponential):
    """Chooses k candidates by k rounds of the exponential mechanism. The budget covers them all."""

    def __init__(
        self,
        *,
        k: Number,
        epsilon: Number | None = None,
        delta: Number = 0,
        rho: Number | None = None,
        sensitivity: Number,
        monotonic: bool = False,
    ) -> None:
        name, value = calibration.only_one(epsilon=epsilon, rho=rho)
        rounds, change = whole(k, "k"), positive(sensitivity, "sensitivity")
        chance = probability(delta, "delta", one=False)
        if name == "rho" and chance:
            raise ParameterError("delta goes with epsilon, not with rho. Leave it out.")
        each = _epsilon_for_rho(value / rounds) if name == "rho" else value / rounds
        if chance:
            self._aim = (value, chance)
            inverse = calibrate(
                lambda inverse: rounds * exponential_loss(1 / exact(inverse, "1 / epsilon")),
                epsilon=value,
                delta=chance,
                start=1 / each,
            )
            each = max(each, 1 / exact(inverse, "1 / epsilon"))
        super().__init__(rounds, each, change, calibration.flag(monotonic, "monotonic"))
        self._call = calibration.call_text(
            "TopK",
            k=rounds,
            **{name: value},
            delta=chance or None,
            sensitivity=change,
            monotonic=bool(monotonic),
        )

    def select(
        self,
        scores: ArrayLike,
        rng: Generator | None = None,
        ledger: LedgerStore | None = None,
        *,
        label: str | None = None,
    ) -> NDArray[np.int64]:
        """Return the indices of k different scores in the order chosen, so roughly best first."""
        source = checked_generator(rng)
        return charged(
            lambda: self._choose(scores, source),
            self._request(label),
            source,
            ledger,
            lambda: flat_scores(scores),
        )


def _epsilon_for_rho(rho: Fraction) -> Fraction:
    """Invert rho = epsilon^2 / 8, rounding down."""
    return 1 / calibration.root_above(1 / (8 * rho))
