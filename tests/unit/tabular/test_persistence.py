"""A saved model predicts as the original did, in this release and in every later one."""

import datetime
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

from helpers import load_model, read_table, save_model, table_classifier, table_regressor

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import Ridge

# Written by earlier releases. Never regenerate these: add a directory for each new format.
FIXTURES = Path(__file__).parents[2] / "fixtures/saved_models"


def generate_table(row_count, seed):
    rng = np.random.default_rng(seed)
    dates = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(10**4, size=row_count), "h")
    words = rng.choice(["good", "bad", "slow", "room", "food", "très"], (row_count, 5))
    table = pd.DataFrame(
        {
            "size": rng.lognormal(size=row_count),
            "weight": rng.choice(["1.5", "2", "?"], row_count),
            "colour": rng.choice(["red", "NA", "grün"], row_count),
            "town": [f"{code:05}" for code in rng.integers(60, size=row_count)],
            7: pd.Categorical(rng.integers(3, size=row_count)),
            "member": pd.array(rng.random(row_count) < 0.5, "boolean"),
            "seen": dates.tz_localize("Asia/Tokyo"),
            "sent": dates.strftime("%d/%m/%Y"),
            "born": [datetime.date(1950 + age, 5, 1) for age in rng.integers(50, size=row_count)],
            "wait": pd.to_timedelta(rng.integers(60, size=row_count), "min"),
            "review": [" ".join(row) for row in words],
        }
    )
    y = 3 * np.log1p(table["size"]) + (table["colour"] == "red")
    table = table.mask(rng.random(table.shape) < 0.05)
    return table.assign(customer=[f"customer-{seed}-{row}" for row in range(row_count)]), y


X, Y = generate_table(400, seed=0)
X_TEST, Y_TEST = generate_table(60, seed=1)


@pytest.fixture(scope="module")
def regressor():
    return table_regressor(loss="poisson", width=8, epochs=30).fit(X, Y)


@pytest.fixture(scope="module")
def classifier():
    return table_classifier(threshold=0.2, width=8, epochs=30).fit(X, np.where(Y > 3, 1, -1))


