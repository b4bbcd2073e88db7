"""Lesson 20's own cells, run on datasets that a learner might bring."""

from contextlib import chdir
from types import SimpleNamespace

import helpers
from helpers.data import DATA

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest

LESSON = nbformat.read(DATA.parent / "notebooks/20_your_own_data.ipynb", as_version=4)
pytestmark = [pytest.mark.teaching, pytest.mark.filterwarnings("ignore:Column .postcode. has")]
CELLS = [cell.source for cell in LESSON.cells if cell.cell_type == "code"]
# Enough for these simple targets. nbval runs the lesson with the default.
NETWORK_EPOCHS = 25


def run_lesson(directory, until=None, **settings):
    """Run the cells before the one that contains `until`, and return their variables."""
    namespace = {}
    with chdir(directory), matplotlib.rc_context():
        for source in CELLS:
            if until and until in source:
                break
            exec(source, namespace)
            if source.startswith("PATH ="):
                assert set(settings) <= set(namespace)
                namespace.update(settings)
            # Two folds exercise the cells as well as five do, in half the time.
            namespace["folds"] = namespace.get("folds", [])[-2:]
            if "helpers.table_classifier(" in source:
                namespace["network"].set_params(network__epochs=NETWORK_EPOCHS)
    return SimpleNamespace(**namespace)


def run_on_dataframe(tmp_path_factory, df, **settings):
    directory = tmp_path_factory.mktemp("lesson")
    df.to_csv(directory / "data.csv", index=False)
    lesson = run_lesson(directory, PATH="data.csv", **settings)
    lesson.directory = directory
    return lesson


def get_mean_scores(lesson):
    return lesson.results.groupby("model")["score"].mean()


def make_customers(row_count):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "order": [f"ORDER{number}" for number in range(row_count)],
            "shop": rng.integers(40, size=row_count),
            "income": rng.normal(size=row_count).round(3),
            "plan": rng.choice(["basic", "=1+1", "Zoë's"], row_count),
            "postcode": rng.choice(["02134", "90210", "10001"], row_count),
            "member": rng.random(row_count) < 0.5,
            "country": "UK",
        }
    )


@pytest.fixture(scope="module")
def imbalanced(tmp_path_factory):
    """8% positives labelled -1 and 1, in a European CSV file, with a second file to predict."""
    directory, df = tmp_path_factory.mktemp("lesson"), make_customers(1000)
    df["bought"] = np.where(np.random.default_rng(1).logistic(2 * df["income"]) > 3.8, 1.0, -1.0)
    df.loc[:3, "bought"], df.loc[10:20, "income"] = np.nan, np.nan
    pd.concat([df, df.tail(3)]).to_csv(directory / "data.csv", index=False, sep=";", decimal=",")
    # Without "02134", read_table would infer these postcodes to be numbers.
    new_df = df[df["postcode"] != "02134"].drop(columns="bought").iloc[:200, ::-1]
    new_df.to_csv(directory / "new.csv", index=False)
    (directory / "models/bought-1").mkdir(parents=True)
    settings = {"PATH": "data.csv", "TARGET": "bought", "NEW_PATH": "new.csv", "MODEL": "network"}
    lesson = run_lesson(directory, **settings)
    lesson.directory, lesson.expected_new_df = directory, new_df
    return lesson


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """Non-negative costs with many zeros, in groups of unequal size."""
    df, rng = make_customers(600), np.random.default_rng(1)
    df["shop"] = df["shop"].clip(8)
    df["cost"] = (rng.lognormal(4 + df["income"], 1) - 20).clip(0).round(2)
    settings = {"TARGET": "cost", "GROUP": "shop", "METRIC": "neg_mean_absolute_error"}
    return run_on_dataframe(tmp_path_factory, df, **settings)


@pytest.fixture(scope="module")
def daily(tmp_path_factory):
    """Daily ridership, a step function of the temperature and the weekday, which suits trees."""
    rng, dates = np.random.default_rng(0), pd.date_range("2020", periods=500)
    df = pd.DataFrame({"date": dates, "temperature": rng.normal(size=500).round(1)})
    df["riders"] = 1000 - 400 * (dates.day_of_week >= 5) + 200 * (df["temperature"] > 0)
    df["riders"] += rng.normal(0, 3, 500).round()
    df["fares"] = 2.5 * df["riders"]
    return run_on_dataframe(tmp_path_factory, df, TARGET="riders", TIME="date", DROP=["fares"])


