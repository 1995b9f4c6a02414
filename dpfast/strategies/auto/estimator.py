"""What the strategy asks of each kind of metric."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from dpfast.core.bounding.quantities import LARGEST_VALUE
from dpfast.core.budget import Spend
from dpfast.estimators.estimands import Values
from dpfast.estimators.estimate import Estimate
from dpfast.estimators.scaled.scope import Scope
from dpfast.strategies.auto.rounds import RemainingBudget, Rounds
from dpfast.strategies.workload import Need


class Estimator(ABC):
    """Probes the data, then measures some metrics with the budget that is left.

    Afterwards `chosen` has the chosen bounds, and `lost` the estimated fraction that bounding
    removed. `lost` is None if there were too few units for an answer.
    """

    def __init__(self, scope: Scope, budget: RemainingBudget) -> None:
        self.scope, self.budget = scope, budget
        self.chosen: dict[str, float] = {}
        self.lost: float | None = None

    @abstractmethod
    def probe(self, may_use_l2: bool) -> Rounds[None]: ...

    @property
    def is_measurable(self) -> bool:
        """Whether the probes found enough for an answer. It must follow from noisy values alone.

        If not, `error` and `measure` are never called, and the others get what is left.
        """
        return True

    def error(self, spend: Spend) -> float:
        """Return a multiple of the squared error to expect, by which two noises are compared."""
        return spend.deviation**2

    @abstractmethod
    def measure(self, spend: Spend) -> Rounds[None]: ...

    def finish(self, remainders: Sequence[bool], non_negative: bool) -> None:  # noqa: B027
        """Called after the last round, with whether each table of the scope shows a remainder."""

    @abstractmethod
    def estimates(self, table: int, metric: Need) -> list[Estimate]:
        """Return the columns of a metric's estimand in the table `scope.tables[table]`."""

    def unknown(self, table: int, low: float = -math.inf, high: float = math.inf) -> Estimate:
        size = self.scope.groups[table]
        return Estimate(np.full(size, np.nan), np.full(size, low), np.full(size, high))


_UNBOUNDED = {-LARGEST_VALUE: -math.inf, LARGEST_VALUE: math.inf}


def value_range(values: Values) -> tuple[float, float]:
    """Return the bounds that the user gave, and the engine's own limit for one left out."""
    return max(values.low, -LARGEST_VALUE), min(values.high, LARGEST_VALUE)


def open_range(low: float, high: float) -> tuple[float, float]:
    """Return the range with the engine's own limits replaced by infinities."""
    return _UNBOUNDED.get(low, low), _UNBOUNDED.get(high, high)
