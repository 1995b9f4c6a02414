"""Noisy scaled sums and their tails, in the units of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dpfast.estimators.estimate import Reals
from dpfast.estimators.scaled.histograms import NoisyHistogram


@dataclass(frozen=True)
class NoisyTable:
    """One table's scaled sums, with a row for each cell of a group, and their noise's sd."""

    cells: Reals
    deviation: float


@dataclass(frozen=True)
class NoisyShape:
    """What was measured under one bound: the tables, and the units that were too large for them.

    A tail table's cells are in units, by sign, level, cell of a group and group.
    """

    tables: list[NoisyTable]
    gaussian: bool
    tail: NoisyHistogram | None = None
    tail_tables: Sequence[NoisyTable | None] = ()

    def without_last_group(self, chosen: Sequence[bool]) -> "NoisyShape":
        def cut(table: NoisyTable, at: int) -> NoisyTable:
            return replace(table, cells=table.cells[..., :-1]) if chosen[at] else table

        tails = [table and cut(table, at) for at, table in enumerate(self.tail_tables)]
        tables = [cut(table, at) for at, table in enumerate(self.tables)]
        return replace(self, tables=tables, tail_tables=tails)
