"""What every strategy offers. It sees the workload and noisy values, and never the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Protocol

from dpfast.core.contract import Contract
from dpfast.core.curator import Curator
from dpfast.estimators.estimate import Estimate


@dataclass(frozen=True)
class Outline:
    """What a strategy adds to one table's explanation.

    `budget` has each purpose and its share of the metrics' budget. `deviations` has, by column, the
    standard deviation and the 95% margin of the noise, where all groups have the same.
    `left_out` describes for readers what bounding dropped, without advice or parameter names.
    """

    noise: str
    budget: tuple[tuple[str, float], ...]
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


class Strategy(Protocol):
    """Made from a workload and its budget, before any data is read."""

    # What it asks the curator to allow, and whether it selects and probes with Gaussian noise.
    contract: Contract
    gaussian: bool
    # The budget's measure, and the share of it that selecting groups leaves for the metrics.
    in_rho: bool
    share: Fraction

    def outlines(self) -> Sequence[Outline]:
        """Say what is known of each table before any data is read."""

    def run(self, curator: Curator) -> Sequence[TableEstimates]:
        """Select, measure and estimate. It may be run again, with another curator."""
