"""The tables in which one quantity is estimated."""

from dataclasses import dataclass
from fractions import Fraction

import pyarrow as pa

from dpfast.core.groups import Groups, Limits
from dpfast.core.selection import SelectionWeights


@dataclass(frozen=True)
class Scope:
    """The tables that an estimator measures, and the contribution bounds that the user gave."""

    tables: tuple[int, ...]
    groupings: tuple[Groups, ...]
    limits: Limits
    each_row: bool
    # Rows that are their own units have no ids, even where a join repeats them.
    has_ids: bool
    auto_share: Fraction
    # For each table, what weighted selection measured. It is already paid for.
    selection_weights: tuple[SelectionWeights | None, ...] = ()
    key_tables: tuple[pa.Table, ...] = ()
    # For each table, whether its groups were selected privately.
    selected: tuple[bool, ...] = ()

    @property
    def groups(self) -> list[int]:
        return [grouping.size for grouping in self.groupings]
