"""A rule, and its part of the budget, for each set of groups that a request selects."""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfast.aggregation.request import Query, Request
from dpfast.core.aggregates.ceilings import WeightUpTo, under_ceilings
from dpfast.core.aggregates.counts import FULL_WEIGHT, KeptUnits, SelectionWeight
from dpfast.core.budget import NoiseBudget, Sensitivity
from dpfast.core.selection.weights import SelectionWeights
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.spec import Limits
from dpfast.mechanisms import noise_shape
from dpfast.mechanisms.groups import OptimalSelection, Selection, WeightedSelection
from dpfast.sampling import Generator

# Without max_groups, a unit counts in this many groups under each rule. The weighted rule's
# threshold grows only slowly with its cap.
_USUAL_GROUPS = 8
_AUTO_CAP = 256
_LARGEST_CAP = 128


@dataclass(frozen=True)
class GroupSelection:
    """How the groups of some tables are selected, with `share` of the whole budget.

    For `min_units`, the most that min_units - 1 units can score is taken off every score. That is
    too much where units weigh little, so the same is done with the weights under each of
    `ceilings`, and the highest result counts. A group with fewer units has 0 in all, and no rule
    releases that. A unit raises none of the results by more than its own weight, and so not their
    maximum either: the rule's own argument still holds.
    """

    tables: tuple[str, ...]
    rule: Selection
    score: KeptUnits | SelectionWeight
    min_units: int
    share: Fraction
    ceilings: tuple[WeightUpTo, ...] = ()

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


def selection_shares(request: Request, gaussian: bool) -> dict[tuple[str, ...], Fraction]:
    """Return a share of the budget for each set of tables, by name, that has the same groups."""
    # Noise falls with epsilon but with the root of rho, so these two are much alike.
    usual = Fraction(3, 10) if gaussian else Fraction(1, 2)
    whole = sum(table.weight for table in request.tables)
    alike: dict[object, list[Query]] = defaultdict(list)
    for table in request.tables:
        if table.selects_groups:
            alike[table.by, table.where, table.min_units].append(table)
    shares = {}
    for tables in alike.values():
        weight = sum((t.weight * (usual if t.metrics else 1) for t in tables), Fraction(0))
        shares[tuple(table.name for table in tables)] = weight / whole
    return shares


def selections_for(
    request: Request, budget: NoiseBudget, delta: Fraction, gaussian: bool
) -> tuple[GroupSelection, ...]:
    shares, groups = selection_shares(request, gaussian), likely_groups(request)
    min_units = {table.name: table.min_units or 1 for table in request.tables}
    selections = []
    for names, share in shares.items():
        part, failure = budget.part(share), delta * share / sum(shares.values())
        rule: Selection
        score: KeptUnits | SelectionWeight
        if gaussian:
            cap = _cap(request)
            rho = part.zcdp_for(FULL_WEIGHT**2)
            rule = WeightedSelection.calibrated(rho, failure, cap, FULL_WEIGHT)
            score = SelectionWeight(limits=Limits(cap))
        else:
            part.deviation(Sensitivity.of_parts(groups, 1), gaussian=False)  # refuses a tiny budget
            # Paid in rho, each of a unit's groups takes an even part of it.
            epsilon = groups * part.part(Fraction(1, groups)).epsilon
            rule = OptimalSelection(epsilon, failure, groups)
            score = KeptUnits(limits=Limits(groups, _rows_in_the_same_scan(request)))
        least = min_units[names[0]]
        ceilings: tuple[WeightUpTo, ...] = ()
        if least > 1 and isinstance(rule, WeightedSelection):
            ceilings = under_ceilings(rule.weights)
        selections.append(GroupSelection(names, rule, score, least, share, ceilings))
    return tuple(selections)


def likely_groups(request: Request) -> int:
    return request.max_groups if isinstance(request.max_groups, int) else _USUAL_GROUPS


def _cap(request: Request) -> int:
    """Selection counts a unit in up to so many groups, which may exceed max_groups."""
    if not isinstance(request.max_groups, int):
        return _AUTO_CAP
    return 1 if request.max_groups == 1 else min(4 * request.max_groups, _LARGEST_CAP)


def _rows_in_the_same_scan(request: Request) -> int | None:
    """A limit on rows changes no score. With the metrics' own, the engine bounds only once."""
    rows = request.max_rows_per_group
    counts_rows = any(metric._per_row for metric in request.metrics)
    return rows if isinstance(rows, int) and counts_rows else None
