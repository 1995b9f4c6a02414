"""Quantiles of a column."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from dpfast.aggregation.metrics.flags import CLAMPED, Arguments, Flag, Syntax, read_bound
from dpfast.aggregation.metrics.metric import ClampedMetric
from dpfast.estimators.estimands import Estimand, QuantileOf
from dpfast.parameters import Number, exact, probability
from dpfast.strategies.workload import Column


def _read(text: str) -> Arguments | None:
    rest, _, last = text.rpartition(":")
    share, clamped = read_bound(last), CLAMPED.read(rest)
    return {**clamped, "q": share} if isinstance(share, Fraction) and rest and clamped else None


_SYNTAX = Syntax("COL[:LOW:HIGH]:Q", "COL:Q or COL:LOW:HIGH:Q", _read)


@dataclass(frozen=True)
class Quantile(ClampedMetric):
    """The value below which a share `q` of a group's values lie, as `p50_<column>` and the like.

    It is read from noisy counts in even bins, so ties do it no harm, and further quantiles with
    the same column and bounds come from the same counts.
    """

    q: Number = 0.5

    _flags = (
        Flag("median", "Its median.", CLAMPED, rank=9),
        Flag("quantile", "Q is from 0 to 1.", _SYNTAX, rank=10),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "q", float(probability(self.q, "q")))

    def _columns(self) -> tuple[Column, ...]:
        share = float(self.q)
        return (
            self._column(f"p{100 * share:.10g}", f"the {share:.10g} quantile of {self.column}"),
        )

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "Quantile", self._arguments | {"q": exact(self.q, "q")}

    def _estimand(self) -> Estimand:
        return QuantileOf(self._values, float(self.q))
