import threading
import tracemalloc

from helpers import DenseClassifier, DenseRegressor, compare, dense_net, plot_history

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

X, y = make_classification(150, 5, random_state=0)
FIXED_SPLIT = {"X": X[:100], "y": y[:100], "validation_data": (X[100:], y[100:])}
SCORERS = [
    "neg_log_loss",
    "accuracy",
    "roc_auc",
    "neg_mean_squared_error",
    "neg_mean_absolute_error",
]
BASELINES = {"linear": LogisticRegression(), "dummy": DummyClassifier()}


def build_network(estimator=DenseClassifier, **settings):
    return make_pipeline(StandardScaler(), estimator(4, **{"epochs": 5, **settings}))


@pytest.mark.parametrize("scoring", [*SCORERS, "neg_max_error"])
@pytest.mark.parametrize(
    "model", [LogisticRegression(), DecisionTreeClassifier(max_depth=1, random_state=0)]
)
def test_scores_match_scikit_learn_with_positive_losses(scoring, model):
    labels = y if "error" in scoring else np.array(["yes", "no"])[y]
    results = compare(
        {"model": model, "dummy": DummyClassifier()}, X, labels, cv=KFold(3), scoring=scoring
    )
    expected = cross_val_score(model, X, labels, cv=KFold(3), scoring=scoring)
    assert list(results.model) == ["model"] * 3 + ["dummy"] * 3
    np.testing.assert_allclose(results.score[:3], abs(expected))


def test_log_loss_of_a_zero_probability_matches_scikit_learn():
    model = DummyClassifier(strategy="most_frequent")
    expected = cross_val_score(model, X, y, cv=KFold(3), scoring="neg_log_loss")
    np.testing.assert_allclose(compare({"model": model}, X, y, cv=KFold(3)).score, -expected)


class NanRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), np.nan)


