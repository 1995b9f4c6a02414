"""Counts of a column's values by range."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from dpfast.aggregation.metrics.flags import Arguments, Flag, Syntax, read_bound
from dpfast.aggregation.metrics.metric import Metric, checked_bound, checked_name
from dpfast.errors import ParameterError
from dpfast.estimators.estimands import BinsOf, Estimand
from dpfast.parameters import Number
from dpfast.strategies.workload import Column

MAX_BINS = 1000


def _read(text: str) -> Arguments | None:
    column, _, listed = text.rpartition(":")
    edges = [read_bound(edge) for edge in listed.split(",")]
    are_numbers = all(isinstance(edge, Fraction) for edge in edges)
    return {"column": column, "edges": edges} if column and are_numbers else None


_SYNTAX = Syntax("COL:E0,E1,...", "COL:EDGES, such as age:0,18,65,120", _read)


@dataclass(frozen=True)
class Histogram(Metric):
    """The rows from each edge up to, but not including, the next: `histogram_<column>_0_10`...

    Values beyond the first or last edge count in the nearest bin.
    """

    column: str
    edges: Sequence[Number]

    _flags = (Flag("histogram", "Rows between edges.", _SYNTAX, rank=11),)

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_name(self.column, "A metric's column")
        given = self.edges if isinstance(self.edges, Iterable) else ()
        edges = tuple(checked_bound(edge, f"An edge of {self.column!r}") for edge in given)
        if not 3 <= len(edges) <= MAX_BINS + 1 or any(a >= b for a, b in pairwise(edges)):
            raise ParameterError(
                f"The histogram of {self.column!r} needs 3 to {MAX_BINS + 1:,} rising edges, "
                "such as [0, 10, 100]."
            )
        object.__setattr__(self, "edges", edges)

    def _columns(self) -> tuple[Column, ...]:
        prefix = self.name or f"histogram_{self.column}"
        edges = [repr(edge).removesuffix(".0") for edge in self.edges]
        spans = [f"from {low} to under {high}" for low, high in pairwise(edges)]
        spans[0], spans[-1] = f"under {edges[1]}", f"of {edges[-2]} or more"
        return tuple(
            Column(
                f"{prefix}_{low}_{high}",
                f"the rows with {self.column} {span}",
                adds_up=True,
                whole=True,
            )
            for (low, high), span in zip(pairwise(edges), spans, strict=True)
        )

    @property
    def _numbers(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def _quantity(self) -> Hashable:
        return "histogram", self.column, self.edges

    @property
    def _inner_edges(self) -> tuple[float, ...]:
        return tuple(map(float, self.edges[1:-1]))

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "Histogram", {"column": self.column, "edges": self.edges}

    def _estimand(self) -> Estimand:
        return BinsOf(self.column, self._inner_edges)
