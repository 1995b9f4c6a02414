"""Least squares over keys that are not a plain product, such as cities within countries.

Each solver takes tables from the smallest to the largest, with one variance for each. Values
have a row for each cell and a column for each quantity.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dpfast.estimators.reconciling.margins import Labels, Levels, Margins

Floats = NDArray[np.float64]

MAX_EXACT_VARIANCE_WORK = 2 * 10**7
"""Cells times constraints. Past this, crossing tables get an upper bound on their variances."""


def solver(
    margins: Margins, tables: Sequence[Levels], variances: Sequence[float]
) -> "TreeSolver | SparseSolver":
    """Return the cheapest solver that is exact for these tables."""
    tree = TreeSolver(margins, tables, variances)
    return tree if tree.is_exact else SparseSolver(margins, tables, variances, tree)


def sum_by(labels: Labels, values: Floats, size: int) -> Floats:
    sums = np.zeros((size, *values.shape[1:]))
    np.add.at(sums, labels, values)
    return sums


class TreeSolver:
    """Two passes over nested tables (Hay et al. 2010), below a total that nobody measured.

    Going up, each cell is estimated from itself and its descendants. Going down, its children
    split what they differ from it, in proportion to their variances.
    """

    def __init__(
        self, margins: Margins, tables: Sequence[Levels], variances: Sequence[float]
    ) -> None:
        nodes = [(0,) * len(margins.axes), *tables]
        self.is_exact = True
        self._edges: list[tuple[int, int, Labels]] = []
        for child, links in enumerate(margins.links(nodes)):
            if child:
                parent = max(i for i in range(child) if margins.refines(nodes[child], nodes[i]))
                self.is_exact &= all(
                    margins.refines(nodes[parent], margins.shared(nodes[child], nodes[link]))
                    for link in links
                )
                self._edges.append((child, parent, margins.parents(nodes[child], nodes[parent])))
        self._own = [0.0, *(1 / variance for variance in variances)]
        precisions = [np.full(margins.size(n), p) for n, p in zip(nodes, self._own, strict=True)]
        self._of_sums: dict[int, Floats] = {}
        for child, parent, labels in reversed(self._edges):
            self._of_sums[child] = sum_by(labels, 1 / precisions[child], len(precisions[parent]))
            precisions[parent] += 1 / self._of_sums[child]
        self._upward = [1 / precision for precision in precisions]

    def apply(self, values: Sequence[Floats]) -> list[Floats]:
        with_total = [np.zeros((1, values[0].shape[1])), *values]
        cells = [v * precision for v, precision in zip(with_total, self._own, strict=True)]
        sums = {}
        for child, parent, labels in reversed(self._edges):
            cells[child] *= self._upward[child][:, None]
            sums[child] = sum_by(labels, cells[child], len(cells[parent]))
            cells[parent] += sums[child] / self._of_sums[child][:, None]
        cells[0] *= self._upward[0][:, None]
        for child, parent, labels in self._edges:
            share = self._upward[child] / self._of_sums[child][labels]
            cells[child] += share[:, None] * (cells[parent] - sums[child])[labels]
        return cells[1:]

    def variances(self) -> list[Floats]:
        final = list(self._upward)
        for child, parent, labels in self._edges:
            share = self._upward[child] / self._of_sums[child][labels]
            final[child] = self._upward[child] * (1 - share) + share**2 * final[parent][labels]
        return final[1:]


class SparseSolver:
    """Projects onto the constraints C x = 0, a row for each cell of each shared margin.

    In units of each value's deviation, with B for C, the answer is x - B' (B B')^+ B x.
    """

    def __init__(
        self,
        margins: Margins,
        tables: Sequence[Levels],
        variances: Sequence[float],
        tree: TreeSolver,
    ) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        sizes = [margins.size(table) for table in tables]
        self._starts = np.cumsum([0, *sizes])
        self._deviations = np.repeat(np.sqrt(variances), sizes)
        self._tree = tree
        rows, columns, signs, count = [], [], [], 0
        for index, links in enumerate(margins.links(tables)):
            for link in links:
                margin = margins.shared(tables[index], tables[link])
                for table, sign in ((index, 1.0), (link, -1.0)):
                    rows.append(count + margins.parents(tables[table], margin))
                    columns.append(self._starts[table] + np.arange(sizes[table]))
                    signs.append(np.full(sizes[table], sign))
                count += margins.size(margin)
        row, column = np.concatenate(rows), np.concatenate(columns)
        entries = np.concatenate(signs) * self._deviations[column]
        entries /= np.sqrt(np.bincount(row, entries**2))[row]
        self._matrix = sparse.csc_matrix((entries, (row, column)))
        # Some constraints follow from others. A small ridge lets the product be factorised, and
        # repeating the step removes the ridge's effect.
        product = self._matrix @ self._matrix.T + 1e-11 * sparse.identity(count)
        self._factors = splu(sparse.csc_matrix(product), diag_pivot_thresh=0)

    def apply(self, values: Sequence[Floats]) -> list[Floats]:
        cells = np.concatenate(values) / self._deviations[:, None]
        for _ in range(50):
            step = self._matrix.T @ self._factors.solve(self._matrix @ cells)
            cells -= step
            if np.abs(step).max() <= 1e-12 * np.abs(cells).max():
                break
        return np.split(cells * self._deviations[:, None], self._starts[1:-1])

    def variances(self) -> list[Floats]:
        constraints, cells = self._matrix.shape
        if constraints * cells > MAX_EXACT_VARIANCE_WORK:
            return self._tree.variances()  # It uses fewer constraints, so it can only overstate.
        removed = []
        for start in range(0, cells, 4096):
            columns = self._matrix[:, start : start + 4096].toarray()
            removed.append((columns * self._factors.solve(columns)).sum(axis=0))
        variances = self._deviations**2 * np.maximum(1 - np.concatenate(removed), 0)
        return np.split(variances, self._starts[1:-1])