@pytest.mark.parametrize(
    ("estimators", "arguments", "message"),
    [
        (BASELINES, {"X": X, "y": np.r_[y[:-1], 2], "cv": KFold(3)}, "classes"),
        ({"nan": NanRegressor()}, {"X": X, "y": y}, "NaN"),
        (BASELINES, FIXED_SPLIT | {"cv": 3}, "cv and groups must be None"),
        (BASELINES, FIXED_SPLIT | {"seeds": 0}, "seeds must be an integer"),
        (BASELINES, FIXED_SPLIT | {"scoring": "neg_max_error"}, "does not support sample weights"),
        ({"keras": dense_net(5)}, FIXED_SPLIT, r"got a Keras model.*DenseClassifier\(build="),
    ],
)
def test_invalid_arguments_are_refused(estimators, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(estimators, **arguments)


@pytest.mark.parametrize("dtype", ["object", "Int64", "boolean"])
def test_sparse_features_and_pandas_labels(dtype):
    models = {"network": DenseClassifier(4, epochs=5), **BASELINES}
    actual = compare(
        models, sparse.csr_array(X), pd.Series(y).astype(dtype), cv=3, scoring="roc_auc"
    )
    np.testing.assert_allclose(actual.score, compare(models, X, y, cv=3, scoring="roc_auc").score)


def test_fits_run_in_parallel():
    barrier = threading.Barrier(2, timeout=60)

    def wait_for_other_fit(rows):
        if len(rows) == 100:
            barrier.wait()
        return rows

    model = make_pipeline(FunctionTransformer(wait_for_other_fit), DenseClassifier(4, epochs=1))
    assert len(compare({"model": model}, **FIXED_SPLIT, seeds=2, n_jobs=2)) == 2


@pytest.mark.parametrize(
    "settings",
    [
        {"metrics": ["accuracy"]},
        {"dropout": 0.3, "batch_norm": True, "patience": 2, "schedule": "cosine"},
        {"estimator": DenseRegressor},
    ],
)
def test_each_fit_equals_a_fresh_fit_for_any_n_jobs(settings):
    model = build_network(**settings)
    serial, parallel = (compare({"net": model}, **FIXED_SPLIT, seeds=3, n_jobs=n) for n in (1, 2))
    assert list(serial.score) == list(parallel.score)
    assert serial.score.nunique() == 3
    scorer = get_scorer("neg_mean_squared_error" if "estimator" in settings else "neg_log_loss")
    for fit in serial.itertuples():
        fresh = clone(model)
        fresh[-1].random_state = fit.seed
        assert fresh.fit(X[:100], y[:100])[-1].history_.history == fit.history
        assert -scorer(fresh, X[100:], y[100:]) == pytest.approx(fit.score, rel=1e-12)


def test_default_reports_one_fit_and_the_variance_of_five():
    default, five = (compare({"net": build_network()}, **FIXED_SPLIT, seeds=n) for n in (None, 5))
    assert list(default.score) == [five.score[0]]
    assert default.seed_variance[0] == pytest.approx(five.score.var())


def test_dask_cluster_gives_the_same_scores():
    distributed = pytest.importorskip("distributed")
    models = {"net": build_network(), **BASELINES}
    # Over TCP, tasks are pickled as for a remote worker, and no process imports TensorFlow again.
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    options |= {"processes": False, "protocol": "tcp://"}
    with distributed.Client(**options, dashboard_address=None) as client:
        with joblib.parallel_config("dask"):
            remote = compare(models, X, y, cv=2)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert list(remote.score) == list(compare(models, X, y, cv=2).score)


class LeakDetector(TransformerMixin, BaseEstimator):
    """Fails if a batch mixes the rows that it was fitted on with others."""

    def fit(self, X, y=None):
        self.fitted_rows_ = set(X[:, 0])
        return self

    def transform(self, X):
        assert set(X[:, 0]) == self.fitted_rows_ or not set(X[:, 0]) & self.fitted_rows_
        assert len(self.fitted_rows_) == 100
        return X


@pytest.mark.parametrize("curves", [False, True])
def test_preprocessing_is_fitted_on_each_training_fold(curves):
    model = make_pipeline(LeakDetector(), DenseClassifier(4, epochs=2))
    assert len(compare({"net": model}, X, y, cv=3, curves=curves)) == 3
    assert not hasattr(model[0], "fitted_rows_")


def test_curves_do_not_affect_training():
    models = {"fixed": build_network(), "stopped": build_network(patience=2)}
    plain, tracked = (
        compare(models, **FIXED_SPLIT, seeds=2, curves=flag) for flag in (False, True)
    )
    np.testing.assert_allclose(plain.score, tracked.score, rtol=1e-6)
    assert tracked.history[0]["val_loss"][-1] == pytest.approx(tracked.score[0], rel=1e-5)
    assert "val_loss" not in tracked.history[2]
    assert len(plot_history(tracked).collections) == 3


def test_groups_stay_in_one_fold():
    groups = np.arange(150) // 10
    target = np.random.default_rng(0).normal(size=15)[groups]
    models, one_hot = {"by group": LinearRegression()}, np.eye(15)[groups]
    assert compare(models, one_hot, target).score.max() < 1e-9
    assert compare(models, one_hot, target, groups=groups).score.mean() > 0.1


def test_large_validation_set_uses_bounded_memory_and_the_right_variance():
    row_count = 500_000
    target = np.sort(np.random.default_rng(0).normal(size=row_count))
    validation_data = np.zeros((row_count, 1)), target
    tracemalloc.start()
    results = compare(
        {"dummy": DummyRegressor()}, X[:, :1], 0 * y, validation_data=validation_data, n_jobs=1
    )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 60e6
    assert results.resampled[0].std() == pytest.approx(np.sqrt(2 / row_count), rel=0.15)


def test_failed_fit_names_its_estimator():
    unstable = DenseRegressor(optimizer="sgd", learning_rate=1e6, epochs=20)
    with pytest.raises(FloatingPointError, match="fitting 'unstable'"):
        compare({"unstable": unstable}, X, y, cv=2)


def test_many_estimators_are_fitted_in_groups_and_reported_in_order():
    fit_order = []

    def build_model(index):
        record = FunctionTransformer(lambda rows: fit_order.append(index) or rows)
        return make_pipeline(record, DummyRegressor(strategy="constant", constant=index))

    results = compare({index: build_model(index) for index in range(40)}, X, 0 * y, cv=2, n_jobs=1)
    assert list(results.score) == list(results.model**2) == list(np.repeat(range(40), 2) ** 2)
    assert list(results.split) == [0, 1] * 40
    # A compiled loop would be evicted if the first estimator's last fit followed all the others.
    assert 0 not in fit_order[fit_order.index(20) :]
