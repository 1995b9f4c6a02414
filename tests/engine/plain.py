"""The engine's definitions in plain Python, and helpers to compare results."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pyarrow as pa

from dpfast.core.aggregates.bins import Bins
from dpfast.core.aggregates.counts import (
    FULL_WEIGHT,
    KeptRows,
    KeptUnits,
    Present,
    SelectionWeight,
)
from dpfast.core.aggregates.distinct import DistinctItems
from dpfast.core.aggregates.per_unit import UnitCount, UnitMean, UnitTotal
from dpfast.core.aggregates.profiles import PairsProfile, UnitTotalProfile, ValueProfile
from dpfast.core.aggregates.totals import Squares, Total
from dpfast.core.bounding.limiters import LIMITERS
from dpfast.engine.dataset import execute, open_dataset
from dpfast.engine.grid import Grid
from dpfast.engine.merging import stacked
from dpfast.engine.outputs import Int128Array, OverallCounts
from dpfast.engine.sparse import Cells, ItemSets
from dpfast.engine.spec import Grouping, Limits, ScanSpec
from dpfast.tables.options import Columns

GRID = Grid(-2, -8, 20)
EDGES = (-1.0, 0.0, 2.5)
ROWS, UNITS, TOTAL, WEIGHT = KeptRows(), KeptUnits(), Total("x", GRID), SelectionWeight()
SQUARES, BINS, SHAPE = Squares("x", GRID, 6), Bins("x", EDGES), PairsProfile((2, 4), (2, 3))
PER_UNIT = UnitTotal("x", GRID), UnitMean("x", GRID), UnitCount("x", Grid(0, 1, 3))
PROFILES = ValueProfile("x", EDGES), UnitTotalProfile("x", EDGES)
EVERYTHING = (ROWS, UNITS, TOTAL, Present("x"), WEIGHT, SQUARES, BINS, SHAPE, *PER_UNIT, *PROFILES)


@dataclass(frozen=True)
class Job:
    unit: str | None
    scan: ScanSpec

    def columns(self):
        groupings = self.scan.groupings
        specs = [spec for grouping in groupings for spec in grouping.aggregates]
        read = [
            (spec.column, hasattr(spec, "max_items")) for spec in specs if hasattr(spec, "column")
        ]
        keys = [name for grouping in groupings for name in grouping.by]
        return Columns(
            self.unit,
            keys=tuple(keys + [name for spec in specs for name in spec.limits.by or ()]),
            numbers=tuple(name for name, is_item in read if not is_item),
            items=tuple(name for name, is_item in read if is_item),
            filters=tuple(grouping.where for grouping in groupings if grouping.where),
        )


def scan_of(groupings, secret):
    return ScanSpec(groupings, secret, LIMITERS)


def limited(aggregates, limits, cap=None):
    def own(spec):
        if spec == WEIGHT and cap:
            return Limits(cap)
        return replace(limits, max_rows=None) if isinstance(spec, UnitTotal) else limits

    return tuple(replace(spec, limits=own(spec)) for spec in aggregates)


def job_of(
    max_groups=None,
    max_rows=None,
    *,
    cap=1000,
    secret=0,
    unit="id",
    by=("key",),
    aggregates=EVERYTHING,
    **options,
):
    aggregates = limited(aggregates, Limits(max_groups, max_rows), cap)
    return Job(unit, scan_of((Grouping(by, aggregates, **options),), secret.to_bytes(32)))


def many_tables(unit, max_groups=None, max_rows=None):
    """Every kind of grouping, with limits that they share and with limits of their own."""
    shared, own = Limits(max_groups, max_rows, ("key", "x")), Limits(max_groups, max_rows)
    aggregates = (
        *limited((ROWS, TOTAL, BINS, SHAPE), shared),
        *limited((UNITS, DistinctItems("x", 2)), own),
    )
    listed = pa.table({"key": [3, 1, 77]})
    groupings = (
        Grouping((), aggregates),
        Grouping(("key",), aggregates, listed, remainder=True, where="x > 0"),
        Grouping(("key", "x"), aggregates),
        Grouping(("x",), aggregates, where="x > 100"),
    )
    return Job(unit, scan_of(groupings, b"secret"))


def shards_of(job, data, **options):
    with open_dataset(data, job.columns(), secret=job.scan.secret, **options) as dataset:
        return list(execute(dataset, job.scan))


def results_of(job, data, **options):
    """Each grouping's sums, whose outputs can also be looked up without their limits."""
    shards = shards_of(job, data, **options)
    assert sorted(shard.grouping for shard in shards) == [shard.grouping for shard in shards]
    results = []
    for index in range(len(job.scan.groupings)):
        sums = stacked([shard for shard in shards if shard.grouping == index])
        outputs = {replace(spec, limits=Limits()): out for spec, out in sums.outputs.items()}
        results.append(replace(sums, outputs=outputs))
    return results


