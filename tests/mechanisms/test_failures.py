from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dpfast

REAL = dpfast.Gaussian(rho=1, sensitivity=1)
WHOLE = dpfast.DiscreteLaplace(epsilon=1, sensitivity=1)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("cause", ["nan", "dtype", "rng", "budget", "label"])
def test_no_raw_value_is_left_in_out(tmp_path, cause, step):
    values = np.full(200, 7.0)[::step]
    values[50] = np.nan if cause == "nan" else 7
    options = {"dtype": {"dtype": np.float32}, "rng": {"rng": 1}, "label": {"label": "a"}}
    if cause == "budget":
        options[cause] = {"ledger": dpfast.Ledger.create(tmp_path / "b", epsilon=0.1, delta=1e-6)}
    with pytest.raises((dpfast.DataError, dpfast.ParameterError, dpfast.BudgetExceeded)):
        REAL.privatize(values, out=values, **options.get(cause, {}))
    assert not values.any()


@pytest.mark.parametrize("mechanism", [REAL, WHOLE])
@pytest.mark.parametrize("column", [list, pa.array, pl.Series, pd.Series, pd.array])
def test_the_message_names_nulls_and_decimals(mechanism, column):
    with pytest.raises(dpfast.DataError, match="missing"):
        mechanism.privatize(column([1, None, 3]))
    with pytest.raises(dpfast.DataError, match="decimals"):
        mechanism.privatize(column([Decimal("1.10"), Decimal("2.00")]))
