"""Step 3: read the data once, and scan it for exact sums. Only this step sees rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dpfast.aggregation.keys import crossed
from dpfast.aggregation.request import Request
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.spec import Grouping, ScanSpec
from dpfast.errors import DataError
from dpfast.ledger import Ledger
from dpfast.sampling import Generator, secret_key
from dpfast.tables.options import Columns

if TYPE_CHECKING:
    from dpfast.engine.dataset import Dataset

# The ledger keys each digest itself, and keeps it from all but the operator.
_DIGEST_SALT = b"dpfast input digest, version 1.."


@dataclass(frozen=True)
class Resources:
    rng: Generator
    memory_limit: int | None = None
    progress: Callable[[float], None] | None = None


@dataclass(frozen=True)
class OpenData:
    """An input that has been read. `secret` is the one that it was partitioned with."""

    dataset: "Dataset"
    secret: bytes = field(repr=False)
    memory_limit: int | None = None


@contextmanager
def open_data(
    data: Any, request: Request, resources: Resources, ledger: Ledger | None = None
) -> Iterator[OpenData]:
    # The engine loads numba, which a dry run can do without.
    from dpfast.engine.dataset import open_dataset

    secret = secret_key(resources.rng)
    with open_dataset(
        data,
        _columns(request),
        request.reading,
        secret=secret,
        public_keys=request.key_tables,
        joins=request.joins,
        dated_joins=ledger is not None and ledger.renew is not None,
        salt=_DIGEST_SALT if ledger else None,
        threads=resources.rng.threads,
        memory_limit=resources.memory_limit,
        progress=resources.progress,
    ) as dataset:
        # That an input or a period has rows at all is taken as public.
        if request.period and not dataset.has_rows:
            raise DataError(
                f"No row has a {request.period.column} in {request.period.charged.name}, so "
                "nothing was charged or released. Check the period and the data."
            )
        if ledger and not dataset.has_rows:
            raise DataError("The data has no rows, so nothing was charged or released. Check it.")
        yield OpenData(dataset, secret, resources.memory_limit)


def groupings_of(opened: OpenData | None, request: Request) -> list[Grouping]:
    """Return each table's rows and groups. Keys are None until selected, or without data."""
    listed = () if opened is None else tuple(opened.dataset.public_keys)
    groupings = []
    for table in request.tables:
        keys = crossed(listed, table.by) if listed and table.by and table.listed_groups else None
        remainder = keys is not None and request.measures_remainder(table)
        groupings.append(Grouping(table.by, (), keys, remainder=remainder, where=table.where))
    return groupings


def execute(opened: OpenData, scan: ScanSpec) -> Iterator[ExactAggregates]:
    from dpfast.engine.dataset import execute as scanned

    return scanned(opened.dataset, scan)


def _columns(request: Request) -> Columns:
    metrics = request.metrics
    return Columns(
        request.unit,
        request.key_columns,
        tuple(dict.fromkeys(name for metric in metrics for name in metric._numbers)),
        unit_per=request.unit_per,
        filters=tuple(dict.fromkeys(table.where for table in request.tables if table.where)),
        items=tuple(dict.fromkeys(name for metric in metrics for name in metric._items)),
        period=request.period.where if request.period else None,
    )
