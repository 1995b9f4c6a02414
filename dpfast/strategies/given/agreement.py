"""Make a job's counts, sums and histograms agree on every margin that its tables share."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfast.core.groups import Groups
from dpfast.estimators.agreement import Agreement
from dpfast.estimators.estimate import Estimate, margin_in_deviations
from dpfast.estimators.reconciling import Cells
from dpfast.strategies.allocation import Demand, reconciled_deviations
from dpfast.strategies.workload import Column, Need, Workload

Columns = dict[str, Estimate]
# By column: the standard deviation and the 95% margin of the noise in a typical cell.
Deviations = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class _Shared:
    """A quantity that several tables with one filter have: their metrics of it, by table."""

    metrics: Mapping[int, Sequence[Need]]

    def columns(self, table: int) -> tuple[Column, ...]:
        return self.metrics[table][0].columns

    def variances(self, tables: Sequence[Columns]) -> dict[int, float]:
        return {t: (tables[t][self.columns(t)[0].name].deviation or 0) ** 2 for t in self.metrics}


def made_to_agree(
    workload: Workload,
    groupings: Sequence[Groups],
    remainders: Sequence[bool],
    tables: list[Columns],
    gaussian: bool,
) -> tuple[list[Columns], list[Deviations]]:
    """Replace shared columns by their least-squares values, with the intervals of those.

    They keep their first `deviation`: reconciled cells are correlated, and the noise of a sum of
    them is at most what it was before. A remainder that is not shown counts as empty.
    """
    sizes = [_deviations(columns) for columns in tables]
    for shared in _shared(workload):
        cells, values, variances = {}, {}, shared.variances(tables)
        for t in shared.metrics:
            grouping, selects = groupings[t], workload.tables[t].selects_groups
            cells[t] = Cells(grouping.by, grouping.keys, selects)
            own = np.column_stack([tables[t][c.name].values for c in shared.columns(t)])
            values[t] = own[:-1] if grouping.remainder and not remainders[t] else own
        incomplete = [t for t in cells if remainders[t] and not cells[t].remainder]
        agreement = Agreement(cells, incomplete, workload.key_tables, values, variances)
        agreed = agreement.reconcile(values)
        shown = {t: each.values for t, each in agreed.items()}
        column = shared.columns(next(iter(shared.metrics)))[0]
        if workload.non_negative and not column.signed:
            shown = _not_negative(agreement, values, variances, column.whole)
        for t, metrics in shared.metrics.items():
            centre, best = agreed[t].values, shown[t]
            margin = margin_in_deviations(gaussian) * np.sqrt(agreed[t].variances)
            typical = float(np.sqrt(np.mean(agreed[t].variances)))
            first = tables[t][shared.columns(t)[0].name]
            for metric in metrics:
                for at, each in enumerate(metric.columns):
                    sizes[t][each.name] = typical, typical * margin_in_deviations(gaussian)
                    low = np.minimum(centre[:, at] - margin, best[:, at])
                    high = np.maximum(centre[:, at] + margin, best[:, at])
                    tables[t][each.name] = Estimate(
                        best[:, at], low, high, first.deviation, first.margin
                    )
    return tables, sizes


def planned_deviations(
    workload: Workload, tables: Sequence[Columns], gaussian: bool
) -> list[Deviations]:
    """Predict the noise after reconciling. For selected groups, their number is a guess."""
    sizes = [_deviations(columns) for columns in tables]
    for shared in _shared(workload):
        queries = [workload.tables[t] for t in shared.metrics]
        demands = [Demand(each.by, quantity=0, selected=each.selects_groups) for each in queries]
        variances = list(shared.variances(tables).values())
        deviations = reconciled_deviations(demands, workload.key_tables, variances)
        for (t, metrics), deviation in zip(shared.metrics.items(), deviations, strict=True):
            size = deviation, deviation * margin_in_deviations(gaussian)
            sizes[t].update({c.name: size for metric in metrics for c in metric.columns})
    return sizes


def _deviations(columns: Columns) -> Deviations:
    return {
        name: (each.deviation, each.margin)
        for name, each in columns.items()
        if each.deviation is not None and each.margin is not None
    }


def _shared(workload: Workload) -> list[_Shared]:
    found: dict[tuple[str | None, Hashable], dict[int, list[Need]]] = defaultdict(dict)
    for index, table in enumerate(workload.tables):
        for metric in table.metrics:
            if (quantity := metric.quantity) is not None:
                found[table.where, quantity].setdefault(index, []).append(metric)
    return [_Shared(metrics) for metrics in found.values() if len(metrics) > 1]


def _not_negative(
    agreement: Agreement,
    values: Mapping[int, NDArray[Any]],
    variances: Mapping[int, float],
    whole: bool,
) -> dict[int, NDArray[Any]]:
    """Nested tables come back as whole numbers, so sums go through in steps far below the noise."""
    if whole:
        return agreement.non_negative(values)
    largest = max(float(np.abs(each).sum()) for each in values.values())
    step = max(min(variances.values()) ** 0.5 / 2**10, largest / 2**48) or 1.0
    scaled = agreement.non_negative({place: each / step for place, each in values.items()})
    return {place: each * step for place, each in scaled.items()}