@pytest.fixture(scope="module")
def regressor_directory(regressor, tmp_path_factory):
    return save_model(regressor, X, "size", tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def classifier_directory(classifier, tmp_path_factory):
    return save_model(classifier, parent=tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize("directory", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
@pytest.mark.parametrize("is_compiled", [False, True])
def test_fixture_predicts_as_when_saved(directory, is_compiled):
    rows = pd.read_json(directory / "rows.json", orient="table")
    expected = pd.read_json(directory / "expected.json", orient="table")
    if is_compiled:
        indices = np.arange(10_001) % len(rows)
        rows, expected = rows.iloc[indices], expected.iloc[indices]
    model = load_model(directory)
    with pytest.warns(UserWarning, match="not seen in training"):
        assert_frame_equal(model.predict_table(rows), expected, atol=1e-4)
    assert (model.network.predict_function is not None) == is_compiled


def test_pipeline_predicts_alike_compiled_and_after_pickling(classifier):
    indices = np.arange(10_001) % len(X_TEST)
    expected = classifier.predict_proba(X_TEST)[indices]
    np.testing.assert_allclose(classifier.predict_proba(X_TEST.iloc[indices]), expected, atol=1e-5)
    copy = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_allclose(copy.predict_proba(X_TEST.iloc[indices]), expected, atol=1e-5)


def test_regressor_round_trip(regressor, regressor_directory):
    model, rows = load_model(regressor_directory), X_TEST.iloc[::-1, ::-1].copy()
    rows.loc[0, ["colour", "size"]] = "blue", np.inf
    expected = regressor.predict_interval(rows)
    expected.insert(0, "prediction", regressor.predict(rows))
    with pytest.warns(UserWarning, match="'colour' has 1 value.*'blue'"):
        assert_frame_equal(model.predict_table(rows), expected, atol=1e-4)
        assert_frame_equal(model.predict(rows), expected[["prediction"]], atol=1e-4)
        assert_frame_equal(model.predict_interval(rows), expected[["lower", "upper"]], atol=1e-4)
    assert model.coverage_ == 0.9


def test_classifier_round_trip(classifier, classifier_directory):
    model = load_model(classifier_directory)
    table, probabilities = model.predict(X), classifier.predict_proba(X)
    assert list(table) == ["prediction", "probability of -1", "probability of 1"]
    np.testing.assert_allclose(model.predict_proba(X), probabilities, atol=1e-5)
    np.testing.assert_array_equal(table["prediction"], classifier.predict(X), strict=True)
    assert model.threshold_ == 0.2
    assert (table["prediction"] == 1).sum() > (probabilities[:, 1] > 0.5).sum()


def test_csv_round_trip(regressor, regressor_directory, tmp_path):
    model = load_model(regressor_directory)
    X.to_csv(tmp_path / "rows.csv", index=False)
    rows = read_table(tmp_path / "rows.csv", text=model.text_columns)
    np.testing.assert_allclose(model.predict(rows)["prediction"], regressor.predict(X), rtol=1e-4)


def test_load_in_new_process(regressor, regressor_directory, tmp_path):
    X.assign(expected=regressor.predict(X)).to_pickle(tmp_path / "rows.pickle")
    script = """
import sys, helpers, numpy as np, pandas as pd
rows = pd.read_pickle(sys.argv[2])
actual = helpers.load_model(sys.argv[1]).predict(rows)["prediction"]
np.testing.assert_allclose(actual, rows["expected"], rtol=1e-4)
"""
    arguments = [regressor_directory, tmp_path / "rows.pickle"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


def test_saved_model_independent_of_verification_rows(regressor, regressor_directory, tmp_path):
    directory = save_model(regressor, X[X["colour"] != "red"], parent=tmp_path)
    expected = load_model(regressor_directory).predict(X)
    assert_frame_equal(load_model(directory).predict(X), expected)


def test_directory_holds_no_rows(regressor_directory):
    assert {path.name for path in regressor_directory.iterdir()} == {"model.json", "network.keras"}
    text = (regressor_directory / "model.json").read_text()
    assert not any(json.dumps(cell) in text for cell in [*X["customer"], *X["review"].dropna()])


@pytest.mark.parametrize(
    ("task", "scoring", "as_frame"),
    [
        ("regressor", None, True),
        ("regressor", "neg_mean_absolute_error", True),
        ("classifier", None, True),
        ("classifier", "roc_auc", True),
        ("classifier", "f1", False),
    ],
)
def test_permutation_importance(task, scoring, as_frame, request):
    model = load_model(request.getfixturevalue(f"{task}_directory"), as_frame=as_frame)
    y = Y if task == "regressor" else np.where(Y > 3, 1, -1)
    result = permutation_importance(model, X, y, scoring=scoring, n_repeats=1, random_state=0)
    assert X.columns[result.importances_mean.argmax()] == "size"


@pytest.mark.parametrize("task", ["regressor", "classifier"])
def test_partial_dependence(task, request):
    model = load_model(request.getfixturevalue(f"{task}_directory"))
    rows = X.dropna().rename(columns=str)
    actual, expected = (
        partial_dependence(estimator, rows, ["size"], grid_resolution=3)["average"]
        for estimator in (model, request.getfixturevalue(task))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert (np.diff(actual) > 0).all()


def test_zero_rows_and_dicts(classifier_directory):
    model = load_model(classifier_directory)
    assert model.predict(X[:0]).shape == (0, 3)
    assert_frame_equal(model.predict(X.to_dict("list")), model.predict(X))
    with pytest.raises(ValueError, match="dict of single values"):
        model.predict(X.iloc[0].to_dict())


def test_directories_numbered_and_sanitised(regressor, tmp_path):
    directories = [save_model(regressor, X, "../price (€/kg)", tmp_path) for _ in range(2)]
    assert directories == [tmp_path / "_price_kg_-1", tmp_path / "_price_kg_-2"]
    assert sorted(tmp_path.iterdir()) == directories


def test_interrupted_save_leaves_nothing(regressor, tmp_path, monkeypatch):
    def raise_interrupt(*args, **kwargs):
        assert [path.name[0] for path in tmp_path.iterdir()] == ["."]
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_text", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(regressor, parent=tmp_path)
    assert not list(tmp_path.iterdir())


def test_unsupported_pipelines_refused(regressor, tmp_path, monkeypatch):
    with pytest.raises(TypeError, match="table_classifier"):
        save_model(Ridge(), X, "size", tmp_path)
    with pytest.raises(NotFittedError):
        save_model(table_regressor(), X, "size", tmp_path)
    monkeypatch.setattr(regressor[-1], "predict", lambda rows: np.zeros(len(rows)))
    with pytest.raises(ValueError, match="does not reproduce"):
        save_model(regressor, X, "size", tmp_path)
    assert not list(tmp_path.iterdir())


def test_format_1_validates_rows():
    model = load_model(FIXTURES / "format-1-amounts")
    rows = pd.read_json(FIXTURES / "format-1-amounts/rows.json", orient="table")
    for invalid_rows, message in [
        (rows.rename(columns={"size": "Size"}), "Did you mean 'Size'"),
        (rows.assign(size="large"), "'size' held numbers.*'large'"),
        (rows.assign(seen=45322), "'seen' held dates.*45322"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(invalid_rows)
    assert model.text_columns == ["colour", "town"]
    with pytest.raises(ValueError, match="no intervals"):
        model.predict_interval(rows)


@pytest.mark.parametrize(
    ("file_name", "corrupt", "message"),
    [
        ("network.keras", lambda content: content[:1000], "network.keras is corrupt or truncated"),
        (
            "network.keras",
            lambda content: content[:200] + content[400:],
            "network.keras is corrupt",
        ),
        (
            "network.keras",
            lambda _: (FIXTURES / "format-1-classes/network.keras").read_bytes(),
            "different models",
        ),
        ("model.json", lambda content: content[:100], "model.json is corrupt"),
        ("model.json", lambda _: b'{"format": 2}', "model.json is corrupt"),
        ("model.json", lambda _: b'{"format": 99}', "format 99.*Upgrade"),
    ],
)
def test_corrupt_file_named(file_name, corrupt, message, tmp_path):
    path = shutil.copytree(FIXTURES / "format-1-amounts", tmp_path / "model") / file_name
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        load_model(path.parent)


def test_missing_directory(tmp_path):
    with pytest.raises(FileNotFoundError, match="not a saved model"):
        load_model(tmp_path / "absent")