def test_unusable_rows_and_columns_are_removed(imbalanced):
    assert (len(imbalanced.raw_df), len(imbalanced.df)) == (1003, 996)
    assert imbalanced.features == ["shop", "income", "plan", "postcode", "member"]


def test_imbalanced_baselines_beat_dummy(imbalanced):
    scores = get_mean_scores(imbalanced)
    assert scores[["linear model", "boosted trees"]].max() < scores["dummy"]


def test_threshold_finds_positives(imbalanced):
    report = helpers.report_classes(imbalanced.y_test, imbalanced.test_predictions)
    assert imbalanced.positive == 1 and imbalanced.threshold < 0.4
    assert imbalanced.loaded_model.threshold_ == pytest.approx(imbalanced.threshold)
    assert report.loc[1, "recall"] > 0.2 and report.loc[1, "ROC AUC"] > 0.6


def test_predictions_file(imbalanced):
    path = imbalanced.directory / imbalanced.output_path
    written = pd.read_csv(path, dtype=str)
    assert set(written["prediction"]) == {"-1", "1"}
    assert written["order"].tolist() == imbalanced.expected_new_df["order"].tolist()
    assert set(written["plan"]) == {"basic", "'=1+1", "Zoë's"}
    expected = imbalanced.final_model.predict_proba(imbalanced.expected_new_df)[:, 1]
    np.testing.assert_allclose(written["probability of 1"].astype(float), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["imbalanced", "skewed"])
def test_model_directory_has_no_rows(name, request):
    lesson = request.getfixturevalue(name)
    files = list((lesson.directory / lesson.model_directory).iterdir())
    assert {file.name for file in files} in [{"model.json", "network.keras"}, {"model.joblib"}]
    assert not any(b"ORDER" in file.read_bytes() for file in files)
    assert lesson.model_directory not in lesson.output_path.parents


def test_existing_model_directory_is_untouched(imbalanced):
    assert imbalanced.model_directory.name == "bought-2"
    assert not list((imbalanced.directory / "models/bought-1").iterdir())


def test_one_metric_against_best_constant(skewed):
    assert set(skewed.results["metric"]) == {"mean absolute error"}
    expected = (skewed.y_test - skewed.y_train.median()).abs().mean()
    assert skewed.test_scores.loc["dummy", "score"] == pytest.approx(expected)
    assert skewed.test_scores.loc["model", "score"] < expected


def test_costs_are_non_negative_and_covered(skewed):
    assert skewed.test_predictions.min(axis=None) >= 0
    assert 0.8 < skewed.is_covered.mean() < 1


def test_grouped_rows_have_one_test_score(skewed):
    expected = (skewed.y_test - skewed.test_predictions["prediction"]).abs().mean()
    assert skewed.test_scores.loc["model", "score"] == pytest.approx(expected)
    assert f"Test MAE: {expected:.4g} " in skewed.ax.get_title("left")
    assert set(skewed.train_df["shop"]).isdisjoint(skewed.test_df["shop"])
    assert "shop" not in skewed.features


@pytest.mark.parametrize(
    ("name", "option", "column"), [("skewed", "group", "shop"), ("daily", "time", "date")]
)
def test_every_candidate_gets_split_column(name, option, column, request):
    for candidate in request.getfixturevalue(name).candidates.values():
        params = candidate.get_params()
        assert params.get(option, params.get(f"columns__{option}")) == column


def test_every_candidate_gets_weekday(daily):
    # Without the weekday, the RMSE is above 180.
    assert get_mean_scores(daily).drop("dummy").max() < 90
    assert daily.importances.mean().index.tolist() == ["date", "temperature"]
    assert daily.importances.mean().min() > 50


