"""Audits of `aggregate`, from raw rows to the published table.

One call makes many draws: its table holds copies of a small input that share no unit and no group,
and whose bounding, selection and noise are therefore independent.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dpfast.aggregation import (
    Count,
    CountDistinct,
    Histogram,
    Mean,
    Quantile,
    Ratio,
    Release,
    Sum,
    Table,
    Units,
    Variance,
    aggregate,
)
from dpfast.audit.auto_cases import auto_cases
from dpfast.audit.case import Case
from dpfast.audit.outputs import Floats
from dpfast.jobs.api import aggregate_many
from dpfast.sampling import Generator

_Row = tuple[int, int, float]  # unit, group, value
_UNITS = 3
_DELTA = 0.01


def release_cases(rng: Generator) -> list[Case]:
    def case(name: str, about: str, added: list[_Row], cost: int = 1, **query: Any) -> Case:
        groups = 1 + max(group for _, group, _ in added)
        is_public = query.pop("is_public", True)
        others: list[_Row] = [(0, 0, 0.0)] if is_public else []
        others += [(unit, 0, 0.0) for unit in (0, 2)] if "min_units" in query else []
        query = {"epsilon": 1, "max_groups": 1, "max_rows_per_group": 2, "rng": rng, **query}

        def draw(rows: Sequence[_Row], size: int) -> Floats:
            keys = {"group": np.arange(size * groups)} if is_public else None
            data = _copies(rows, size, groups)
            release = aggregate(data, unit="unit", by=["group"], keys=keys, **query)
            return _values_by_group(release, size * groups).reshape(size, -1)

        inputs = (others, others + added)
        return Case(f"aggregate-{name}", about, draw, inputs, 1, query.get("delta", 0), cost=cost)

    many_rows = [(1, 0, 1e9)] * 5
    return [
        case("rows", "a count, where a unit has too many rows", many_rows, metrics=[Count()]),
        case(
            "groups",
            "units, where one is in too many groups",
            [(1, group, 1.0) for group in range(4)],
            cost=4,
            metrics=[Units()],
            max_groups=2,
        ),
        case("sum", "a sum of values beyond the bounds", many_rows, metrics=[Sum("value", -1, 3)]),
        case(
            "unit-sum",
            "a sum bounded by each unit's total",
            many_rows,
            metrics=[Sum("value", 0, 3, per="unit")],
        ),
        case(
            "gaussian",
            "a count, a sum and a mean that share Gaussian noise",
            many_rows,
            cost=2,
            metrics=[Count(), Sum("value", 0, 3), Mean("value", 0, 3)],
            noise="gaussian",
            delta=_DELTA,
        ),
        case(
            "statistics",
            "a variance, a median and a histogram",
            many_rows,
            cost=100,
            metrics=[
                Variance("value", 0, 3),
                Quantile("value", 0, 3),
                Histogram("value", [0, 1, 3]),
            ],
        ),
        case(
            "selection",
            "private selection of a group of one unit",
            many_rows,
            metrics=[Units()],
            delta=_DELTA,
            is_public=False,
        ),
        case(
            "wide-selection",
            "private selection, with Gaussian noise, of a unit's many groups",
            [(1, group, 1.0) for group in range(10)],
            cost=5,
            metrics=[Units()],
            max_groups=2,
            noise="gaussian",
            delta=_DELTA,
            is_public=False,
        ),
        case(
            "keys-only",
            "the whole budget spent on a unit's many groups, with no bound given",
            [(1, group, 1.0) for group in range(300)],
            cost=100,
            metrics=[],
            max_groups=None,
            delta=_DELTA,
            is_public=False,
        ),
        case(
            "min-units",
            "a group that one unit lifts to its least number of units",
            many_rows,
            cost=2,
            metrics=[],
            min_units=3,
            delta=_DELTA,
            is_public=False,
        ),
        case(
            "distinct",
            "distinct values, where a unit has too many",
            [(1, 0, value) for value in range(1, 6)],
            cost=2,
            metrics=[CountDistinct("value")],
        ),
        case(
            "unit-mean",
            "a mean of units' means, one of them beyond the bounds",
            many_rows,
            metrics=[Mean("value", 0, 3, per="unit")],
        ),
        case(
            "ratio",
            "a ratio of sums of values beyond the bounds",
            many_rows,
            metrics=[Ratio("value", "value", (0, 3), (1, 2))],
        ),
        _job_case(rng),
        *auto_cases(rng),
    ]


def _job_case(rng: Generator) -> Case:
    """Each copy has a total and its parts. Reconciling joins no two copies."""
    groups = 4
    tables = {
        "total": Table(by="copy", metrics=[Count()]),
        "parts": Table(by=["copy", "part"], metrics=[Count()]),
    }

    def draw(rows: Sequence[_Row], size: int) -> Floats:
        data = _copies(rows, size, groups)
        data["copy"], data["part"] = np.divmod(data["group"], groups)
        job = aggregate_many(
            data,
            unit="unit",
            tables=tables,
            keys={"copy": range(size), "part": range(groups)},
            max_groups=3,
            max_rows_per_group=1,
            epsilon=1,
            rng=rng,
        )
        # Reconciling shifts all copies by one noisy fraction, which would mark each call's outputs.
        return np.rint(np.asarray(job["total"].table["count"].to_numpy(), np.float64))

    others = [(0, 0, 0.0)]
    added = [(1, group, 0.0) for group in range(groups)] * 4
    about = "the reconciled total of a job, in which a unit's groups merge"
    return Case("aggregate-job", about, draw, (others, others + added), cost=4)


def _copies(rows: Sequence[_Row], size: int, groups: int) -> dict[str, Any]:
    units, places, values = np.array(rows, np.float64).reshape(-1, 3).T
    copy = np.arange(size)[:, None]
    return {
        "unit": (copy * _UNITS + units.astype(np.int64)).ravel(),
        "group": (copy * groups + places.astype(np.int64)).ravel(),
        "value": np.tile(values, size),
    }


def _values_by_group(release: Release, groups: int) -> Floats:
    """A group that was not released is a row of NaN. With no metric, any other is a 1."""
    table, names = release.table, [column.name for column in release.explanation.columns]
    columns = [table[name].to_numpy() for name in names] or [np.ones(len(table))]
    values = np.full((groups, len(columns)), np.nan)
    values[table["group"].to_numpy()] = np.column_stack(columns)
    return values
