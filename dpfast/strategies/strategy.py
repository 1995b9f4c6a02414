"""How a request's metrics are measured, and read from the noisy values.

A method sees the request, the groups and noisy values. It never sees the data.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from dpfast.aggregation.explanation import BudgetPart
from dpfast.core.measurements.measurement import Measurement, Noisy
from dpfast.estimators.estimate import Estimate

# One round's noisy values.
NoisyValues: TypeAlias = Mapping[Measurement, Noisy]


@dataclass(frozen=True)
class Outline:
    """What a method adds to one table's explanation.

    The shares in `budget` are parts of the method's own budget. `deviations` gives, by column, the
    standard deviation and the 95% margin of the noise, where all groups have the same.
    `left_out` is for the public: what bounding lost, with no advice and no argument's name.
    """

    noise: str
    budget: tuple[BudgetPart, ...]
    bounds: tuple[str, ...] = ()
    chosen: tuple[tuple[str, float], ...] = ()
    caveats: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    deviations: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class TableEstimates:
    """An estimate for each of a table's `outputs`, with a value for each group of its grouping.

    Unless `remainder` is set, the remainder is not shown, and its value may be missing.
    """

    columns: Mapping[str, Estimate]
    outline: Outline
    remainder: bool = False


class Method(Protocol):
    """Made from the request, a grouping for each table, and a NoiseBudget.

    It must keep its measurements within that budget, whatever the noisy values are.
    """

    def outlines(self) -> Sequence[Outline]:
        """Say what is known of each table before any data is read."""

    def measurements(self, earlier: Sequence[NoisyValues]) -> Sequence[Measurement]:
        """Return the next round's measurements, or none when it is done."""

    def estimates(self, noisy: Sequence[NoisyValues]) -> Sequence[TableEstimates]:
        """Return each table's columns from the noisy values of all rounds."""
