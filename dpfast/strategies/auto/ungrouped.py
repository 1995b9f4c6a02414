"""An ungrouped total needs no bound: it is estimated from one histogram of unit sizes."""

from dpfast.core.aggregates.octaves import SizeHistogram
from dpfast.core.budget import Spend
from dpfast.core.groups import Limits
from dpfast.estimators.scaled.bounds import NEGLIGIBLE
from dpfast.estimators.scaled.histograms import NoisyHistogram
from dpfast.estimators.scaled.scope import Scope
from dpfast.estimators.scaled.sharing import Ranged
from dpfast.estimators.scaled.sizes import Summand, read_sizes
from dpfast.strategies.auto.rounds import RemainingBudget, Rounds
from dpfast.strategies.auto.statistics import measure_histogram


def is_ungrouped(scope: Scope, budget: RemainingBudget) -> bool:
    """Whether to use the histogram. With almost no noise, scaled sums are more precise."""
    is_noisy = budget.whole.deviation > NEGLIGIBLE / 10
    return scope.groups == [1] and scope.limits == Limits() and is_noisy


def measure_sizes(scope: Scope, summand: Summand, spend: Spend) -> Rounds[NoisyHistogram]:
    return measure_histogram(SizeHistogram(summand.quantity), scope.tables[0], spend)


def measure_total(scope: Scope, summand: Summand, spend: Spend) -> Rounds[Ranged | None]:
    """Return None if no bin is above the noise and the query gives no bound on a unit's size."""
    sizes = read_sizes((yield from measure_sizes(scope, summand, spend)), summand)
    return Ranged.total_of(sizes) if sizes else None
