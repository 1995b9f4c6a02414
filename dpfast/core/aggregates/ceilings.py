"""Capped selection weights for `min_units`."""

from dataclasses import dataclass

import numpy as np

from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.engine.contributions import Contributions
from dpfast.engine.outputs import Counts
from dpfast.engine.spec import AggregateSpec, Limits


@dataclass(frozen=True)
class WeightUpTo(AggregateSpec[Counts]):
    """`weights[m - 1]` for each of the m groups that a unit keeps. The first is the largest."""

    weights: tuple[int, ...]

    def zeros(self, groups: int) -> Counts:
        return Counts.zeros(groups)

    def add(self, out: Counts, block: Contributions) -> None:
        pairs, weights = block.pairs, np.array([0, *self.weights], np.int64)
        out.add_by_unit(pairs.starts, pairs.group, weights.take(pairs.per_unit))


def under_ceilings(weights: tuple[int, ...]) -> tuple[WeightUpTo, ...]:
    """Cap a rule's weights at 1/2, 1/4, ... of FULL_WEIGHT, down to its smallest weight."""
    halved = (FULL_WEIGHT >> bits for bits in range(1, FULL_WEIGHT.bit_length()))
    return tuple(
        WeightUpTo(tuple(min(each, ceiling) for each in weights), limits=Limits(len(weights)))
        for ceiling in halved
        if ceiling >= weights[-1]
    )
