"""Make one quantity agree across tables whose listed keys may miss some rows.

Tables that miss the same rows form a set, and agree on every margin. Different sets agree only in
the total: a row with an unlisted country may be on any day. So each set is reconciled alone. Its
sum and its remainder are then one estimate of the total, and it moves to meet the best estimate.
The two steps together are least squares.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfast.estimators.non_negative import non_negative
from dpfast.estimators.reconciling import Cells, Reconciled, Reconciler
from dpfast.estimators.reconciling.listed import Floats
from dpfast.estimators.reconciling.projection import SMALLEST_VARIANCE

# Two remainders that are within this many deviations are taken to hold the same rows.
_SAME_ROWS = 4


@dataclass(frozen=True)
class _Set:
    """Tables that list the same rows. With `has_rest`, each has one more value for the others."""

    tables: list[int]
    has_rest: bool
    reconciler: Reconciler

    def listed(self, values: Mapping[int, Floats]) -> dict[int, Floats]:
        return {t: values[t][:-1] if self.has_rest else values[t] for t in self.tables}

    def fit(self, values: Mapping[int, Floats], variances: Mapping[int, float]) -> "_Fit":
        listed = dict(enumerate(self.listed(values).values()))
        own = {place: variances[table] for place, table in enumerate(self.tables)}
        best = min(own, key=lambda place: len(listed[place]) * own[place])
        # Reconciling one table's variances gives each cell's covariance with the set's sum.
        ones = {at: np.full(len(cells), own[at] * (at == best)) for at, cells in listed.items()}
        covariances = {at: r.values for at, r in self.reconciler.reconcile(ones, own).items()}
        cells = self.reconciler.reconcile(listed, own)
        total, variance = cells[best].values.sum(axis=0), float(covariances[best].sum())
        if self.has_rest:
            spread = 1 / sum(1 / each for each in own.values())
            rest = spread * sum(values[t][-1] / variances[t] for t in self.tables)
            total, variance = total + rest, variance + spread
            covariances = {at: np.append(each, spread) for at, each in covariances.items()}
            cells = {
                at: Reconciled(np.vstack([r.values, rest]), np.append(r.variances, spread))
                for at, r in cells.items()
            }
        return _Fit(cells, covariances, total, variance)


@dataclass(frozen=True)
class _Fit:
    """A set reconciled alone, by each table's place in it, and its estimate of the total."""

    cells: Mapping[int, Reconciled]
    covariances: Mapping[int, Floats]
    total: Floats
    variance: float

    def moved(self, place: int, total: Floats, variance: float) -> Reconciled:
        own, response = self.cells[place], self.covariances[place] / self.variance
        return Reconciled(
            own.values + np.outer(response, total - self.total),
            np.maximum(own.variances - response**2 * (self.variance - variance), 0),
        )


class Agreement:
    """Values are by table, with a row for each group and a column for each bin.

    The tables in `incomplete` have listed keys, and a last row for all that is outside them.
    `noisy` decides which of those miss the same rows. Each table's noise has one variance.
    """

    def __init__(
        self,
        tables: Mapping[int, Cells],
        incomplete: Sequence[int],
        key_tables: Sequence[pa.Table],
        noisy: Mapping[int, Floats],
        variances: Mapping[int, float],
    ) -> None:
        least = SMALLEST_VARIANCE * max(variances.values())
        self._variances = {
            t: max(each, least) or SMALLEST_VARIANCE for t, each in variances.items()
        }
        complete = [t for t in tables if t not in incomplete]
        sets = [complete] if complete else []
        sets += _missing_the_same({t: tables[t] for t in incomplete}, noisy, self._variances)
        self._sets = [
            _Set(each, each is not complete, Reconciler([tables[t] for t in each], key_tables))
            for each in sets
        ]
        self._is_exact = not least

    def reconcile(self, values: Mapping[int, Floats]) -> dict[int, Reconciled]:
        """Return the values that agree and are nearest to these, weighted by their precision."""
        fits = [each.fit(values, self._variances) for each in self._sets]
        variance = 1 / sum(1 / fit.variance for fit in fits)
        # Averaging the differences leaves a total that all sets agree on exactly as it is.
        first = fits[0].total
        total = first + variance * sum((fit.total - first) / fit.variance for fit in fits)
        agreed = {
            table: fit.moved(place, total, variance)
            for each, fit in zip(self._sets, fits, strict=True)
            for place, table in enumerate(each.tables)
        }
        if self._is_exact:
            return {t: replace(r, variances=0 * r.variances) for t, r in agreed.items()}
        return agreed

    def non_negative(self, values: Mapping[int, Floats]) -> dict[int, NDArray[Any]]:
        """Return tables that agree and have no negative cell: see `non_negative`."""
        if len(self._sets) == 1 and not self._sets[0].has_rest:
            return self._raised(self._sets[0], values)
        agreed = {table: each.values for table, each in self.reconcile(values).items()}
        total = np.rint(next(iter(agreed.values())).sum(axis=0)).clip(0)
        result = {}
        for each in self._sets:
            rest = np.rint(agreed[each.tables[0]][-1]).clip(0, total) * each.has_rest
            inner = replace(each, has_rest=False)
            fit = inner.fit(each.listed(agreed), self._variances)
            moved = {t: fit.moved(at, total - rest, 0).values for at, t in enumerate(each.tables)}
            for table, cells in self._raised(inner, moved).items():
                last = [rest.astype(cells.dtype)] if each.has_rest else []
                result[table] = np.vstack([cells, *last])
        return result

    def _raised(self, own: _Set, values: Mapping[int, Floats]) -> dict[int, NDArray[Any]]:
        raised = non_negative(
            own.reconciler,
            {place: values[table] for place, table in enumerate(own.tables)},
            {place: self._variances[table] for place, table in enumerate(own.tables)},
        )
        return {table: raised[place] for place, table in enumerate(own.tables)}


def _missing_the_same(
    tables: Mapping[int, Cells], noisy: Mapping[int, Floats], variances: Mapping[int, float]
) -> list[list[int]]:
    """Group tables that miss the same rows, judged by their noisy remainders.

    A finer table misses every row that a coarser one does, so equal remainders mean the same rows.
    """

    def are_equal(a: int, b: int) -> bool:
        gaps = noisy[a][-1] - noisy[b][-1]
        gap = max(np.abs(gaps).max(), abs(gaps.sum()) / len(gaps) ** 0.5)
        return bool(gap <= (_SAME_ROWS + np.log(len(gaps))) * (variances[a] + variances[b]) ** 0.5)

    sets: list[list[int]] = []
    for table in sorted(tables, key=lambda t: (len(tables[t].by), variances[t])):
        by = set(tables[table].by)
        for others in sets:
            coarser = [set(tables[t].by) for t in others if set(tables[t].by) <= by]
            if by in coarser or (coarser and all(are_equal(table, t) for t in others)):
                others.append(table)
                break
        else:
            sets.append([table])
    return sets
