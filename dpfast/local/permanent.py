"""Repeated collection that averaging cannot undo (Erlingsson, Pihur and Korolova 2014)."""

import hmac
import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpfast.accounting.losses import Loss, local, pure
from dpfast.errors import DataError, ParameterError
from dpfast.local.arrays import as_codes, as_integers
from dpfast.local.categories import CategoryRandomizer
from dpfast.local.key_files import KEY_BYTES
from dpfast.local.probabilities import Response
from dpfast.local.randomizer import shaped
from dpfast.local.texts import as_texts
from dpfast.parameters import Number, positive, whole
from dpfast.sampling import Generator, checked_generator
from dpfast.sampling.local import kernels_of, refuse_timing_safe

_WORDS_AT_ONCE = 2**18


class Permanent:
    """Gives a device the same randomized answer for as long as it has the same value.

    The answer's randomness is a pseudorandom function of the key, the question, the parameters,
    the device and the value. Without the key, a device's answers for m values look like m
    independent reports at `permanent_epsilon`; every day's report is one of them, with or without
    fresh noise. The fresh noise is set so that one day's report is a report of `randomizer`,
    which therefore tallies and estimates as usual.
    """

    def __init__(
        self,
        randomizer: CategoryRandomizer,
        *,
        key: bytes,
        question: str,
        permanent_epsilon: Number | None = None,
    ) -> None:
        if not isinstance(randomizer, CategoryRandomizer):
            raise ParameterError(
                "Permanent answers need a randomizer of categories, such as best_for(...)."
                " Put numbers into ranges first."
            )
        if not isinstance(key, bytes) or len(key) != KEY_BYTES:
            raise ParameterError(f"key must be {KEY_BYTES} secret bytes: see create_key.")
        if not isinstance(question, str) or not question:
            raise ParameterError("question must be text that names what is asked.")
        self._randomizer = randomizer
        self._epsilon = randomizer._epsilon
        if permanent_epsilon is not None:
            self._epsilon = positive(permanent_epsilon, "permanent_epsilon")
        if self._epsilon < randomizer._epsilon:
            raise ParameterError(
                f"The permanent epsilon must be at least one day's ({randomizer.epsilon:g}):"
                " fresh noise can only lower it."
            )
        self._response = Response.within(self._epsilon, randomizer._response.symbols)
        self._fresh_threshold = self._response.threshold_down_to(randomizer._response)
        context = {
            **randomizer._parameters(),
            "format": "dpfast-permanent-1",
            "permanent_epsilon": str(self._epsilon),
            "question": question,
        }
        message = json.dumps(context, sort_keys=True, separators=(",", ":")).encode()
        self._key = hmac.digest(key, message, "sha256")

    @property
    def loss(self) -> Loss:
        """What one day's report costs, seen alone."""
        return self._randomizer.loss

    def lifetime_loss(self, *, distinct_values: int) -> Loss:
        """What all of a device's reports cost, between histories that change on the same days.

        Two histories are covered when one becomes the other by renaming values. When a value
        changes or returns is not hidden, and nothing is hidden from someone who has the key.
        """
        return whole(distinct_values, "distinct_values") * local(pure(epsilon=self._epsilon))

    def privatize(self, values: ArrayLike, devices: Any, rng: Generator | None = None) -> Any:
        """Return a report for each value, from the device whose id is in the same place."""
        generator = checked_generator(rng)
        refuse_timing_safe(generator, "Deriving permanent answers")
        randomizer, kernels = self._randomizer, kernels_of(generator)
        array = as_integers(values, "values")
        codes, ids = as_codes(array, randomizer.k), as_texts(devices, "devices")
        if array.ndim > 1 or len(ids) != len(codes):
            raise DataError(
                f"values has shape {array.shape} and devices has {len(ids):,} ids."
                " Give one id for each value."
            )
        reports = randomizer._empty_reports(len(codes))
        step = max(1, _WORDS_AT_ONCE // randomizer._words)
        for start in range(0, len(codes), step):
            rows = slice(start, start + step)
            words = np.empty(len(codes[rows]) * randomizer._words, np.uint64)
            offsets = ids.offsets[start : start + step + 1]
            kernels.permanent_words(self._key, offsets, ids.data, codes[rows], words)
            randomizer._from_words(
                kernels, words, codes[rows], self._response.threshold, reports[rows]
            )
        if self._fresh_threshold:
            randomizer._blur(generator, reports, self._fresh_threshold)
        return shaped(reports, array.shape + randomizer._report_shape)
