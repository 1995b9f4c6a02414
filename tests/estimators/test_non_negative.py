import itertools

import numpy as np
import pyarrow as pa
import pytest

from dpfast.estimators.non_negative import nearest, non_negative
from dpfast.estimators.reconciling import Cells, Reconciler
from tests.estimators.dense import JOB, JOBS, build, disagreement, least_squares


def sparse_job(name, seed):
    rng = np.random.default_rng(seed)
    key_tables, bys = JOBS[name]
    tables, matrices = build(key_tables, bys, rng)
    size = matrices[0].shape[1]
    cross = rng.integers(0, 30, size) * (rng.random(size) < 0.15)
    truth = [matrix @ cross for matrix in matrices]
    values = [cells + rng.normal(0, 5, len(cells)) for cells in truth]
    found = non_negative(
        Reconciler(tables, key_tables), dict(enumerate(values)), dict.fromkeys(range(len(bys)), 25)
    )
    return matrices, np.concatenate(truth), values, list(found.values())


@pytest.mark.parametrize("name", JOBS)
def test_tables_agree_are_not_negative_and_come_nearer_the_truth(name):
    errors = np.zeros(2)
    for seed in range(3):
        matrices, truth, values, found = sparse_job(name, seed)
        assert min(cells.min() for cells in found) >= 0
        assert disagreement(matrices, found) < 1e-7
        plain = least_squares(matrices, values, [25] * len(values))[0]
        errors += [((cells - truth) ** 2).sum() for cells in (np.concatenate(found), plain)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("name", ["nested", "two hierarchies", "product", "nested and crossed"])
def test_tables_with_up_to_two_margins_are_whole_numbers(name):
    assert {cells.dtype for cells in sparse_job(name, 0)[3]} == {np.dtype(np.int64)}


def test_tables_still_agree_when_the_steps_run_out(monkeypatch):
    monkeypatch.setattr(nearest, "MAX_STEPS", 1)
    matrices, _, _, found = sparse_job("three margins", 0)
    assert min(cells.min() for cells in found) >= 0
    assert disagreement(matrices, found) < 1e-7


def test_each_bin_is_fitted_to_its_own_total():
    reconciler = Reconciler([Cells((), pa.table({})), Cells(("job",), JOB)], [JOB])
    values = {0: [[10, -4]], 1: [[8.4, 1], [5.6, -2], [-5, 0], [1, -3]]}
    found = non_negative(reconciler, values, {0: 1, 1: 1})
    assert found[0].tolist() == [[10, 0]]
    assert found[1].tolist() == [[6, 0], [4, 0], [0, 0], [0, 0]]


def test_large_sparse_tables_do_not_flatten_the_small_ones():
    rng = np.random.default_rng(0)
    rows = {name: rng.zipf(1.3, 1500) % 12 for name in "abcd"}
    bys = [by for count in (1, 2, 3) for by in itertools.combinations(rows, count)]
    grids = [np.indices([12] * len(by)).reshape(len(by), -1) for by in bys]
    tables = [Cells(by, pa.table(list(grid), by)) for by, grid in zip(bys, grids, strict=True)]
    reconciler = Reconciler(tables, [pa.table({name: range(12)}) for name in rows])
    truth = [
        np.histogramdd([rows[name] for name in by], [range(13)] * len(by))[0].ravel() for by in bys
    ]
    # As the least error asks, the small tables get almost none of the budget.
    variances = {i: 50 if len(by) == 3 else 5000 for i, by in enumerate(bys)}
    values = {
        i: cells + rng.normal(0, variances[i] ** 0.5, len(cells)) for i, cells in enumerate(truth)
    }
    plain = reconciler.reconcile(values, variances)
    found = non_negative(reconciler, values, variances)
    before = sum(((plain[i].values - truth[i]) ** 2).sum() for i in range(4))
    assert sum(((found[i] - truth[i]) ** 2).sum() for i in range(4)) < before
