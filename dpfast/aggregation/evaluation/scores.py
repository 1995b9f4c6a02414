"""How far repeated releases of one table are from its true values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfast.aggregation.evaluation.coverage import Coverage, Finding
from dpfast.aggregation.evaluation.truth import Truth
from dpfast.aggregation.release import Release
from dpfast.estimators.estimate import Reals
from dpfast.estimators.reconciling.margins import matching_labels

FIELDS = pa.schema(
    {
        "column": pa.string(),
        **dict.fromkeys(("relative_error", "error", "coverage", "nulls", "open"), pa.float64()),
        "groups": pa.float64(),
        "true_groups": pa.int64(),
        "clamping_error": pa.float64(),
        "warning": pa.string(),
    }
)
_LARGEST = 10


class Scores:
    """Running totals for each group, so that no release has to be kept."""

    def __init__(self, truth: Truth, given_bounds: bool) -> None:
        self._truth, self._given_bounds = truth, given_bounds
        self._runs = self._groups = 0
        self._squares, self._answers = (
            {name: np.zeros(truth.size) for name in truth.columns} for _ in range(2)
        )
        self._coverage = {
            name: Coverage(_largest(truth.rows, true)) for name, true in truth.columns.items()
        }

    def add(self, release: Release) -> None:
        table = release.table
        if release._contents.remainder:
            table = table.slice(0, table.num_rows - 1)
        self._runs += 1
        self._groups += table.num_rows
        if not table.num_rows:
            return
        own, released = matching_labels(self._truth.keys, table, release.explanation.by)
        places = np.argsort(own)[released] if release.explanation.by else np.zeros(1, np.int64)
        for name, column in self._truth.columns.items():
            known = np.isfinite(column[places])
            groups = places[known]
            value, low, high = (
                table[each].to_numpy().astype(float)[known]
                for each in release.explanation.interval(name)
            )
            self._coverage[name].add(groups, column[groups], value, low, high)
            answered = ~np.isnan(value)
            self._answers[name][groups] += answered
            self._squares[name][groups[answered]] += (value - column[groups])[answered] ** 2

    def rows(self) -> Iterator[tuple[dict[str, Any], list[Finding]]]:
        """Yield each column's `FIELDS` and findings, or one row with no column for keys alone."""
        sizes = {"groups": self._groups / self._runs, "true_groups": self._truth.size}
        if not self._truth.columns:
            yield sizes, []
        for name, true in self._truth.columns.items():
            coverage, unclamped = self._coverage[name], self._truth.unclamped[name]
            findings = list(coverage.findings(self._given_bounds, self._named))
            with np.errstate(divide="ignore", invalid="ignore"):
                errors = np.sqrt(self._squares[name] / self._answers[name])
                relative, clamping = errors / abs(true), abs(true / unclamped - 1)
            row = {
                "column": name,
                "relative_error": _median(relative),
                "error": _median(errors),
                **coverage.shares(),
                **sizes,
                "clamping_error": _median(clamping),
                "warning": findings[0].kind if findings else None,
            }
            yield row, findings

    def _named(self, group: int) -> str:
        (key,) = self._truth.keys.slice(group, 1).to_pylist()
        return ", ".join(f"{name} = {'null' if v is None else v}" for name, v in key.items())


def _largest(rows: Reals, true: Reals) -> NDArray[np.int64]:
    """Return the groups with the most rows or the largest values. A lone group is the column."""
    if len(rows) < 2:
        return np.empty(0, np.int64)
    by_rows, by_value = (np.argsort(-abs(each), kind="stable")[:_LARGEST] for each in (rows, true))
    return np.union1d(by_rows, by_value)


def _median(values: Reals) -> float | None:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else None
