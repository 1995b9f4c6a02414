import itertools

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize

from dpfast.strategies.allocation import Demand, allocate, reconciled_deviations
from tests.estimators.dense import AGE, JOB, SEX, build, least_squares

EVEN = pa.table({"country": list("aaaabbbb"), "region": list("ccddeeff"), "city": range(8)})
CASES = [
    ([SEX, AGE, JOB], ["", "sex", "age sex", "job age", "job"]),
    ([EVEN, SEX], ["country sex", "region", "city", "sex"]),
]


def dense_variances(matrices, variances):
    found = least_squares(matrices, [np.zeros(len(m)) for m in matrices], variances)[1]
    return np.split(found, np.cumsum([len(m) for m in matrices])[:-1])


@pytest.mark.parametrize("gaussian", [True, False])
@pytest.mark.parametrize(("key_tables", "bys"), CASES)
def test_no_general_optimiser_finds_better_shares(key_tables, bys, gaussian):
    rng = np.random.default_rng(0)
    tables, matrices = build(key_tables, bys, rng)
    weights, sensitivities = rng.uniform(0.5, 4, (2, len(bys)))

    def error(shares):
        variances = sensitivities**2 / (shares / shares.sum()) ** (1 if gaussian else 2)
        return weights @ [cells.sum() for cells in dense_variances(matrices, variances)]

    demands = [Demand(t.by, weights[i], sensitivities[i], "n") for i, t in enumerate(tables)]
    shares = np.array(allocate(demands, key_tables, gaussian))
    best = minimize(lambda x: error(np.exp(x)), np.zeros(len(bys)), bounds=[(-9, 2)] * len(bys))
    assert shares.sum() == pytest.approx(1)
    assert error(shares) <= 1.02 * best.fun < error(np.ones(len(bys)))


@pytest.mark.parametrize(("key_tables", "bys"), CASES)
def test_predicted_noise_is_that_of_dense_least_squares(key_tables, bys):
    tables, matrices = build(key_tables, bys, np.random.default_rng(0))
    variances = [float(1 + i) for i in range(len(bys))]
    found = reconciled_deviations([Demand(t.by, quantity=1) for t in tables], key_tables, variances)
    assert found == pytest.approx([v.mean() ** 0.5 for v in dense_variances(matrices, variances)])


@pytest.mark.parametrize(("gaussian", "ratio"), [(True, 8), (False, 4)])
def test_tables_that_are_not_reconciled_follow_the_closed_form(gaussian, ratio):
    # Shares go as the square root, or the cube root, of cells * weight * sensitivity squared.
    small, large = allocate([Demand(()), Demand(("job",), 4, 2)], [JOB], gaussian)
    assert large / small == pytest.approx(ratio)


def test_a_selected_table_shares_only_its_total():
    demands = [Demand((), quantity=1), Demand(("word",), quantity=1, selected=True)]
    assert reconciled_deviations(demands, [], [21, 1])[0] == pytest.approx(10.5**0.5)


def test_the_census_tables_come_near_their_known_optimum():
    sizes = {"workclass": 9, "education": 16, "marital": 7, "occupation": 15, "race": 5, "sex": 2}
    key_tables = [pa.table({name: range(size)}) for name, size in sizes.items()]
    bys = [by for count in range(3) for by in itertools.combinations(sizes, count)]
    demands = [Demand(by, quantity="count") for by in bys]
    variances = [1 / share for share in allocate(demands, key_tables, gaussian=True)]  # rho = 0.5
    squares = np.square(reconciled_deviations(demands, key_tables, variances))
    cells = [np.prod([sizes[name] for name in by]) for by in bys]
    assert 3.19 <= np.average(squares, weights=cells) ** 0.5 <= 3.24