def sums_of(job, data, **options):
    (sums,) = results_of(job, data, **options)
    return sums


def flat(sums):
    """Every sum that is not 0, as {(aggregate, key or bin...): int}."""
    keys = [tuple(row.values()) for row in sums.keys.to_pylist()] or [()] * sums.size
    assert len(set(keys)) == sums.size
    found = {}
    for name, out in sums.outputs.items():
        if isinstance(out, OverallCounts):
            found |= {(name, *place): int(value) for place, value in np.ndenumerate(out.values)}
        elif isinstance(out, Cells):
            for group, place, count in zip(out.group, out.bin, out.count, strict=True):
                found[name, keys[group], int(place)] = int(count)
        else:
            if isinstance(out, ItemSets):
                values = out.sizes()
            else:
                values = out.to_ints() if isinstance(out, Int128Array) else out.values
            found |= {(name, key): int(value) for key, value in zip(keys, values, strict=True)}
    return {cell: value for cell, value in found.items() if value}


def summary(results):
    return [(flat(sums), sums.diagnostics) for sums in results]


def unbounded(job, table):
    """What `flat` must give for `EVERYTHING` when no bound drops a row."""
    (grouping,) = job.scan.groupings
    units = defaultdict(lambda: defaultdict(list))
    listed = grouping.keys and {tuple(row.values()) for row in grouping.keys.to_pylist()}
    for number, row in enumerate(table.to_pylist()):
        unit = number if job.unit is None else row[job.unit]
        key = tuple(row[by] for by in grouping.by)
        if unit is not None and (listed is None or key in listed):
            units[unit][key].append(row["x"])
        elif unit is not None and grouping.remainder:
            units[unit][(None,) * len(key)].append(row["x"])
    sums = Counter()
    for groups in units.values():
        k = len(groups)
        for key, rows in groups.items():
            values = [x for x in rows if x is not None and not math.isnan(x)]
            sums[ROWS, key] += len(rows)
            sums[UNITS, key] += 1
            sums[Present("x"), key] += len(values)
            sums[WEIGHT, key] += math.isqrt(FULL_WEIGHT**2 // k)
            sums[PER_UNIT[2], key] += min(max(len(values), 1), 3)
            cell = bisect_right(SHAPE.group_edges, k), bisect_right(SHAPE.row_edges, len(rows))
            sums[SHAPE, *cell] += FULL_WEIGHT // k
            for x in values:
                sums[TOTAL, key] += _clamped(_steps(x))
                sums[SQUARES, key] += (_clamped(_steps(x)) - 6) ** 2
                sums[BINS, key, bisect_right(EDGES, x)] += 1
                sums[PROFILES[0], bisect_right(EDGES, x)] += FULL_WEIGHT // (k * len(rows))
            if values:
                steps = sum(map(_steps, values))
                sums[PER_UNIT[0], key] += _clamped(steps)
                sums[PER_UNIT[1], key] += _clamped(round(Fraction(steps, len(values))))
                if not math.isnan(total := float(np.cumsum(values)[-1])):
                    sums[PROFILES[1], bisect_right(EDGES, total)] += FULL_WEIGHT // k
    return {cell: value for cell, value in sums.items() if value}


def _steps(x):
    return round(Fraction(min(max(x, -(2.0**60)), 2.0**60)) * 4)


def _clamped(steps):
    return min(max(steps, GRID.low), GRID.high)


def random_table(rows, units, groups, *, text=False, seed=0):
    """Some ids, keys and values are null. Values are eighths, so they add up in any order."""
    rng = np.random.default_rng(seed)
    ids, keys = rng.integers(0, units, rows), rng.zipf(1.2, rows) % groups
    if text:
        ids, keys = np.char.add("user-", (ids**2).astype(str)), np.char.add("g", keys.astype(str))
    columns = {"id": ids, "key": keys, "x": rng.integers(-30, 60, rows) / 8}
    return pa.table({n: pa.array(v, mask=rng.random(rows) < 0.02) for n, v in columns.items()})