def test_timestamp_is_not_a_feature(daily):
    assert daily.train_df["date"].max() < daily.test_df["date"].min()
    # 28 years later, every date has the same weekday.
    shifted = daily.X_test.assign(date=daily.X_test["date"] + pd.DateOffset(years=28))
    earlier = daily.X_test.assign(date=daily.X_test["date"] - pd.DateOffset(years=28))
    pd.testing.assert_frame_equal(*map(daily.loaded_model.predict_table, [shifted, earlier]))


def test_winning_baseline_is_tested_and_saved(daily):
    assert daily.model_name == get_mean_scores(daily).idxmin() == "boosted trees"
    assert [path.name for path in (daily.directory / daily.model_directory).iterdir()] == [
        "model.joblib"
    ]
    errors = daily.y_test - daily.loaded_model.predict(daily.X_test)
    assert daily.test_scores.loc["model", "score"] == pytest.approx(np.sqrt((errors**2).mean()))


def test_leak_is_reported(daily, capsys):
    settings = {"PATH": "data.csv", "TARGET": "riders", "TIME": "date"}
    lesson = run_lesson(daily.directory, until="table_classifier(", **settings)
    assert lesson.suspected_leaks == ["fares"]
    assert "Not on this run: No column alone" in capsys.readouterr().out


def test_roc_auc_skips_folds_without_positives(tmp_path):
    df = make_customers(400)
    df.assign(churned=df["shop"] < 4).to_csv(tmp_path / "data.csv", index=False)
    settings = {"PATH": "data.csv", "TARGET": "churned", "GROUP": "shop", "METRIC": "roc_auc"}
    lesson = run_lesson(tmp_path, until="LEAKAGE_R2 =", **settings)
    assert {lesson.y_train.iloc[val].nunique() for _, val in lesson.folds} == {2}


def test_multiclass_workbook_with_rare_class_and_free_text(tmp_path, capsys):
    rng = np.random.default_rng(0)
    grade = rng.integers(3, size=200)
    words = ["parcel", "arrived", "today", "with", "courier", "box", "label", "shop"]
    adjectives = np.array(["broken", "average", "excellent"])[grade]
    reviews = [" ".join([*rng.choice(words, 6), adjective]) for adjective in adjectives]
    df = pd.DataFrame({"review": reviews, "product": rng.integers(100, 105, 200), "grade": grade})
    df.loc[[0, 1], "grade"] = 8, 9
    df.to_excel(tmp_path / "data.xlsx", index=False)

    lesson = run_lesson(tmp_path, PATH="data.xlsx", TARGET="grade", CATEGORICAL=["product"])

    assert "Classes with under 20 rows: [8, 9]" in capsys.readouterr().out
    assert lesson.report["encoding"].tolist() == ["free text", "categories"]
    assert set(lesson.results["metric"]) == {"log loss"}
    assert (lesson.test_predictions["prediction"] == np.asarray(lesson.y_test)).mean() > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"TARGET": "Speceis"}, "no column 'Speceis'. Did you mean 'species'"),
        ({"GROUP": "iland"}, "Did you mean 'island'"),
        ({"TASK": "regression"}, "Regression needs numbers"),
        ({"METRIC": "neg_mean_absolute_error"}, "must be one of"),
        ({"GROUP": "island"}, "distinct values of 'island'"),
        ({"TIME": "year", "GROUP": "island"}, "not both"),
        ({"DROP": list(helpers.load("penguins").columns)}, "No feature column is left"),
    ],
)
def test_invalid_settings(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        run_lesson(tmp_path, **settings)
    assert not list(tmp_path.iterdir())


def test_rare_string_among_numerals_is_a_category_in_every_fold(tmp_path):
    df = make_customers(200).assign(rooms=["6+"] + ["1", "2", "3", "4", "5"] * 39 + ["1"] * 4)
    df.to_csv(tmp_path / "data.csv", index=False)
    settings = {"PATH": "data.csv", "TARGET": "income", "READ": {"text": ["rooms", "postcode"]}}
    lesson = run_lesson(tmp_path, until="keras.Sequential", **settings)
    X = lesson.df[lesson.columns]
    preprocessor = lesson.preprocessor.fit(X[1:], lesson.df["income"][1:])
    assert np.isfinite(preprocessor.transform(X[:1]).to_numpy()).all()
