"""Refuse what would learn from the rows around the model, with no privacy."""

import inspect
import traceback
from collections.abc import Iterator
from typing import Any

from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from dpfast.errors import ParameterError

# By the start of a module's or a class's full name.
_UNSAFE = {
    "sklearn.calibration": "fits a second model, with no privacy",
    "sklearn.ensemble": "repeats or reweights rows, and takes the classes from y",
    "sklearn.feature_selection": "chooses features by exact scores, or by many fits",
    "sklearn.linear_model._ransac": "resamples rows, and stores which of them fit",
    "sklearn.model_selection._classification_threshold.Tuned": "tunes by exact scores",
    "sklearn.multiclass": "takes the classes from y, which reveals a rare label",
    "sklearn.multioutput": "spends the budget again for each column of y",
    "sklearn.semi_supervised": "labels rows by other rows, and stores the labels",
}


def refuse_wrappers() -> None:
    """scikit-learn does not tell an estimator what wraps it, so look at who is calling."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(("sklearn.", "imblearn.")):
            continue
        caller = frame.f_locals.get("self")
        names = [module, *(f"{c.__module__}.{c.__name__}" for c in type(caller).__mro__)]
        for start, reason in _UNSAFE.items():
            if any(name.startswith(start) for name in names):
                wrapper = "A wrapper" if caller is None else type(caller).__name__
                raise ParameterError(
                    f"{wrapper} from {'.'.join(module.split('.')[:2])} would void the guarantee: "
                    f"it {reason}. Fit this model directly; it takes many classes."
                )
        if isinstance(caller, Pipeline):
            for step in (each for _, own in caller.steps[:-1] for each in _learners(own)):
                raise ParameterError(
                    f"The pipeline's step {type(step).__name__} would void the guarantee: it "
                    "learns from the rows with no privacy. Leave it out, since the model scales "
                    "its features itself, or use a step that learns nothing, such as "
                    "OneHotEncoder(categories=...), FunctionTransformer, or a FrozenEstimator "
                    "that was fitted on public data."
                )


def _learners(step: Any) -> Iterator[object]:
    """Yield the transformers in a step that are not known to learn nothing."""
    if isinstance(step, Pipeline):
        parts = [part for _, part in step.steps]
    elif isinstance(step, FeatureUnion):
        parts = [part for _, part in step.transformer_list]
    elif isinstance(step, ColumnTransformer):
        parts = [*(part for _, part, _ in step.transformers), step.remainder]
    else:
        parts = []
        if not (step is None or isinstance(step, str) or _learns_nothing(step)):
            yield step
    for part in parts:
        yield from _learners(part)


def _learns_nothing(step: Any) -> bool:
    if isinstance(step, preprocessing.OneHotEncoder | preprocessing.OrdinalEncoder):
        counts_rows = step.min_frequency is not None or step.max_categories is not None
        return not isinstance(step.categories, str) and not counts_rows
    if isinstance(step, SimpleImputer):
        is_fixed = step.strategy == "constant" and step.keep_empty_features
        return bool(is_fixed and not step.add_indicator)
    if isinstance(step, preprocessing.PolynomialFeatures):
        return True
    if type(step).__name__ in ("FrozenEstimator", "HashingVectorizer"):
        return True
    return hasattr(step, "__sklearn_tags__") and not step.__sklearn_tags__().requires_fit
