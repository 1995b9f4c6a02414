"""Which groups appear, when their keys are not public. The rules are in mechanisms/groups.py."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfast.core.aggregates.ceilings import WeightUpTo, under_ceilings
from dpfast.core.aggregates.counts import FULL_WEIGHT, KeptUnits, SelectionWeight
from dpfast.core.budget import Sensitivity, Spend, require
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.spec import Limits
from dpfast.mechanisms import noise_shape
from dpfast.mechanisms.groups import OptimalSelection, Selection, WeightedSelection
from dpfast.sampling import Generator


@dataclass(frozen=True, eq=False)
class SelectionWeights:
    """The noisy weights of the selected groups, in the order of their sorted keys.

    A unit with k groups weighs 1 / sqrt(k) in each. A remainder row has no entry. `deviation` is
    the noise's standard deviation. Tables that share a selection share these values.

    The weights can be biased upward: a group near the threshold is selected only if its noise was
    high, and `min_units` may subtract less than `GroupSelection.weights` adds back.
    """

    values: NDArray[np.float64]
    deviation: float


@dataclass(frozen=True, eq=False)
class GroupSelection:
    """Select the groups that all of `tables` share, for `spend` and a failure probability `delta`.

    A unit counts in at most `max_groups` groups. The rule and the score are both made from that
    number, so they agree. `max_rows` changes no score; it lets a scan share its bounding.

    To enforce `min_units`, the most that min_units - 1 units can score is subtracted from every
    score. That is too much when unit weights are small, so the same is done with the weights capped
    at each of `ceilings`, and the highest result is used. A group with fewer units scores 0 in all
    of them, and no rule releases a score of 0. A unit raises each result, and so their maximum, by
    at most its own weight, so the rule's privacy proof still holds.
    """

    tables: tuple[int, ...]
    spend: Spend
    delta: Fraction
    max_groups: int
    max_rows: int | None = None
    min_units: int = 1

    def __post_init__(self) -> None:
        are_positive = min(self.max_groups, self.min_units) >= 1 and self.delta > 0
        require(are_positive, "a selection needs a delta, max_groups and min_units above 0")

    @cached_property
    def rule(self) -> Selection:
        budget, groups = self.spend.budget, self.max_groups
        if self.spend.gaussian:
            rho = budget.zcdp_for(FULL_WEIGHT**2)
            return WeightedSelection.calibrated(rho, self.delta, groups, FULL_WEIGHT)
        budget.deviation(Sensitivity.of_parts(groups, 1), gaussian=False)  # refuses a tiny budget
        # Paid in rho, each of a unit's groups takes an even part of it.
        epsilon = groups * budget.part(Fraction(1, groups)).epsilon
        return OptimalSelection(epsilon, self.delta, groups)

    @cached_property
    def score(self) -> KeptUnits | SelectionWeight:
        if self.spend.gaussian:
            return SelectionWeight(limits=Limits(self.max_groups))
        return KeptUnits(limits=Limits(self.max_groups, self.max_rows))

    @cached_property
    def ceilings(self) -> tuple[WeightUpTo, ...]:
        if self.min_units > 1 and isinstance(self.rule, WeightedSelection):
            return under_ceilings(self.rule.weights)
        return ()

    @property
    def aggregates(self) -> tuple[KeptUnits | SelectionWeight | WeightUpTo, ...]:
        return self.score, *self.ceilings

    def select(self, shard: ExactAggregates, rng: Generator) -> NDArray[Any]:
        """Return what the rule releases of each group: 0 if and only if it is withheld."""
        scores = shard[self.score].values
        if self.min_units > 1:
            unit = FULL_WEIGHT if isinstance(self.score, SelectionWeight) else 1
            scores = np.maximum(scores - (self.min_units - 1) * unit, 0)
        for held in self.ceilings:
            scores = np.maximum(scores, shard[held].values - (self.min_units - 1) * held.weights[0])
        return self.rule.select(scores, rng)

    def weights(self, released: NDArray[Any]) -> SelectionWeights | None:
        """Read what `select` returned for the selected groups. Only the weighted rule has weights.

        These are the rule's own noisy scores, after the cut and the ceilings, so its argument
        covers them. Which ceiling gave a score is private, so one public amount is added back to
        all: the most that any takes off. Noise aside, a value is then at least the group's weight,
        and at most min_units - 1 more.
        """
        if not isinstance(self.rule, WeightedSelection):
            return None
        deviation = math.sqrt(noise_shape.variance(self.rule.noise)) / FULL_WEIGHT
        return SelectionWeights(released / FULL_WEIGHT + (self.min_units - 1), deviation)

    @property
    def typical_units(self) -> float:
        return self.rule.typical_units + self.min_units - 1
