"""Whole numbers that add up: fix the total, then fit each table to the smaller ones before it.

This is the order of the US Census's TopDown algorithm (Abowd et al. 2022).
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dpfast.estimators.reconciling import Reconciler
from dpfast.estimators.reconciling.listed import Floats, sum_by
from dpfast.estimators.reconciling.margins import Labels

_Margin = tuple[Labels, Floats]
"""The group of each value, and the whole number that each group must add up to."""


def parents_of(reconciler: Reconciler, tables: Sequence[int]) -> dict[int, list[int]] | None:
    """Return the smaller tables that each must agree with, or None if one has more than two."""
    tables = sorted(tables, key=lambda i: reconciler.margins.size(reconciler.levels[i]))
    links = reconciler.margins.links([reconciler.levels[i] for i in tables])
    parents = {}
    for table, earlier in zip(tables, links, strict=True):
        if len(earlier) > 2:
            return None
        parents[table] = [tables[index] for index in earlier]
    return parents


def top_down(
    reconciler: Reconciler, parents: Mapping[int, Sequence[int]], agreed: Mapping[int, Floats]
) -> dict[int, NDArray[np.int64]] | None:
    """Return None if a table lacks the cells to meet two margins, as listed pairs of keys may."""
    margins, levels = reconciler.margins, reconciler.levels
    whole: dict[int, Floats] = {}

    def margin(table: int, parent: int) -> _Margin:
        shared = margins.shared(levels[table], levels[parent])
        totals = sum_by(
            margins.parents(levels[parent], shared), whole[parent], margins.size(shared)
        )
        return margins.parents(levels[table], shared), totals

    for table, own in parents.items():
        cells = agreed[table].reshape(len(agreed[table]), -1)
        total = np.maximum(np.rint(cells.sum(axis=0, keepdims=True)), 0)
        required = [margin(table, p) for p in own] or [(np.zeros(len(cells), np.int64), total)]
        bins = np.arange(cells.shape[1])
        flat = [(np.add.outer(g * len(bins), bins).ravel(), sums.ravel()) for g, sums in required]
        if len(flat) == 1:
            fitted = _rounded_to_totals(_nearest_with_totals(cells.ravel(), *flat[0]), *flat[0])
        elif (found := _rounded_to_two_margins(cells.ravel(), flat)) is not None:
            fitted = found
        else:
            return None
        whole[table] = fitted.reshape(cells.shape)
    return {i: whole[i].astype(np.int64).reshape(cells.shape) for i, cells in agreed.items()}


def _nearest_with_totals(values: Floats, groups: Labels, totals: Floats) -> Floats:
    """Shift each group's values by one amount, and cut at 0, to reach its total (Michelot 1986)."""
    kept = totals[groups] > 0
    while True:
        counts = np.maximum(np.bincount(groups, kept), 1)
        shifted: Floats = values + ((totals - np.bincount(groups, values * kept)) / counts)[groups]
        if not (kept & (shifted < 0)).any():
            return np.where(kept, shifted, 0.0)
        kept &= shifted >= 0


def _rounded_to_totals(values: Floats, groups: Labels, totals: Floats) -> Floats:
    """Round down, then round up the largest fractions of each group until it has its total."""
    whole = np.floor(values)
    missing = totals - np.bincount(groups, whole)
    order = np.lexsort((whole - values, groups))
    in_order = groups[order]
    ranks = np.arange(len(values)) - np.searchsorted(in_order, in_order)
    whole[order] += ranks < missing[in_order]
    return whole


def _rounded_to_two_margins(values: Floats, required: Sequence[_Margin]) -> Floats | None:
    """Return the whole numbers nearest to `values`, in L1, that have both margins.

    This is a transportation problem, so the simplex method ends on whole numbers (Cox and Ernst
    1982). From its floor, a value takes a first step up, further steps up, or steps down.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    floors, ones = np.floor(values), np.ones(len(values))
    cells = np.arange(len(values))
    sums = sparse.vstack([sparse.coo_matrix((ones, (groups, cells))) for groups, _ in required])
    most = np.concatenate([ones, np.inf * ones, floors])
    solution = linprog(
        np.concatenate([1 - 2 * (values - floors), ones, ones]),
        A_eq=sparse.hstack([sums, sums, -sums]),
        b_eq=np.concatenate([totals - np.bincount(groups, floors) for groups, totals in required]),
        bounds=[(0.0, limit) for limit in most.tolist()],
        method="highs-ds",
    )
    if not solution.success or solution.x is None:
        return None
    first, up, down = np.rint(solution.x).reshape(3, -1)
    return np.asarray(floors + first + up - down)
