"""`dpfast.sql`."""

from collections.abc import Mapping
from typing import Any, Unpack

from dpfast.aggregation.pipeline import run
from dpfast.aggregation.reading import Reading, checked_reading
from dpfast.aggregation.release import Release
from dpfast.core.rows import Resources
from dpfast.errors import ParameterError
from dpfast.ledger_store.store import LedgerStore
from dpfast.runtime.memory import checked_memory_limit
from dpfast.sampling import Generator, checked_generator
from dpfast.sql_queries.compiler import compile_query


def sql(
    query: str,
    tables: Mapping[str, Any] | None = None,
    *,
    public: Mapping[str, Any] | None = None,
    ledger: LedgerStore | None = None,
    label: str | None = None,
    intervals: bool = False,
    dry_run: bool = False,
    rng: Generator | None = None,
    memory_limit: int | str | None = None,
    **reading: Unpack[Reading],
) -> Release:
    """Run BigQuery's SELECT WITH DIFFERENTIAL_PRIVACY on files or frames. See docs/sql.md.

    tables: the private tables by name, each anything that `aggregate` reads.
    public: the tables that hold no one's data, by name.
    intervals: follow each selected aggregate with the ends of its 95% interval.

    The other arguments are those of `aggregate`.
    """
    if intervals not in (False, True):
        raise ParameterError(f"intervals must be True or False, not {intervals!r}.")
    resources = Resources(checked_generator(rng), checked_memory_limit(memory_limit))
    options = checked_reading("sql", reading)
    private, listed = _by_name(tables, "tables"), _by_name(public, "public")
    plan = compile_query(query, private, listed, options, resources.memory_limit)
    plan = plan if dry_run else plan.validated()
    outcome = run(
        plan.data,
        plan.request,
        resources,
        ledger,
        label,
        dry_run,
        also_read=[*private.values(), *listed.values()],
    )
    return outcome.release if dry_run else plan.result(outcome.release, intervals)


def _by_name(tables: object, argument: str) -> Mapping[str, Any]:
    tables = {} if tables is None else tables
    if not isinstance(tables, Mapping) or not all(isinstance(name, str) for name in tables):
        raise ParameterError(f'{argument} must be a dict such as {{"visits": "visits.csv"}}.')
    return tables
