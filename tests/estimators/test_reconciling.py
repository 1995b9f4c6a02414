import numpy as np
import pyarrow as pa
import pytest

from dpfast.estimators.reconciling import Cells, Reconciler, listed
from tests.estimators.dense import JOBS, SEX, build, disagreement, least_squares


def noisy_job(name):
    rng = np.random.default_rng(1)
    key_tables, bys = JOBS[name]
    tables, matrices = build(key_tables, bys, rng)
    values = [rng.normal(50, 20, len(matrix)) for matrix in matrices]
    return Reconciler(tables, key_tables), matrices, values, rng.uniform(0.5, 30, len(bys))


def reconciled(reconciler, values, variances):
    result = reconciler.reconcile(dict(enumerate(values)), dict(enumerate(variances))).values()
    return [r.values for r in result], np.concatenate([r.variances for r in result])


@pytest.mark.parametrize("name", JOBS)
def test_values_and_variances_are_those_of_dense_least_squares(name):
    reconciler, matrices, values, variances = noisy_job(name)
    expected, expected_variances = least_squares(matrices, values, variances)
    found, found_variances = reconciled(reconciler, values, variances)
    assert np.concatenate(found) == pytest.approx(expected, abs=1e-8)
    assert found_variances == pytest.approx(expected_variances, rel=1e-6)


@pytest.mark.parametrize("name", JOBS)
def test_a_quantity_with_bins_that_only_some_tables_have(name):
    reconciler, matrices, values, variances = noisy_job(name)
    binned = {i: np.stack([v, v**2], axis=1) for i, v in enumerate(values) if i}
    result = reconciler.reconcile(binned, {i: variances[i] for i in binned})
    expected = least_squares(matrices[1:], [v**2 for v in values[1:]], variances[1:])[0]
    assert np.concatenate([r.values[:, 1] for r in result.values()]) == pytest.approx(expected)


@pytest.mark.parametrize("name", JOBS)
def test_a_table_without_noise_stays_as_it_is(name):
    reconciler, matrices, values, variances = noisy_job(name)
    variances[1] = 0
    found, _ = reconciled(reconciler, values, variances)
    assert found[1] == pytest.approx(values[1], abs=1e-3)
    assert disagreement(matrices, found) < 1e-6
    assert not reconciled(reconciler, values, 0 * variances)[1].any()


def test_large_crossing_key_tables_never_understate_a_variance(monkeypatch):
    monkeypatch.setattr(listed, "MAX_EXACT_VARIANCE_WORK", 0)
    reconciler, matrices, values, variances = noisy_job("listed pairs")
    exact = least_squares(matrices, values, variances)[1]
    bound = reconciled(reconciler, values, variances)[1]
    assert (bound >= exact - 1e-9).all()
    assert (bound > 1.01 * exact).any()


def test_selected_groups_share_their_total_and_the_groups_that_both_released():
    def selected(*words):
        return Cells(("word",), pa.table({"word": pa.array(words, pa.string())}), remainder=True)

    tables = [Cells(("sex",), SEX), selected("a", "b", "c"), selected("c", "d"), selected()]
    words = [
        [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 1]],
        [[0, 0, 1, 0, 0], [0, 0, 0, 1, 0], [1, 1, 0, 0, 1]],
        [[1, 1, 1, 1, 1]],
    ]
    matrices = [np.kron(np.eye(2), np.ones(5)), *(np.kron(np.ones(2), m) for m in words)]
    values, variances = [[40, 70], [10, 20, 30, 45], [33, 9, 60], [99]], [1, 2, 3, 4]
    expected, expected_variances = least_squares(matrices, values, variances)
    found, found_variances = reconciled(Reconciler(tables, [SEX]), values, variances)
    assert np.concatenate(found) == pytest.approx(expected)
    assert found_variances == pytest.approx(expected_variances)


def test_keys_that_are_not_the_whole_product_are_refused():
    with pytest.raises(ValueError, match="do not match"):
        Reconciler([Cells(("sex",), SEX.slice(1))], [SEX])
