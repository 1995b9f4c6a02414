"""The dataset on Spark: the executors read the rows once, and keep them as parcels by unit.

Spark may compute any partition again, as when an executor is lost, and a frame need not give the
same rows twice. So the driver notes each bucket's checksum, and a scan refuses a bucket that has
another. No task draws noise, so with the same rows every attempt gives the same sums.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa

from dpfast.engine.backends.loading import Dataset, Loading
from dpfast.engine.backends.parcels import (
    PARCELS,
    parcel_batch,
    parcels_of,
    rows_in,
    shuffled,
)
from dpfast.engine.backends.spark_scan import WORKER_MEMORY, SparkRows
from dpfast.engine.budget import memory_budget
from dpfast.engine.chunks import UNIT, in_chunks, schema_by_role
from dpfast.engine.encoding.hashing import seed_for
from dpfast.engine.intake import Digest, Intake
from dpfast.engine.joins.plan import JoinPlan, plan_joins
from dpfast.engine.joins.steps import ROW_NUMBER, Filter, JoinStep, Lookup, numbered
from dpfast.engine.joins.tables import JoinedTable, from_spark
from dpfast.tables.casts.spellings import Consistency
from dpfast.tables.spark import check_expressions, redact_errors, run_redacted, shuffle_partitions
from dpfast.tables.transform import Transform, plan_transform

Batches: TypeAlias = Iterator[pa.RecordBatch]
# What an executor does with the batches of a frame.
Pipeline: TypeAlias = tuple[Callable[[Batches], Batches], ...]

# The bucket of the parcels that hold a task's `_Summary`, not rows.
_SUMMARY = -1


@dataclass
class _Summary:
    """What one task read. It holds no cell."""

    digest: Digest = field(default_factory=Digest)
    rows_read: int = 0
    rows: int = 0
    rows_without_unit: int = 0
    skipped_cells: int = 0
    spellings: set[tuple[str, str, str]] = field(default_factory=set)


def load(data: Any, loading: Loading, cleanup: ExitStack) -> Dataset:
    from pyspark import StorageLevel
    from pyspark.sql import functions

    with ExitStack() as files:
        plan = plan_joins(data, loading, files)
        keys, buckets = loading.public_keys, min(8 * shuffle_partitions(data), 4096)
        columns = plan.columns if loading.joins else loading.columns
        transform = plan_transform(plan.schema, columns, loading.reading, public_keys=keys)
        transform = replace(transform, decimal_mark_ambiguous=plan.decimal_mark_ambiguous)
        matched = tuple(map(transform.matched, keys))
        for table in (plan.data, *plan.tables):
            if table.frame is not None:
                check_expressions(table.frame, table.schema.names)
        frame, pipeline = _joined(plan, loading, buckets)
    schema = schema_by_role(columns, transform)
    intake = Intake(loading.salt, has_row_numbers=columns.unit == ROW_NUMBER)
    read = partial(_read, transform, schema, intake, loading.secret, buckets)
    parcels = _mapped(frame, (*pipeline, read))
    # This plans the frame, which computes any part of it that holds only local rows.
    run_redacted(partial(parcels.persist, StorageLevel.DISK_ONLY))
    cleanup.callback(parcels.unpersist)

    is_summary = functions.col("bucket") == _SUMMARY
    listing = parcels.groupBy("bucket").agg(
        functions.sum(functions.col("checksum").cast("decimal(38, 0)")),
        functions.collect_list(functions.when(is_summary, functions.col("rows"))),
    )
    summaries: list[_Summary] = []
    checksums, consistency = {}, Consistency()
    for bucket, checksum, found in run_redacted(listing.collect):
        checksums[bucket] = int(checksum) % 2**64
        summaries += map(pickle.loads, found)
    for summary in summaries:
        consistency.add({key: f"a cell with {key[2]}" for key in summary.spellings}, "on Spark")
    has_rows = any(summary.rows_read for summary in summaries)
    if loading.joins and not has_rows:
        has_rows = _has_rows(plan)
    digest = sum((summary.digest for summary in summaries), Digest())
    rows = parcels.where(~is_summary)
    return Dataset(
        matched,
        dict(zip(columns.keys, transform.key_types, strict=True)),
        has_rows,
        None if loading.salt is None else digest.to_bytes(loading.salt),
        sum(summary.rows_without_unit for summary in summaries),
        sum(summary.skipped_cells for summary in summaries),
        tuple(path for table in plan.tables for path in table.paths),
        SparkRows(
            shuffled(rows) if UNIT in schema.names else rows,
            schema,
            checksums,
            sum(summary.rows for summary in summaries),
            loading.secret,
            loading.memory_limit or WORKER_MEMORY,
        ).scan,
    )


def _joined(plan: JoinPlan, loading: Loading, buckets: int) -> tuple[Any, Pipeline]:
    """Return a frame, and the steps that turn its batches into the joined rows."""
    frame = plan.data.frame
    pipeline: Pipeline = (partial(from_spark, plan.data.schema),)
    if loading.joins:
        pipeline += (partial(map, plan.period),)
    if plan.columns.unit == ROW_NUMBER:
        pipeline += (partial(_numbered, loading.secret),)
    route = partial(_routed, buckets, loading.secret)
    for step, table in zip(plan.steps, plan.tables, strict=True):
        if not step.join.is_private:
            pipeline += (run_redacted(partial(_lookup, step, table)),)
            continue
        if table.frame is None:
            parcels = list(route(step.stacked_right(table.local_batches())))
            rows = pa.Table.from_batches(parcels) if parcels else []
            right = frame.sparkSession.createDataFrame(rows, PARCELS)
        else:
            steps = partial(from_spark, table.schema), step.stacked_right, route
            right = _mapped(table.frame, steps)
        frame = shuffled(_mapped(frame, (*pipeline, step.stacked_left, route)).union(right))
        pipeline = (rows_in, partial(_matched, step, loading.memory_limit or WORKER_MEMORY))
    return frame, pipeline


def _has_rows(plan: JoinPlan) -> bool:
    """Say whether the data has a row in the period, although none was left after the joins."""
    steps = partial(from_spark, plan.data.schema), partial(_marks, plan.period)
    return not run_redacted(_mapped(plan.data.frame, steps).isEmpty)


def _mapped(frame: Any, pipeline: Pipeline) -> Any:
    return frame.mapInArrow(redact_errors(partial(_run, pipeline)), PARCELS)


def _lookup(step: JoinStep, table: JoinedTable) -> Lookup:
    return Lookup.of(step, table.local_batches())


# The functions below run on the executors.


def _run(pipeline: Pipeline, batches: Batches) -> Batches:
    for step in pipeline:
        batches = step(batches)
    return batches


def _partition_id() -> int:
    from pyspark import TaskContext

    return int(TaskContext.get().partitionId())


def _numbered(secret: bytes, batches: Batches) -> Batches:
    return numbered(batches, secret, _partition_id() << 40)


def _marks(period: Filter, batches: Batches) -> Batches:
    if any(period(batch).num_rows for batch in batches):
        yield parcel_batch([(0, 0, b"")])


def _routed(buckets: int, secret: bytes, batches: Iterable[pa.RecordBatch]) -> Batches:
    return parcels_of(batches, buckets, seed_for(secret, "route"))


def _matched(step: JoinStep, memory_limit: int, batches: Batches) -> Batches:
    return step.join.joined(batches, memory_budget(memory_limit).for_rows, threads=1)


def _read(
    transform: Transform,
    schema: pa.Schema,
    intake: Intake,
    secret: bytes,
    buckets: int,
    batches: Batches,
) -> Batches:
    summary, intake = _Summary(), replace(intake)

    def chunks() -> Batches:
        for batch in map(transform, in_chunks(batches)):
            rows = intake(intake.digested(batch, schema.names))
            summary.rows_read += batch.rows_read
            summary.rows += rows.num_rows
            summary.skipped_cells += batch.skipped_cells
            summary.spellings |= batch.evidence.keys()
            yield rows

    # Where each row is a unit, rows need no shuffle, and each partition is a bucket.
    routing = buckets if UNIT in schema.names else None
    yield from parcels_of(chunks(), routing, seed_for(secret, "route"), _partition_id())
    summary.digest, summary.rows_without_unit = intake.digest, intake.rows_without_unit
    yield parcel_batch([(_SUMMARY, 0, pickle.dumps(summary))])
