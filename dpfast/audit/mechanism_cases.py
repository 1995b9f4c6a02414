"""Audits of the mechanisms on arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dpfast.audit.case import TIGHT_EPSILONS, Case, Draw
from dpfast.mechanisms.discrete import DiscreteGaussian, DiscreteLaplace
from dpfast.mechanisms.exponential import ExponentialMechanism, TopK
from dpfast.mechanisms.real import Gaussian, Laplace
from dpfast.mechanisms.sparse_vector import SparseVector
from dpfast.sampling import Generator

_DELTA = 0.01  # large, so that the events that delta is about are common enough to count
_ONE_CALL_A_DRAW = 50


def mechanism_cases(rng: Generator) -> list[Case]:
    def copies(mechanism: Any) -> Draw:
        return lambda value, size: mechanism.privatize(
            np.full((size, *np.shape(value)), value), rng
        )

    def calls(select: Callable[..., Any]) -> Draw:
        return lambda scores, size: [str(select(scores, rng)) for _ in range(size)]

    return [
        *(
            Case(
                f"discrete-laplace-{epsilon}",
                f"DiscreteLaplace at epsilon {epsilon}",
                copies(DiscreteLaplace(epsilon=epsilon, sensitivity=1)),
                epsilon=epsilon,
                is_tight=True,
            )
            for epsilon in TIGHT_EPSILONS
        ),
        Case(
            "discrete-gaussian",
            "DiscreteGaussian",
            copies(DiscreteGaussian(epsilon=1, delta=_DELTA, sensitivity=1)),
            delta=_DELTA,
        ),
        Case(
            "discrete-gaussian-vector",
            "DiscreteGaussian, with four coordinates that all move",
            copies(DiscreteGaussian(epsilon=1, delta=_DELTA, sensitivity=2)),
            inputs=([0] * 4, [1] * 4),
            delta=_DELTA,
        ),
        Case(
            "laplace",
            "Laplace on floats",
            copies(Laplace(epsilon=1, sensitivity=1)),
            inputs=(0.0, 1.0),
        ),
        Case(
            "gaussian",
            "Gaussian on floats that are off its grid",
            copies(Gaussian(epsilon=1, delta=_DELTA, sensitivity=0.1)),
            inputs=(0.0, 0.1),
            delta=_DELTA,
        ),
        Case(
            "exponential",
            "ExponentialMechanism",
            calls(ExponentialMechanism(epsilon=1, sensitivity=1).select),
            inputs=([0, 1, 1, 1, 1, 1], [1, 0, 0, 0, 0, 0]),
            cost=_ONE_CALL_A_DRAW,
        ),
        Case(
            "top-k",
            "TopK",
            calls(TopK(k=2, epsilon=1, sensitivity=1).select),
            inputs=([0, 0, 1, 1, 1], [1, 1, 0, 0, 0]),
            cost=_ONE_CALL_A_DRAW,
        ),
        Case(
            "sparse-vector",
            "SparseVector",
            calls(SparseVector(threshold=0, epsilon=1, sensitivity=1).select),
            inputs=([0, 0, 0, 0, 1], [1, 1, 1, 1, 0]),
            cost=_ONE_CALL_A_DRAW,
        ),
    ]
