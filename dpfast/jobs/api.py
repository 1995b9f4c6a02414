"""`dpfast.aggregate_many`: several tables, for one read and one charge."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, Unpack

from dpfast.aggregation.api import checked_resources, key_files
from dpfast.aggregation.metrics.flags import Auto
from dpfast.aggregation.pipeline import run
from dpfast.aggregation.query import Table, query
from dpfast.aggregation.reading import Reading, checked_reading
from dpfast.aggregation.request import AUTO_SHARE, EachRow
from dpfast.jobs.job import Job
from dpfast.ledger_store.store import LedgerStore
from dpfast.parameters import Number
from dpfast.sampling import Generator
from dpfast.tables.joins import Join


def aggregate_many(
    data: Any,
    *,
    unit: str | EachRow,
    tables: Mapping[str, Table],
    unit_per: str | Sequence[str] | None = None,
    epsilon: Number | None = None,
    delta: Number = 0,
    rho: Number | None = None,
    keys: Any = None,
    min_units: int | None = None,
    max_groups: int | Auto | None = None,
    max_rows_per_group: int | Auto | None = None,
    noise: Literal["auto", "laplace", "gaussian"] = "auto",
    non_negative: bool = False,
    auto_share: Number = AUTO_SHARE,
    join: Join | Sequence[Join] | None = None,
    period: tuple[str, str] | None = None,
    complete_through: date | str | None = None,
    partial: bool = False,
    ledger: LedgerStore | None = None,
    label: str | None = None,
    share: Number | None = None,
    dry_run: bool = False,
    rng: Generator | None = None,
    memory_limit: int | str | None = None,
    **reading: Unpack[Reading],
) -> Job:
    """Return several tables whose totals agree, for one read of the data and one charge.

    tables: a `dpfast.Table` for each name.
    keys: a dict of lists, or a list of key tables and files. A table's groups are every
        combination of them, or are selected privately if one of its columns has no keys.
    max_groups, max_rows_per_group: count the groups of all the tables' columns together.

    The other arguments are those of `dpfast.aggregate`, and hold for all the tables.
    """
    resources = checked_resources(rng, memory_limit)
    request = query(
        tables=tables,
        is_job=True,
        unit=unit,
        unit_per=unit_per,
        epsilon=epsilon,
        delta=delta,
        rho=rho,
        share=share,
        keys=keys,
        min_units=min_units,
        max_groups=max_groups,
        max_rows_per_group=max_rows_per_group,
        noise=noise,
        non_negative=non_negative,
        auto_share=auto_share,
        join=join,
        period=period,
        complete_through=complete_through,
        partial=partial,
        reading=checked_reading("aggregate_many", reading),
        data=data,
        memory_limit=resources.memory_limit,
    )
    return Job(run(data, request, resources, ledger, label, dry_run, key_files(keys)).releases)
