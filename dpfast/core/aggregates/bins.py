"""Counts of values in bins."""

from dataclasses import dataclass

from dpfast.engine.contributions import Contributions
from dpfast.engine.sparse import ENTRY_BYTES, Cells
from dpfast.engine.spec import AggregateSpec


@dataclass(frozen=True)
class Bins(AggregateSpec[Cells]):
    """1 for each kept row that has a value, in the bin of that value.

    n rising edges make n + 1 bins, and the bin of x is the number of edges that are at most x.
    """

    column: str
    edges: tuple[float, ...]

    def zeros(self, groups: int) -> Cells:
        return Cells(groups, len(self.edges) + 1)

    def bytes_for(self, groups: int, rows: int) -> int:
        return ENTRY_BYTES * min(rows, groups * (len(self.edges) + 1))

    def add(self, out: Cells, block: Contributions) -> None:
        from dpfast.engine.arithmetic import bins_of

        for rows in block.rows():
            out.add(rows.group, bins_of(rows.numbers(self.column), self.edges))
