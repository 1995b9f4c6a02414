"""The caller's classes, features and labels, checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from dpfast.errors import DataError, ParameterError
from dpfast.learning.fixed_point import Floats

MOST_FEATURES = 2**20
MOST_CELLS = 2**30


class _WrongType(DataError, TypeError):
    """scikit-learn's callers expect a TypeError for a cell that is neither a number nor text."""


def checked_classes(classes: Any) -> NDArray[Any]:
    """Return the classes in sorted order, as scikit-learn's metrics assume."""
    try:
        listed = [] if isinstance(classes, str) else sorted(classes)
        distinct = np.unique(listed)
    except (TypeError, ValueError):
        listed = []
    if len(listed) < 2 or len(distinct) != len(listed) or np.ndim(listed) != 1:
        raise ParameterError(
            f"classes must list two or more different labels of one type, not {classes!r}. "
            "Write them out: taken from the data, they would reveal a rare label."
        )
    return distinct


def checked_features(features: Any) -> Any:
    """Return a dense or sparse matrix of finite floats. It may have no rows."""
    try:
        return check_array(
            features, accept_sparse="csr", dtype=np.float64, ensure_min_samples=0, input_name="X"
        )
    except (TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        cure = "Encode categories and fill gaps first, by rules that do not depend on the data."
        if "Reshape your data" in str(error):
            cure = "Reshape your data, with a row for each person and a column for each feature."
        kind = _WrongType if isinstance(error, TypeError) else DataError
        raise kind(f"X must be a table of finite numbers: {cause}\n{cure}") from None


def dense_features(features: Any) -> Floats:
    matrix = checked_features(features)
    rows, columns = matrix.shape
    if columns > MOST_FEATURES or rows * columns > MOST_CELLS:
        raise DataError(
            f"X has {rows:,} rows of {columns:,} features, but training holds it as a dense matrix "
            f"of at most {MOST_FEATURES:,} features and {MOST_CELLS:,} cells. Use fewer features."
        )
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def label_indexes(labels: Any, classes: NDArray[Any], rows: int) -> NDArray[np.intp]:
    if labels is None:
        raise DataError("fit requires y to be passed, but the target y is None.")
    given = np.asarray(labels)
    if given.shape not in {(rows,), (rows, 1)}:
        raise DataError(f"y must hold one label for each of X's {rows:,} rows, not {given.shape}.")
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    values = column_or_1d(given, warn=True).tolist() if rows else []
    indexes = np.array([index_of.get(label, -1) for label in values], np.intp)
    if (indexes < 0).any():
        row = int(indexes.argmin())
        raise DataError(
            f"Unknown label type: y[{row}] is {values[row]!r}, which is not among the classes "
            f"{classes.tolist()}. Add it to classes, or leave such rows out."
        )
    return indexes
