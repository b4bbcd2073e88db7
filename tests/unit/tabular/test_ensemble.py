"""The ensemble estimators. Each new data shape compiles, so the tests share one."""

from helpers import table_classifier, table_regressor
from helpers._engine.cache import cache_info
from helpers.tabular import fitting
from helpers.tabular.ensemble import EnsembleClassifier, EnsembleRegressor
from helpers.tabular.fitting import assign_validation_rows

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, log_loss
from sklearn.utils.estimator_checks import check_estimator

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SMALL = {"random_state": 0, "width": 16, "epochs": 30}
RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(2, 1000, 2))
COSTS, COSTS_TEST = (np.exp(rows[:, 0] + RNG.normal(size=1000)) for rows in (X, X_TEST))
IS_RARE, IS_RARE_TEST = COSTS > 8, COSTS_TEST > 8


@pytest.mark.slow
@pytest.mark.parametrize(
    "build_estimator", [EnsembleClassifier, table_classifier, EnsembleRegressor, table_regressor]
)
def test_scikit_learn_checks(build_estimator, monkeypatch):
    # The checks fit about a hundred times, and do not depend on the number of runs in a fit.
    monkeypatch.setattr(fitting, "REGULARIZATIONS", {"smooth": fitting.REGULARIZATIONS["smooth"]})
    estimator = build_estimator(0, width=8, depth=1, ensemble_size=1, epochs=6, learning_rate=0.1)
    reason = "Repeating a row changes the batches and the validation folds; a weight does not."
    expected_failures = {"check_sample_weight_equivalence_on_dense_data": reason}
    if is_pipeline := hasattr(estimator, "steps"):
        names = "check_estimators_overwrite_params", "check_dont_overwrite_parameters"
        expected_failures |= dict.fromkeys(names, "Every Pipeline replaces its steps in fit.")
    # The pipelines take the networks through every check, so alone they need only the API checks.
    check_estimator(
        estimator, legacy=is_pipeline, expected_failed_checks=expected_failures, on_skip=None
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "expected_ratio"),
    [("squared_error", np.exp(0.5)), ("poisson", np.exp(0.5)), ("absolute_error", 1)],
)
def test_loss_selects_mean_or_median(loss, expected_ratio):
    model = EnsembleRegressor(loss=loss, **SMALL).fit(X, COSTS)
    ratio = model.predict(X_TEST).mean() / np.exp(X_TEST[:, 0]).mean()
    assert ratio == pytest.approx(expected_ratio, rel=0.2)
    lower, upper = model.predict_interval(X_TEST).to_numpy().T
    assert np.mean((lower <= COSTS_TEST) & (upper >= COSTS_TEST)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("offset", [0, -0.01])
def test_negative_predictions_only_after_negative_targets(offset):
    model = EnsembleRegressor(**SMALL).fit(X, X[:, 0] - X[:, 0].min() + offset)
    rows = [[-30, 0]]
    assert (model.predict(rows)[0] < 0) == (offset < 0)
    assert (model.predict_interval(rows)["lower"][0] < 0) == (offset < 0)


def test_sample_weight_shifts_predictions():
    is_high = np.arange(1000) % 2
    model = EnsembleRegressor(**SMALL).fit(X, 10 * is_high, sample_weight=1 + 8 * is_high)
    assert model.predict(X_TEST).mean() == pytest.approx(9, abs=0.2)


@pytest.mark.parametrize(("class_weight", "expected"), [("balanced", 0.5), ({0: 9}, 0.1)])
def test_class_weight_multiplies_sample_weight(class_weight, expected):
    y = (np.arange(1000) % 10 == 0).astype(int)
    model = EnsembleClassifier(class_weight=class_weight, **SMALL).fit(X, y, 1 + 8 * y)
    assert model.predict_proba(X_TEST)[:, 1].mean() == pytest.approx(expected, abs=0.04)


def test_tuned_threshold_improves_f1():
    model = EnsembleClassifier(threshold="f1", pos_label="fraud", **SMALL)
    model.fit(X, np.where(IS_RARE, "fraud", "valid"))
    probabilities, is_flagged = model.predict_proba(X_TEST)[:, 0], model.predict(X_TEST) == "fraud"
    np.testing.assert_array_equal(is_flagged, probabilities >= model.threshold_)
    assert f1_score(IS_RARE_TEST, is_flagged) > f1_score(IS_RARE_TEST, probabilities > 0.5) + 0.03


def test_times_refit_on_latest_rows():
    times = np.arange(1000)
    is_new = (times >= 800) & (times % 2 == 0)
    rows = np.column_stack([X[:, 0], np.where(is_new, 2, X[:, 1] / 100)])
    model = EnsembleRegressor(**SMALL).fit(rows, 5 * X[:, 0] + 3 * is_new, times=times)
    assert np.diff(model.predict([[0, 0], [0, 2]]))[0] == pytest.approx(3, abs=0.7)
    # The intervals come from the first run, which had not seen the new effect.
    assert model.decoding_["half_width"] > 2


def test_failed_refit_leaves_estimator_unfitted():
    model = EnsembleClassifier(**SMALL).fit(X, IS_RARE)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X, ["a"] * 1000)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (EnsembleClassifier(width=0), IS_RARE, "width == 0"),
        (EnsembleClassifier(learning_rate=0), IS_RARE, "learning_rate == 0"),
        (EnsembleClassifier(threshold=1.5), IS_RARE, "threshold must be a probability"),
        (EnsembleClassifier(threshold=0.2), np.arange(1000) % 3, "exactly 2 classes; got 3"),
        (EnsembleClassifier(pos_label="yes"), IS_RARE, "pos_label must be one of"),
        (EnsembleClassifier(class_weight={True: -1}), IS_RARE, "class_weight must be"),
        (EnsembleRegressor(loss="huber"), COSTS, "loss must be one of"),
        (EnsembleRegressor(loss="poisson"), -COSTS, "non-negative"),
        (EnsembleRegressor(coverage=90), COSTS, "coverage == 90"),
    ],
)
def test_invalid_parameters(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=5, max_size=60))
def test_validation_folds_stratified(labels):
    y = np.array(labels)
    is_validation = assign_validation_rows(y, 5, np.random.default_rng(0))
    np.testing.assert_array_equal(is_validation.sum(axis=1), np.bincount(y)[y] > 1)
    assert all(np.ptp(is_validation[y == label].sum(axis=0)) <= 1 for label in labels)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 9), max_size=60), st.integers(1, 7))
