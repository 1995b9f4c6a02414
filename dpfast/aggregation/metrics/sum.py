"""The sum of a column."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from dpfast.aggregation.metrics.flags import CLAMPED, Flag
from dpfast.aggregation.metrics.metric import RowOrUnitMetric
from dpfast.estimators.estimands import Estimand, SumOf
from dpfast.strategies.workload import Column


@dataclass(frozen=True)
class Sum(RowOrUnitMetric):
    """The sum of a column in each group, as `sum_<column>`.

    The bounds clamp each row, or with `per="unit"` each unit's total over all its rows in a group.
    """

    _flags = (
        Flag("sum", "Sum a column. Bounds clamp each value.", CLAMPED, rank=3),
        Flag(
            "sum_per_unit",
            "Likewise, but they clamp each unit's total in a group.",
            CLAMPED,
            {"per": "unit"},
            rank=4,
        ),
    )

    def _columns(self) -> tuple[Column, ...]:
        return (self._column("sum", f"the sum of {self.column}", adds_up=True),)

    @property
    def _quantity(self) -> Hashable:
        return "sum", self.column, self.low, self.high, self.per

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "Sum", self._arguments

    def _estimand(self) -> Estimand:
        return SumOf(self._values)


@dataclass(frozen=True)
class IndicatorCount(Sum):
    """The rows in which a column of zeros and ones is 1. SQL's COUNT compiles to it.

    With `per="unit"`, the bounds clamp each unit's own count in a group.
    """

    def _columns(self) -> tuple[Column, ...]:
        name = self.name or f"count_{self.column}"
        return (Column(name, "a number of rows", adds_up=True, whole=True),)

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "IndicatorCount", self._arguments
