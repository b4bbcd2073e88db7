import gc
import pickle
import random
import threading

from helpers import DenseClassifier, DenseRegressor, Diverged, dense_net, load

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.metrics import (
    log_loss,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    r2_score,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

IRIS = load("iris")
X, SPECIES = IRIS.drop(columns="species"), IRIS.species
X_SCALED = scale(X)
LINEAR_TARGET = scale(X_SCALED @ [1, -2, 0.5, 1])
FAST = {"hidden": 8, "epochs": 60, "batch_size": "full", "learning_rate": 0.05}

ROUNDING = "The check allows 1e-7, and float32 sums round by more. A test below allows 1e-5"
WEIGHTING = (
    "Keras divides the weighted losses by the number of rows, not by the sum of the weights, "
    "so a weight of 2 is not exactly a repeated row"
)
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTING,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTING,
    "check_methods_subset_invariance": ROUNDING,
    "check_methods_sample_order_invariance": ROUNDING,
}


@pytest.mark.slow
@parametrize_with_checks(
    [DenseClassifier(**FAST), DenseRegressor(**FAST)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_prediction_is_independent_of_other_rows():
    model = DenseClassifier(**FAST, dropout=0.2, batch_norm=True).fit(X, SPECIES)
    indices = np.random.default_rng(0).permutation(150)[:7]
    expected = model.predict_proba(X)[indices]
    np.testing.assert_allclose(model.predict_proba(X.iloc[indices]), expected, atol=1e-5)


def build_pipeline(**settings):
    return make_pipeline(StandardScaler(), DenseClassifier(**FAST | settings, random_state=0))


def test_grid_search_sets_epochs():
    search = GridSearchCV(build_pipeline(), {"denseclassifier__epochs": [1, 60]}, cv=3)
    search.fit(X, SPECIES)
    assert len(search.best_estimator_[-1].history_.epoch) == 60
    assert search.best_score_ > 0.9


def test_calibration_and_permutation_importance():
    model = CalibratedClassifierCV(build_pipeline(), cv=3).fit(X, SPECIES)
    importances = permutation_importance(model, X, SPECIES, n_repeats=2, random_state=0)
    assert X.columns[importances.importances_mean.argmax()].startswith("petal")


def test_pickle_keeps_model_and_history():
    fitted = DenseClassifier(**FAST).fit(X, SPECIES)
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict_proba(X), fitted.predict_proba(X))
    assert isinstance(copy.model_, keras.Sequential)
    assert copy.history_.history == fitted.history_.history


def test_later_fit_does_not_change_an_earlier_model():
    first = DenseClassifier(**FAST, random_state=0).fit(X, SPECIES)
    model, expected = first.model_, first.predict_proba(X)
    DenseClassifier(**FAST, random_state=0).fit(X, SPECIES[::-1])
    np.testing.assert_array_equal(first.predict_proba(X), expected)
    first.fit(X, SPECIES[::-1])
    np.testing.assert_allclose(model(X.to_numpy()), expected, atol=1e-6)


def test_fits_leak_no_models():
    def count_models_after(fit_count):
        for seed in range(fit_count):
            DenseRegressor(**FAST, random_state=seed).fit(X_SCALED, LINEAR_TARGET)
        gc.collect()
        return sum(type(item) is keras.Sequential for item in gc.get_objects())

    assert count_models_after(1) == count_models_after(20)


def test_failed_refit_leaves_the_estimator_unfitted():
    model = DenseClassifier(**FAST, optimizer="sgd", random_state=0).fit(X, SPECIES)
    with pytest.raises(Diverged):
        model.fit(X * 1e36, SPECIES.str.upper())
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_patience_holds_out_rows_and_stops():
    fitted = build_pipeline(epochs=2000, patience=5, learning_rate=0.3).fit(X, SPECIES)[-1]
    losses = fitted.history_.history["val_loss"]
    assert len(losses) == np.argmin(losses) + 1 + 5


@pytest.mark.parametrize(
    ("class_weight", "positive_weight", "expected"),
    [
        (None, 1, 0.25),
        ("balanced", 1, 0.5),
        ({"yes": 9}, 1, 0.75),
        ("balanced", 10, 0.5),
        ({"yes": 3}, 3, 0.75),
    ],
)
def test_class_and_sample_weights(class_weight, positive_weight, expected):
    labels = np.array(["no"] * 30 + ["yes"] * 10)
    model = DenseClassifier(**FAST | {"epochs": 150}, class_weight=class_weight, random_state=0)
    model.fit(np.zeros((40, 1)), labels, np.where(labels == "yes", positive_weight, 1))
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("dtype", "labels"),
    [
        ("object", [-1, 1]),
        ("object", [False, True]),
        ("boolean", [False, True]),
        ("Int64", [3, 2**60 + 1]),
        ("category", [3, 7]),
        ("string", ["007", "7"]),
    ],
)
def test_labels_are_returned_unchanged(dtype, labels):
    expected = [labels[is_setosa] for is_setosa in (SPECIES == "setosa").tolist()]
    model = DenseClassifier(**FAST, random_state=0).fit(X_SCALED, pd.Series(expected, dtype=dtype))
    assert repr(model.predict(X_SCALED).tolist()) == repr(expected)