def test_validation_folds_respect_groups_and_times(values, member_count):
    values, rng = np.array([0, 1, *values]), np.random.default_rng(0)
    y = rng.normal(size=len(values))
    for is_validation in assign_validation_rows(y, member_count, rng, groups=values).T:
        assert not set(values[is_validation]) & set(values[~is_validation])
    for is_validation in assign_validation_rows(y, member_count, rng, times=values).T:
        assert values[is_validation].min() > values[~is_validation].max()


def test_all_runs_share_one_compiled_loop():
    miss_count = cache_info().misses
    EnsembleRegressor(**SMALL).fit(X, COSTS)
    assert cache_info().misses - miss_count <= 1


def test_one_fit_adapts_to_noise_and_to_sharp_effects():
    def compute_sawtooth(rows):
        return rows[:, 0] * 2 % 1

    model = EnsembleRegressor(**SMALL).fit(X, compute_sawtooth(X))
    assert model.score(X_TEST, compute_sawtooth(X_TEST)) > 0.6
    model.fit(X, np.random.default_rng(1).normal(size=1000))
    assert model.predict(X_TEST).std() < 0.15


def test_probabilities_on_noisy_labels_are_close_to_the_true_ones():
    rng = np.random.default_rng(1)
    rows, test_rows = rng.normal(size=(2, 1000, 2))
    y, y_test = (rng.random(1000) < expit(each[:, 0] - 2) for each in (rows, test_rows))
    probabilities = EnsembleClassifier(**SMALL).fit(rows, y).predict_proba(test_rows)
    assert log_loss(y_test, probabilities) < 1.02 * log_loss(y_test, expit(test_rows[:, 0] - 2))
