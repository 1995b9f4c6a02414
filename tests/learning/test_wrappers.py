import numpy as np
import pytest
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RANSACRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline, make_union

from dpfast import Ledger, ParameterError
from dpfast.learning import LogisticRegression

X, Y = np.arange(120).reshape(60, 2) % 3, np.arange(60) % 2


def model(**options):
    return LogisticRegression(epsilon=1, delta=1e-6, classes=[0, 1], steps=2, **options)


@pytest.mark.parametrize(
    "wrap",
    [
        TunedThresholdClassifierCV,
        type("Subclass", (TunedThresholdClassifierCV,), {}),
        RFECV,
        lambda m: RANSACRegressor(m, min_samples=30),
        lambda m: make_pipeline(steps.StandardScaler(), m),
        lambda m: make_pipeline(steps.StandardScaler(), make_pipeline(m)),
        lambda m: make_pipeline(steps.OneHotEncoder(), m),
        lambda m: make_pipeline(SimpleImputer(), m),
        lambda m: make_pipeline(make_union(steps.Binarizer(), steps.MinMaxScaler()), m),
        lambda m: make_pipeline(make_column_transformer((steps.StandardScaler(), [0])), m),
    ],
)
def test_what_learns_from_the_rows_is_refused(tmp_path, wrap):
    ledger = Ledger.create(tmp_path / "budget.db", epsilon=10, delta=1e-5)
    with pytest.raises(ParameterError, match="void the guarantee"):
        wrap(model(ledger=ledger)).fit(X, Y)
    assert not ledger.history()


@pytest.mark.parametrize(
    "step",
    [
        "passthrough",
        steps.Normalizer(),
        steps.Binarizer(),
        steps.PolynomialFeatures(),
        FrozenEstimator(steps.StandardScaler().fit([[0, 0], [2, 2]])),
        make_column_transformer((steps.OneHotEncoder(categories=[[0, 1, 2]]), [0])),
    ],
)
def test_what_learns_nothing_is_fitted(step):
    assert len(FixedThresholdClassifier(make_pipeline(step, model())).fit(X, Y).predict(X)) == 60
