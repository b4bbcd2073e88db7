"""Cross-validate one model of the quality benchmark.

Each runs in a process of its own, so each imports its library only when it is built.
"""

import hashlib
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

COURSE = "course"
PEER_PACKAGES = {
    "CatBoost": "catboost",
    "LightGBM": "lightgbm",
    "scikit-learn trees": "scikit-learn",
    "linear": "scikit-learn",
    "RealMLP": "pytabkit",
}
_FOLD_COUNT = 3
# Above this, one fold's test set is large enough, and the other folds are not run.
_MAX_ROWS_FOR_ALL_FOLDS = 12_000
_MEMORY = joblib.Memory("build/quality", verbose=0)


class Fold(NamedTuple):
    """The test targets of one fold, their predictions, and the CPU seconds to fit and predict."""

    targets: np.ndarray
    predictions: np.ndarray
    cpu_seconds: float


def build_model(name: str, is_regression: bool, categorical: list[str]) -> BaseEstimator:
    """Return the model with its defaults. Only the linear model's penalty is tuned."""
    match name:
        case "CatBoost":
            from catboost import CatBoostClassifier, CatBoostRegressor

            model_class = CatBoostRegressor if is_regression else CatBoostClassifier
            options = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
            return model_class(cat_features=tuple(categorical), **options)
        case "LightGBM":
            from lightgbm import LGBMClassifier, LGBMRegressor

            return (LGBMRegressor if is_regression else LGBMClassifier)(n_jobs=1, verbose=-1)
        case "scikit-learn trees":
            # The trees accept at most 255 categories in a column.
            encoder = OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=255
            )
            model_class = (
                HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
            )
            return make_pipeline(
                make_column_transformer((encoder, categorical), remainder="passthrough"),
                model_class(categorical_features=list(range(len(categorical))), random_state=0),
            )
        case "linear":
            one_hot = OneHotEncoder(
                handle_unknown="infrequent_if_exist", max_categories=100, sparse_output=False
            )
            numeric = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
            return make_pipeline(
                make_column_transformer((one_hot, categorical), remainder=numeric),
                RidgeCV(np.logspace(-3, 4, 15))
                if is_regression
                else LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000),
            )
        case "RealMLP":
            import torch

            # PyTabKit 1.8 imports this decorator, which PyTorch 2.16 no longer has.
            torch.jit.script = lambda function: function
            from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

            imputer = make_column_transformer(
                (SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")),
                remainder="passthrough",
            )
            options = {"device": "cpu", "n_threads": 1, "random_state": 0}
            return make_pipeline(
                imputer.set_output(transform="pandas"),
                RealMLP_TD_Regressor(**options)
                if is_regression
                # Its authors' setting for AUC and log loss; the default is for accuracy.
                else RealMLP_TD_Classifier(
                    val_metric_name="cross_entropy", use_ls=False, **options
                ),
            )
    from helpers import table_classifier, table_regressor

    return table_regressor() if is_regression else table_classifier()


def split_folds(y: pd.Series) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and test indices of each fold that is run."""
    splitter_class = KFold if y.dtype.kind == "f" else StratifiedKFold
    folds = list(splitter_class(_FOLD_COUNT, shuffle=True, random_state=0).split(y, y))
    return folds if len(y) <= _MAX_ROWS_FOR_ALL_FOLDS else folds[:1]


@_MEMORY.cache(ignore=["model"])
def _cross_validate(model: Any, key: str, X: pd.DataFrame, y: pd.Series, splits: Any) -> list[Fold]:
    folds = []
    for train_indices, test_indices in splits:
        start = time.process_time()
        fitted = clone(model).fit(X.iloc[train_indices], y.iloc[train_indices])
        predict = fitted.predict if y.dtype.kind == "f" else fitted.predict_proba
        predictions = predict(X.iloc[test_indices])
        folds.append(Fold(y.to_numpy()[test_indices], predictions, time.process_time() - start))
    return folds


def _get_version(name: str) -> str:
    if name != COURSE:
        return version(PEER_PACKAGES[name])
    sources = b"".join(path.read_bytes() for path in sorted(Path("helpers").rglob("*.py")))
    return hashlib.sha256(sources).hexdigest() + version("keras") + version("tensorflow")


def cross_validate_all(
    name: str, datasets: dict[str, tuple[pd.DataFrame, pd.Series]]
) -> dict[str, list[Fold]]:
    """Return the folds of each dataset, from the cache if the model and the data are unchanged."""
    results, model_version = {}, _get_version(name)
    for dataset, (X, y) in datasets.items():
        categorical = list(X.select_dtypes(exclude="number"))
        if name != COURSE:
            X = X.assign(**{c: X[c].fillna("missing").astype("category") for c in categorical})
        model = build_model(name, y.dtype.kind == "f", categorical)
        key = f"{name} {model_version} {joblib.hash(model.get_params())}"
        results[dataset] = _cross_validate(model, key, X, y, split_folds(y))
    return results
