"""The open rows, and exact scans of them. Only the curator and non-private tools use this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from dpfast.core.budget import require
from dpfast.core.groups import Groups
from dpfast.core.public_keys import crossed
from dpfast.engine.exact import Diagnostics, ExactAggregates
from dpfast.engine.spec import AggregateSpec, Grouping, ScanSpec
from dpfast.sampling import Generator, secret_key
from dpfast.tables.options import Columns, ReadOptions

if TYPE_CHECKING:
    from dpfast.engine.dataset import Dataset


@dataclass(frozen=True)
class Resources:
    rng: Generator
    memory_limit: int | None = None
    progress: Callable[[float], None] | None = None


@dataclass
class OperatorNotes:
    """Exact counts of what was read and dropped, which the curator fills in. Never publish them."""

    tables: list[Diagnostics] = field(default_factory=list)
    rows_without_unit: int = 0
    skipped_cells: int = 0


@dataclass(frozen=True)
class OpenRows:
    """An input that has been read. `secret` decides which rows bounding keeps."""

    dataset: "Dataset"
    secret: bytes = field(repr=False)
    resources: Resources

    def with_generator(self, rng: Generator) -> "OpenRows":
        """Return the same rows for an independent release, which bounds them afresh."""
        return OpenRows(self.dataset, secret_key(rng), replace(self.resources, rng=rng))

    def with_public_keys(self, groups: Groups) -> Groups:
        """Replace whatever keys these groups have by the public ones, or by none."""
        if groups.listed is None or not groups.by:
            return replace(groups, keys=None)
        keys = crossed(tuple(self.dataset.public_keys), groups.by)
        require(keys.num_rows <= groups.listed, "a table has more groups than it states")
        return replace(groups, keys=keys)

    def scan(
        self, wanted: Sequence[tuple[Groups, Sequence[AggregateSpec[Any]]]]
    ) -> Iterator[ExactAggregates]:
        """Aggregate exactly. A table without keys gets every group in the data, no remainder."""
        from dpfast.core.bounding.limiters import LIMITERS
        from dpfast.engine.dataset import execute

        groupings = tuple(
            Grouping(g.by, tuple(aggregates), g.keys, g.remainder and g.keys is not None, g.where)
            for g, aggregates in wanted
        )
        return execute(self.dataset, ScanSpec(groupings, self.secret, LIMITERS))


@contextmanager
def open_rows(
    data: Any, columns: Columns, reading: ReadOptions, resources: Resources, **options: Any
) -> Iterator[OpenRows]:
    """`options` are those of `open_dataset`."""
    # The engine loads numba, which a dry run can do without.
    from dpfast.engine.dataset import open_dataset

    secret = secret_key(resources.rng)
    with open_dataset(
        data,
        columns,
        reading,
        secret=secret,
        threads=resources.rng.threads,
        memory_limit=resources.memory_limit,
        progress=resources.progress,
        **options,
    ) as dataset:
        yield OpenRows(dataset, secret, resources)
