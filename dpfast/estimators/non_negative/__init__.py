"""Counts that agree and are never below 0. This is post-processing of noisy values."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray

from dpfast.estimators.non_negative.nearest import nearest_non_negative
from dpfast.estimators.non_negative.top_down import parents_of, top_down
from dpfast.estimators.reconciling import Reconciler

MAX_CROSSING_CELLS = 50_000
"""Whole numbers for tables that cross take a linear program, which is slow past this size."""


def non_negative(
    reconciler: Reconciler, values: Mapping[int, ArrayLike], variances: Mapping[int, float]
) -> dict[int, NDArray[Any]]:
    """Return tables that agree and have no negative cell, from what `reconcile` takes.

    They are whole numbers if the tables nest, or are small and each crosses at most two margins.
    Otherwise they are floats: with three margins, no whole numbers may fit.
    """
    agreed = reconciler.projection(variances).apply(reconciler.in_axis_order(values))
    parents = parents_of(reconciler, list(agreed))
    crossing = [table for table in agreed if parents is None or len(parents[table]) > 1]
    if crossing:
        agreed = nearest_non_negative(reconciler, agreed)
    if parents is not None and sum(agreed[table].size for table in crossing) <= MAX_CROSSING_CELLS:
        whole = top_down(reconciler, parents, agreed)
        if whole is not None:
            return reconciler.in_table_order(whole)
    return reconciler.in_table_order(agreed)
