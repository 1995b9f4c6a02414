"""The true values that a release can estimate. A metric names the one that it needs."""

import math
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Values:
    """A column and its bounds. They clamp each row if `per_row`, else each unit's aggregate."""

    column: str
    low: float = -math.inf
    high: float = math.inf
    per_row: bool = True


@dataclass(frozen=True)
class CountOf:
    """The number of rows or, unless `per_row`, of units."""

    per_row: bool = True


@dataclass(frozen=True)
class BinsOf:
    """The rows in each bin. `edges` lie between the bins."""

    column: str
    edges: tuple[float, ...]


@dataclass(frozen=True)
class DistinctOf:
    column: str


@dataclass(frozen=True)
class SumOf:
    values: Values


@dataclass(frozen=True)
class MeanOf:
    values: Values


@dataclass(frozen=True)
class VarianceOf:
    values: Values


@dataclass(frozen=True)
class QuantileOf:
    values: Values
    share: float


@dataclass(frozen=True)
class RatioOf:
    """One sum over another."""

    numerator: Values
    denominator: Values


Estimand: TypeAlias = (
    CountOf | BinsOf | DistinctOf | SumOf | MeanOf | VarianceOf | QuantileOf | RatioOf
)
