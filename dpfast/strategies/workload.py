"""What a release asks for, as far as a strategy needs to know. All of it is public."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import pyarrow as pa

from dpfast.core.groups import Groups
from dpfast.estimators.estimands import Estimand
from dpfast.estimators.estimate import Estimate


@dataclass(frozen=True)
class Column:
    """A column of the release.

    `adds_up`: it can be totalled. `signed`: its true value may be negative. `whole`: it is a count.
    """

    name: str
    description: str
    adds_up: bool = False
    signed: bool = False
    whole: bool = False


@dataclass(frozen=True, eq=False)
class Need:
    """What one metric needs: estimates of `estimand`, which `transform` turns into its `columns`.

    Tables whose needs have the same `quantity`, if it is not None, are made to agree.
    """

    estimand: Estimand
    columns: tuple[Column, ...]
    transform: Callable[[Estimate], Estimate]
    label: str
    weight: Fraction
    per_row: bool
    quantity: Hashable | None


@dataclass(frozen=True, eq=False)
class TableNeeds:
    """One table. With `shows_remainder`, it may have a row for the rows outside its groups."""

    groups: Groups
    metrics: tuple[Need, ...]
    weight: Fraction
    min_units: int | None
    shows_remainder: bool

    @property
    def by(self) -> tuple[str, ...]:
        return self.groups.by

    @property
    def where(self) -> str | None:
        return self.groups.where

    @property
    def selects_groups(self) -> bool:
        return self.groups.listed is None


@dataclass(frozen=True, eq=False)
class Workload:
    """A limit is None if it is left to the strategy. The limits count groups of `key_columns`.

    Without `has_ids` each input row is a unit. `each_row` says that no join repeats it either.
    """

    tables: tuple[TableNeeds, ...]
    key_columns: tuple[str, ...]
    key_tables: tuple[pa.Table, ...]
    max_groups: int | None
    max_rows_per_group: int | None
    has_ids: bool
    each_row: bool
    is_job: bool
    noise: str
    non_negative: bool
    auto_share: Fraction

    @cached_property
    def metrics(self) -> tuple[Need, ...]:
        return tuple(metric for table in self.tables for metric in table.metrics)

    @property
    def groups(self) -> tuple[Groups, ...]:
        return tuple(table.groups for table in self.tables)

    @property
    def selects_groups(self) -> bool:
        return any(table.selects_groups for table in self.tables)
