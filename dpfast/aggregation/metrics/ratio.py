"""One sum over another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dpfast.aggregation.metrics.flags import Arguments, Auto, Flag, Syntax, read_bound
from dpfast.aggregation.metrics.metric import Metric
from dpfast.aggregation.metrics.sum import Sum
from dpfast.errors import ParameterError
from dpfast.estimators.estimands import Estimand, RatioOf
from dpfast.parameters import Number, exact
from dpfast.strategies.workload import Column


def _read(text: str) -> Arguments | None:
    parts = text.split(":")
    ends = [read_bound(part) for part in parts[2:]]
    if len(parts) not in (2, 6) or None in ends:
        return None
    return {
        "numerator": parts[0],
        "denominator": parts[1],
        "numerator_bounds": ends[:2] or None,
        "denominator_bounds": ends[2:] or None,
    }


_SYNTAX = Syntax("COL:COL", "COL:COL or COL:COL:LOW:HIGH:LOW:HIGH", _read)


@dataclass(frozen=True)
class Ratio(Metric):
    """The sum of one column over the sum of another, as `ratio_<numerator>_<denominator>`.

    Each pair of bounds clamps that column's value in each row.
    """

    numerator: str
    denominator: str
    numerator_bounds: Sequence[Number | Auto] | None = None
    denominator_bounds: Sequence[Number | Auto] | None = None

    _flags = (Flag("ratio", "A sum over a sum. :LOW:HIGH:LOW:HIGH adds bounds.", _SYNTAX, rank=13),)

    def __post_init__(self) -> None:
        super().__post_init__()
        for part, total in zip(("numerator", "denominator"), self._sums, strict=True):
            object.__setattr__(self, f"{part}_bounds", (total.low, total.high))

    @cached_property
    def _sums(self) -> tuple[Sum, Sum]:
        """The numerator and the denominator, each with half of the weight."""

        def total(column: str, bounds: Sequence[Number | Auto] | None) -> Sum:
            if bounds is not None and (not isinstance(bounds, tuple | list) or len(bounds) != 2):
                raise ParameterError(
                    f"The bounds of {column!r} in a Ratio must be (low, high), not {bounds!r}."
                )
            low, high = bounds or (None, None)
            return Sum(column, low, high, weight=exact(self.weight, "weight") / 2)

        return (
            total(self.numerator, self.numerator_bounds),
            total(self.denominator, self.denominator_bounds),
        )

    def _columns(self) -> tuple[Column, ...]:
        name = self.name or f"ratio_{self.numerator}_{self.denominator}"
        words = f"the sum of {self.numerator} over the sum of {self.denominator}"
        return (Column(name, words, signed=True),)

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "Ratio", {
            "numerator": self.numerator,
            "denominator": self.denominator,
            "numerator_bounds": self.numerator_bounds,
            "denominator_bounds": self.denominator_bounds,
        }

    def _estimand(self) -> Estimand:
        return RatioOf(*(total._values for total in self._sums))

    @property
    def _numbers(self) -> tuple[str, ...]:
        return self.numerator, self.denominator

    @property
    def _has_auto_bounds(self) -> bool:
        return any(total._has_auto_bounds for total in self._sums)
