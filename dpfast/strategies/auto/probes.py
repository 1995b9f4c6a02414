"""The first measurements of a quantity: how large its units are, and how widely they spread."""

import math
from fractions import Fraction

import numpy as np

from dpfast.core.aggregates.octaves import Concentration, SizeHistogram
from dpfast.core.bounding.quantities import Quantity, RowCount
from dpfast.estimators.scaled import constants
from dpfast.estimators.scaled.bounds import Choice, best_bound
from dpfast.estimators.scaled.scope import Scope
from dpfast.estimators.scaled.sizes import Probe, Sizes, Summand, read_sizes
from dpfast.estimators.scaled.weights import Weights
from dpfast.strategies.auto.rounds import RemainingBudget, Rounds, together
from dpfast.strategies.auto.statistics import measure_histogram

# With less noise than this, a histogram shows even a single unit.
SEES_ONE_UNIT = 0.02
_FEW_GROUPS = 9
# Subsample units only while the sample keeps this much weight and needs under this budget share.
_SAMPLE_WEIGHT, _SAMPLE_SHARE = 2000, 0.002


def probe_sizes(
    scope: Scope, summand: Summand, budget: RemainingBudget, share: Fraction
) -> Rounds[Probe]:
    """Measure unit sizes, again if too noisy. Only noisy values decide; `budget` pays each time."""
    aggregate = SizeHistogram(summand.quantity, limits=scope.limits)
    noisy = None
    for cost in constants.LOOKS:
        spend = budget.take(cost * share)
        look = yield from measure_histogram(aggregate, scope.tables[0], spend)
        noisy = look if noisy is None else noisy.merged(look)
        sizes = read_sizes(noisy, summand, is_probe=True)
        is_sharp = look.deviation < SEES_ONE_UNIT
        if is_sharp or (sizes and sizes.units.sum() > constants.ENOUGH_UNITS * noisy.deviation):
            break
    return Probe(sizes, bool(is_sharp and not sizes))


def probe_largest(scope: Scope, budget: RemainingBudget) -> Rounds[tuple[int, int] | None]:
    """Return the most groups, and rows in all, that a unit seems to have. None if too few units."""
    if scope.each_row:
        return 1, 1
    counts, share = (RowCount(once=True), RowCount()), scope.auto_share / 2
    probes = yield from together([probe_sizes(scope, Summand(c), budget, share) for c in counts])
    groups, rows = (int(p.sizes.largest(0.1)) if p.sizes else 1 for p in probes)
    return (max(groups, 1), max(rows, 1)) if probes[1].sizes or probes[1].is_empty else None


def probe_spreads(
    scope: Scope, quantity: Quantity, sizes: Sizes, budget: RemainingBudget, *, needed: bool
) -> Rounds[list[float]]:
    """Estimate L1 / L2 for the large units of each table: about the root of their groups.

    It turns an L1 bound into an L2 bound, and decides between the two norms.
    """
    tables = [at for at, groups in enumerate(scope.groups) if groups > 1 and not scope.each_row]
    ratios = [
        constants.CONCENTRATION if at in tables else 1.0 for at in range(len(scope.groupings))
    ]
    bound = best_bound(
        sizes, max(scope.groups), budget.whole.deviation, 1.5, budget.whole.deviation
    ).bound
    weight = float(sizes.units.sum(axis=0) @ np.minimum(1, sizes.points / bound))
    # If the noise is not already Gaussian, Gaussian wins only when units span many groups.
    needed = needed and (budget.whole.gaussian or max(scope.groups) > _FEW_GROUPS)
    if needed and tables and weight:
        thinning = 0
        while (
            scope.has_ids
            and weight > 2 * _SAMPLE_WEIGHT
            and (
                len(tables) * budget.share_for(weight * constants.CONCENTRATION_ERROR)
                < _SAMPLE_SHARE
            )
        ):
            thinning, weight = thinning + 1, weight / 2
        wanted = len(tables) * budget.share_for(2 * weight * constants.CONCENTRATION_ERROR)
        share = min(wanted, constants.CONCENTRATION_SHARE)
        if share >= len(tables) * budget.share_for(2 * weight * constants.CONCENTRATION_DOUBT):
            spend = budget.take(share).part(Fraction(1, len(tables)))
            aggregate = Concentration(quantity, bound, thinning, limits=scope.limits)
            looks = [measure_histogram(aggregate, scope.tables[at], spend) for at in tables]
            for at, noisy in zip(tables, (yield from together(looks)), strict=True):
                measured = 0.5 + float(noisy.masses[0]) / (2 * weight)
                gain = 1 / (
                    1 + (noisy.deviation / (2 * weight * constants.CONCENTRATION_DOUBT)) ** 2
                )
                ratios[at] += gain * (measured - constants.CONCENTRATION)
    return [
        1 / min(max(ratio, 1 / math.sqrt(max(groups, 1)), 0.1), 1)
        for ratio, groups in zip(ratios, scope.groups, strict=True)
    ]


def probe_weights(
    scope: Scope, summand: Summand, budget: RemainingBudget, may_use_l2: bool
) -> Rounds[Weights]:
    if summand.largest == 1 and summand.whole:
        return Weights(summand, Choice.exact(1))
    probe = yield from probe_sizes(scope, summand, budget, scope.auto_share / 2)
    if (sizes := probe.sizes) is None:
        return Weights(summand, Choice.unscaled(0))
    (spread,) = yield from probe_spreads(scope, summand.quantity, sizes, budget, needed=may_use_l2)
    noise = budget.whole.deviation
    deviation = 2 * noise / (spread if budget.whole.gaussian else 1)
    choice = best_bound(
        sizes,
        scope.groups[0],
        deviation,
        spread,
        4 * noise,
        bias_weight=constants.WEIGHT_BIAS,
        leaving=constants.MEAN_LEAVING,
    )
    return Weights(summand, choice, spread, sizes)
