"""The default pipelines on raw DataFrames. Each new shape compiles, so fits are shared."""

import copy
import datetime
import pickle

from helpers import compare, table_classifier, table_regressor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def generate_table(row_count, seed):
    """Return a table with every column type, and a target that is the sum of five effects."""
    rng = np.random.default_rng(seed)
    size, shop = rng.normal(size=row_count), rng.integers(45, size=row_count)
    colour, member = rng.choice(["red", "green", "blue"], row_count), rng.random(row_count) < 0.5
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=row_count), "D")
    table = pd.DataFrame(
        {
            "size": size,
            "colour": colour,
            "member": member,
            "shop": [f"shop {number}" for number in shop],
            "day": day.strftime("%Y-%m-%d"),
            "stamp": day.tz_localize("UTC")[::-1],
            "born": [datetime.date(1950 + age, 5, 1) for age in rng.integers(50, size=row_count)],
            "wait": pd.to_timedelta(rng.integers(60, size=row_count), "min"),
            "grade": pd.Categorical(rng.choice(["a", "b", None], row_count)),
            "count": pd.array(rng.choice([1, 2, 3, None], row_count), "Int64"),
            "agreed": pd.array(rng.choice([True, False, None], row_count), "boolean"),
            "mixed": rng.choice(np.array([1, "two", 3.5, None], object), row_count),
            "ratio": rng.choice([0.5, 1.5, 2.5, np.inf, np.nan], row_count),
            7: rng.normal(1e9, 1e8, row_count),
            "row": np.arange(row_count),
            "code": [f"C{seed}-{number}" for number in range(row_count)],
            "same": "always",
            "blank": np.nan,
        },
    ).set_axis(rng.permutation(row_count) // 2)
    y = size + 2 * (colour == "red") + 2 * member + 2 * (shop % 2) + 2 * (day.day_of_week > 4)
    return table, y


def discretize_target(y):
    return np.array(["low", "middle", "high"])[np.digitize(y, [2, 4])]


X, Y = generate_table(500, seed=0)
X_TEST, Y_TEST = generate_table(300, seed=1)
SMALL = {"width": 8, "depth": 1, "epochs": 5}


@pytest.fixture(scope="module")
def regressor():
    # Integers far from zero: numbers rather than classes, and in need of standardising.
    return table_regressor().fit(X, np.round(1e6 + 1000 * Y).astype(int))


@pytest.fixture(scope="module")
def classifier():
    return table_classifier().fit(X, ["unique", "rare", "rare", *discretize_target(Y)[3:]])


def test_regressor_uses_every_column_type(regressor):
    # Missing any one of the five effects would cap the score at about 0.83.
    assert r2_score(1e6 + 1000 * Y_TEST, regressor.predict(X_TEST)) > 0.88


def test_classifier_keeps_rare_classes(classifier):
    probabilities = classifier.predict_proba(X_TEST)
    assert list(classifier.classes_) == ["high", "low", "middle", "rare", "unique"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert 0 < probabilities[:, 3:].mean() < 0.02
    assert classifier.score(X_TEST, discretize_target(Y_TEST)) > 0.7


def test_dropped_columns(regressor):
    expected = {"row": "identifier", "code": "identifier", "same": "constant", "blank": "empty"}
    assert regressor["columns"].dropped_ == expected


def test_feature_names(regressor):
    names = regressor[:-1].get_feature_names_out()
    assert list(names) == list(regressor[:-1].transform(X).columns)
    assert {"size", "colour_red", "day_weekday", "count_missing"} < set(names)


def test_columns_matched_by_name(regressor):
    reordered = X_TEST.iloc[:, ::-1].drop(columns=["row", "code"]).assign(extra=1)
    np.testing.assert_array_equal(regressor.predict(reordered), regressor.predict(X_TEST))
    with pytest.raises(ValueError, match="'colour'"):
        regressor.predict(X_TEST.drop(columns="colour"))


@pytest.mark.parametrize(
    "change",
    [
        {"colour": "mauve", "shop": "new shop", "grade": "z", "mixed": "three"},
        {"size": 1e12, "ratio": -np.inf, "day": "2200-01-01"},
        dict.fromkeys(X.columns.drop(7), np.nan),
        dict.fromkeys(X.columns.drop(7)),
    ],
    ids=["unseen", "outliers", "all NaN", "all None"],
)
def test_unusual_row_gets_bounded_prediction(regressor, change):
    assert abs(regressor.predict(X_TEST.head(1).assign(**change))[0] - 1e6) < 20_000


def test_zero_rows(regressor, classifier):
    assert regressor.predict(X[:0]).shape == classifier.predict(X[:0]).shape == (0,)
    assert regressor.predict_interval(X[:0]).shape == (0, 2)
    assert classifier.predict_proba(X[:0]).shape == (0, 5)


def test_interval_keeps_index_and_coverage(regressor):
    interval, y = regressor.predict_interval(X_TEST), 1e6 + 1000 * Y_TEST
    assert interval.index.equals(X_TEST.index)
    assert 0.87 < np.mean((interval["lower"] <= y) & (y <= interval["upper"])) < 0.98


def test_pickle_round_trip(regressor):
    restored = pickle.loads(pickle.dumps(regressor))
    np.testing.assert_array_equal(restored.predict(X_TEST), regressor.predict(X_TEST))


def test_failed_refit_keeps_previous_model(regressor):
    model = copy.deepcopy(regressor).set_params(network__loss="poisson")
    with pytest.raises(ValueError, match="non-negative"):
        model.fit(X[["size"]], Y)
    np.testing.assert_array_equal(model.predict(X_TEST), regressor.predict(X_TEST))


def test_unfitted_pipeline():
    with pytest.raises(NotFittedError):
        table_regressor().predict(X)


def test_seed_determines_result():
    rows, labels = np.array([[0.1], [0.4], [0.2], [5.0], [5.5], [6.0]]), [False] * 3 + [True] * 3
    first = table_classifier(random_state=1).fit(rows, labels)
    same, other = clone(first).fit(rows, labels), table_classifier(2).fit(rows, labels)
    assert first.predict(rows).tolist() == labels
    np.testing.assert_array_equal(first.predict_proba(rows), same.predict_proba(rows))
    assert not np.array_equal(first.predict_proba(rows), other.predict_proba(rows))


def test_zero_weight_equals_removed_row():
    rows, weights = X[["size", "shop"]], np.arange(500) % 5
    weighted = table_regressor(**SMALL).fit(rows, np.where(weights, Y, 1e9), sample_weight=weights)
    is_kept = weights > 0
    removed = clone(weighted).fit(
        rows[is_kept], Y[is_kept], network__sample_weight=weights[is_kept]
    )
    np.testing.assert_array_equal(weighted.predict(X_TEST), removed.predict(X_TEST))


def test_grid_search_sets_hyperparameters():
    grid = {"width": [4], "depth": [1], "ensemble_size": [2], "epochs": [3]}
    grid = {f"network__{name}": np.array(values) for name, values in grid.items()}
    grid["network__learning_rate"] = [1e-6, 0.05]
    # One split of all the rows, so that the refit reuses a compiled loop.
    split = np.arange(500), np.arange(500)
    search = GridSearchCV(table_regressor(), grid, cv=[split], error_score="raise")
    network = search.fit(X[["size"]], X["size"], sample_weight=np.ones(500)).best_estimator_[-1]
    assert np.diff(search.cv_results_["mean_test_score"])[0] > 0.5
    assert network.model_.get_layer("hidden_1").output.shape == (None, 4 * 2, 4)  # 4 snapshots
    assert "hidden_2" not in [layer.name for layer in network.model_.layers]
    assert len(network.history_.epoch) == 3


@pytest.mark.slow
def test_group_prevents_memorising_duplicates():
    rng = np.random.default_rng(0)
    patients = np.arange(400) // 10
    rows, y = pd.DataFrame(rng.normal(size=(40, 8))[patients]), rng.normal(size=40)[patients]
    grouped = table_regressor(group="patient").fit(rows.assign(patient=patients), y)
    ungrouped = table_regressor().fit(rows, y)
    # The target is noise, so a high training score is overfitting. No group is needed to predict.
    assert grouped.score(rows, y) < 0.6 and ungrouped.score(rows, y) > 0.9


def test_time_works_in_compare():
    days = pd.date_range("2020", periods=400)
    rows, y = pd.DataFrame({"day": days}), 1.0 * (days.day_of_week > 4)
    model = table_regressor(time="day", width=16, epochs=40)
    results = compare({"network": model}, rows, y, cv=[(np.arange(300), np.arange(300, 400))])
    assert results["score"].item() < 0.1 * np.var(y)


def test_last_step_replaceable():
    model = table_regressor().set_params(network=Ridge()).fit(X, Y, sample_weight=np.ones(500))
    assert r2_score(Y_TEST, model.predict(X_TEST)) > 0.7


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        (X[["size"]].head(4), ["a"] * 4, "1 class"),
        (X[["size"]].head(4), ["a", "b", None, "a"], "missing .* in 1 row"),
        (X[["size"]].head(4), list("abcd"), "No class in y has 2 rows"),
        (X[["size"]].head(4), list("ab"), "inconsistent numbers of samples"),
        (X[["size"]].head(1), ["a"], "at least 2 rows"),
        (X[["size", "size"]], discretize_target(Y), "more than one column"),
        (X[["row", "same"]], discretize_target(Y), "no column to learn from"),
    ],
)
def test_invalid_training_data(rows, y, message):
    with pytest.raises(ValueError, match=message):
        table_classifier().fit(rows, y)