@pytest.mark.parametrize("estimator", [DenseClassifier, DenseRegressor])
def test_overflow_in_predict_is_an_error(estimator):
    model = estimator(**FAST, random_state=0).fit(X_SCALED, SPECIES.factorize()[0])
    with pytest.raises(ValueError, match="overflowed at row index 1"):
        model.predict([[0] * 4, [3.4e38, -3.4e38, 3.4e38, 3.4e38]])


def test_pipeline_validation_set_is_transformed_or_refused():
    validation_set = {"denseclassifier__X_val": X[::2], "denseclassifier__y_val": SPECIES[::2]}
    with pytest.raises(ValueError, match="transform_input"):
        build_pipeline().fit(X, SPECIES, denseclassifier__validation_data=(X, SPECIES))
    with pytest.raises(ValueError, match="transform_input"):
        build_pipeline().set_params(transform_input=None).fit(X, SPECIES, **validation_set)
    pipeline = build_pipeline().fit(X, SPECIES, **validation_set)
    expected = log_loss(SPECIES[::2], pipeline.predict_proba(X[::2]))
    assert pipeline[-1].history_.history["val_loss"][-1] == pytest.approx(expected, rel=1e-3)


def test_cosine_schedule_and_weight_decay_match_keras():
    settings = {"hidden": 8, "epochs": 4, "batch_size": 64, "random_state": 0}
    named = DenseClassifier(**settings, learning_rate=0.05, schedule="cosine", weight_decay=0.5)
    optimizer = keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(0.05, 4 * 3), 0.5)
    explicit = DenseClassifier(**settings, optimizer=optimizer)
    actual, expected = (each.fit(X, SPECIES).predict_proba(X) for each in (named, explicit))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert float(named.model_.optimizer.learning_rate) == pytest.approx(0, abs=1e-7)
    with pytest.raises(ValueError, match="schedule must be"):
        DenseClassifier(schedule="linear").fit(X, SPECIES)


@pytest.mark.parametrize("copy", [clone, lambda estimator: pickle.loads(pickle.dumps(estimator))])
def test_copies_keep_the_weight_decay_exclusion(copy):
    optimizer = keras.optimizers.AdamW(weight_decay=5.0)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    original = DenseClassifier(**FAST, optimizer=optimizer, random_state=0)
    actual, expected = (
        each.fit(X, SPECIES).predict_proba(X) for each in (copy(original), original)
    )
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("factor", "offset"), [(50_000, 2e5), (1e-9, 0), (1, 1e12), (1e25, 0)])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_regressor_handles_any_target_scale(factor, offset, optimizer):
    y = factor * LINEAR_TARGET + offset
    model = DenseRegressor(optimizer=optimizer, random_state=0).fit(X_SCALED, y)
    assert model.score(X_SCALED, y) > 0.99


def test_regressor_scales_each_target_separately():
    y = np.column_stack([1e6 * LINEAR_TARGET, X_SCALED[:, 0] / 1000])
    predictions = DenseRegressor(random_state=0).fit(X_SCALED, y).predict(X_SCALED)
    assert r2_score(y, predictions, multioutput="raw_values").min() > 0.98


def compute_huber_loss(y, predictions):
    return float(keras.losses.Huber(delta=3000.0)(y[:, None], predictions[:, None]))


def compute_percentage_error(y, predictions):
    return 100 * mean_absolute_percentage_error(y, predictions)


@pytest.mark.parametrize(
    ("loss", "compute_loss", "metric", "compute_metric"),
    [
        (None, mean_squared_error, "mae", mean_absolute_error),
        ("mae", mean_absolute_error, "mape", compute_percentage_error),
        (keras.losses.Huber(delta=3000.0), compute_huber_loss, "mse", mean_squared_error),
        ("mape", compute_percentage_error, "r2_score", r2_score),
    ],
)
def test_regressor_reports_in_the_original_units(loss, compute_loss, metric, compute_metric):
    y = 50_000 * LINEAR_TARGET + 300_000
    model = DenseRegressor(**FAST, loss=loss, metrics=[metric], random_state=0)
    predictions = model.fit(X_SCALED, y, validation_data=(X_SCALED, y)).predict(X_SCALED)
    history = model.history_.history
    assert r2_score(y, predictions) > 0.95
    assert history["val_loss"][-1] == pytest.approx(compute_loss(y, predictions), rel=1e-3)
    assert history[f"val_{metric}"][-1] == pytest.approx(compute_metric(y, predictions), rel=1e-3)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(X_SCALED), predictions)
    actual_loss = copy.model_.evaluate(X_SCALED, y, verbose=0)[0]
    assert actual_loss == pytest.approx(history["val_loss"][-1], rel=1e-3)


def test_min_delta_is_in_the_original_units():
    def count_epochs(factor):
        model = DenseRegressor(**FAST, patience=1, min_delta=0.02 * factor**2, random_state=0)
        return len(model.fit(X_SCALED, factor * LINEAR_TARGET).history_.epoch)

    assert 2 < count_epochs(1) == count_epochs(1024) < 60


