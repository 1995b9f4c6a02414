"""What the engine is asked: one scan, its groupings, and the aggregates of each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import pyarrow as pa

from dpfast.engine.contributions import Contributions
from dpfast.engine.outputs import Output

if TYPE_CHECKING:
    from dpfast.engine.pairing.stage import Stage

Out = TypeVar("Out", bound=Output)


@dataclass(frozen=True)
class Limits:
    """A unit keeps at most `max_groups` groups and `max_rows` rows in each, chosen at random.

    None is no limit. Rows that the grouping does not count are dropped first, and a remainder
    group counts as one group. Under a lower `max_groups`, a unit keeps a subset of the same groups.

    With `by`, the limits apply to the combinations of those key columns instead, and every grouping
    with equal limits sums the same kept rows. Only rows that none of them counts are dropped first.
    `by` must include the columns of each such grouping.
    """

    max_groups: int | None = None
    max_rows: int | None = None
    by: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for limit in (self.max_groups, self.max_rows):
            if limit is not None and not (isinstance(limit, Integral) and limit >= 1):
                raise ValueError(f"{self} must be whole numbers from 1")


@dataclass(frozen=True)
class AggregateSpec(ABC, Generic[Out]):
    """One exact statistic. A subclass is a frozen dataclass; equal ones are computed once."""

    limits: Limits = field(default=Limits(), kw_only=True)
    # Whether another scan of the same groups usually follows, so that the cache pays.
    is_probe: ClassVar[bool] = False

    @abstractmethod
    def zeros(self, groups: int) -> Out:
        """Return the output for no rows. Its type says how to merge it and how large it is."""

    def bytes_for(self, groups: int, rows: int) -> int:
        """Return the most memory that the output needs, for these many groups and input rows."""
        fixed = self.zeros(0).nbytes
        return fixed + groups * (self.zeros(1).nbytes - fixed)

    def add(self, out: Out, block: Contributions) -> None:
        """Add what a block of whole units contributes to one grouping."""
        raise NotImplementedError

    def add_all(self, outs: Sequence[Out], blocks: Sequence[Contributions]) -> None:
        """Add one block of units to every grouping that lists this aggregate, in the scan's order.

        Override this instead of `add` to treat a unit alike in all of them. Units have the same
        numbers in each of `blocks`.
        """
        for out, block in zip(outs, blocks, strict=True):
            self.add(out, block)


@dataclass(frozen=True, eq=False)
class Grouping:
    """One table of a scan. `by` names key columns of the dataset.

    `keys` lists the groups: distinct rows with the `by` columns, in the dataset's key types. None
    means all that are found. Rows outside the list are dropped or, with `remainder`, go to one
    more group at the end.

    Before that, a row is dropped if it fails `where`, a filter of the dataset.
    """

    by: tuple[str, ...]
    aggregates: tuple[AggregateSpec[Any], ...]
    keys: pa.Table | None = None
    remainder: bool = False
    where: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "aggregates", tuple(dict.fromkeys(self.aggregates)))
        if not self.by:
            object.__setattr__(self, "keys", None)
        if self.remainder and self.keys is None:
            raise ValueError("Only a grouping with listed keys has a remainder")
        for aggregate in self.aggregates:
            if aggregate.limits.by is not None and not set(self.by) <= set(aggregate.limits.by):
                raise ValueError(f"{aggregate.limits} lacks some of the columns {self.by}")

    @property
    def fixed_size(self) -> int | None:
        """The number of groups, unless it depends on the data."""
        if self.keys is None:
            return None if self.by else 1
        return int(self.keys.num_rows) + self.remainder


class Limiters(NamedTuple):
    """The core's two functions that apply a limit to a block's pairs."""

    max_groups: Callable[["Stage", int], "Stage"]
    max_rows: Callable[["Stage", int], "Stage"]


@dataclass(frozen=True, eq=False)
class ScanSpec:
    """One pass over a dataset. `secret` decides which groups and rows each unit keeps."""

    groupings: tuple[Grouping, ...]
    secret: bytes = field(repr=False)
    limiters: Limiters

    @property
    def limits_rows(self) -> bool:
        return any(each.limits.max_rows for own in self.groupings for each in own.aggregates)