class CustomLayer(keras.Layer):
    def build(self, shape):
        self.kernel = self.add_weight((shape[-1], 4), "he_normal")

    def call(self, inputs):
        return inputs @ self.kernel


class CustomModel(keras.Model):
    def __init__(self):
        super().__init__()
        self.stack = [CustomLayer(), keras.layers.Dropout(0.3), keras.layers.Dense(3, "softmax")]

    def call(self, x, training=False):
        return self.stack[2](self.stack[1](self.stack[0](x), training=training))


def build_dense_net(n_features, n_outputs):
    return dense_net(n_features, 3, task="multiclass", n_outputs=n_outputs, dropout=0.3)


def build_custom_model(n_features, n_outputs):
    model = CustomModel()
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def predict_probabilities(build, seed):
    model = DenseClassifier(build=build, epochs=2, batch_size="full", random_state=seed)
    return model.fit(X_SCALED, SPECIES).predict_proba(X_SCALED).tolist()


@pytest.mark.parametrize("build", [build_dense_net, build_custom_model])
def test_random_state_seeds_a_built_model(build):
    first = predict_probabilities(build, 0)
    assert first == predict_probabilities(build, 0) != predict_probabilities(build, 1)


def test_build_keeps_explicit_seeds_and_assigned_weights():
    def build(n_features, n_outputs):
        model = dense_net(n_features, 3, task="multiclass", n_outputs=n_outputs, seed=7)
        model.layers[-1].kernel.assign(np.eye(3))
        model.optimizer.learning_rate = 0.0
        return model

    fitted = DenseClassifier(build=build, epochs=1, batch_size="full").fit(X_SCALED, SPECIES)
    np.testing.assert_equal(fitted.model_.get_weights(), build(4, 3).get_weights())


def test_build_neither_depends_on_nor_resets_another_thread_s_random_numbers():
    draws = []

    def build(n_features, n_outputs):
        thread = threading.Thread(target=lambda: draws.append(random.random()))
        thread.start()
        thread.join()
        return build_dense_net(n_features, n_outputs)

    expected = predict_probabilities(build_dense_net, 0)
    assert predict_probabilities(build, 0) == predict_probabilities(build, 0) == expected
    assert draws[0] != draws[1]


@pytest.mark.parametrize(
    "setting", [{"dropout": 0.5}, {"schedule": "cosine"}, {"weight_decay": 1.0}]
)
def test_setting_beside_build_is_refused(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} has no effect with build"):
        DenseClassifier(build=build_dense_net, **setting).fit(X, SPECIES)


def test_text_column_is_named():
    with pytest.raises(ValueError, match="Column 'species' of X contains .* 'setosa'"):
        DenseRegressor().fit(IRIS, X.petal_width)


@pytest.mark.parametrize("loss", ["mae", "huber"])
def test_outliers_do_not_set_the_scale_for_a_robust_loss(loss):
    y = np.where(np.arange(150) % 50 == 0, 1e6, LINEAR_TARGET)
    model = DenseRegressor(**FAST, loss=loss, random_state=0).fit(X_SCALED, y)
    assert model.score(X_SCALED, LINEAR_TARGET) > 0.95


def test_history_of_several_targets_is_the_error_in_the_original_units():
    y = np.column_stack([1000 * LINEAR_TARGET, np.random.default_rng(0).normal(size=150)])
    model = DenseRegressor(**FAST, random_state=0).fit(X_SCALED, y, X_val=X_SCALED, y_val=y)
    expected = mean_squared_error(y, model.predict(X_SCALED))
    assert list(model.history_.history) == ["loss", "val_loss"]
    assert model.history_.history["val_loss"][-1] == pytest.approx(expected, rel=1e-3)


def test_poisson_loss_does_not_start_at_a_negative_output():
    y = np.random.default_rng(0).poisson(np.exp(4 + 0.7 * X_SCALED[:, 0]))
    assert DenseRegressor(loss="poisson", random_state=0).fit(X_SCALED, y).score(X_SCALED, y) > 0.5


def test_invalid_validation_set_is_refused():
    with pytest.raises(ValueError, match="X_val and y_val together"):
        DenseRegressor().fit(X_SCALED, LINEAR_TARGET, y_val=LINEAR_TARGET)
    with pytest.raises(ValueError, match="y has 4 targets"):
        DenseRegressor().fit(X_SCALED, X_SCALED, X_val=X_SCALED, y_val=LINEAR_TARGET)
    nested = {"pipeline__denseclassifier__X_val": X, "pipeline__denseclassifier__y_val": SPECIES}
    with pytest.raises(ValueError, match="nested Pipeline"):
        make_pipeline(StandardScaler(), build_pipeline()).fit(X, SPECIES, **nested)


@pytest.mark.filterwarnings("error")
def test_clone_accepts_built_optimizer():
    optimizer = keras.optimizers.AdamW()
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    optimizer.build([keras.Variable([1.0])])
    estimator = DenseClassifier(optimizer=optimizer)
    assert clone(estimator).optimizer is estimator.optimizer is optimizer
