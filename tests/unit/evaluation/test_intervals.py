from helpers import compare, plot_comparison, summarise, verdict

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedKFold

X, y = make_classification(150, 5, random_state=0)
FIXED_SPLIT = {"X": X[:100], "y": y[:100], "validation_data": (X[100:], y[100:])}
BASELINES = {"linear": LogisticRegression(), "dummy": DummyClassifier()}


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])
@pytest.mark.parametrize("design", [{"X": X, "y": y}, FIXED_SPLIT, {**FIXED_SPLIT, "seeds": 2}])
def test_real_difference_is_detected_for_either_metric_direction(scoring, design):
    results = compare(BASELINES, **design, scoring=scoring)
    forward, reverse = verdict(results, "linear", "dummy"), verdict(results, "dummy", "linear")
    assert forward.winner == reverse.winner == "linear"
    assert 0 < forward.low < forward.gain < forward.high
    assert reverse.high == pytest.approx(-forward.low)
    assert "linear is better than dummy" in repr(forward)
    assert summarise(results, "dummy").loc["linear", "gain"] == forward.gain


def test_cv_interval_has_the_nadeau_bengio_correction():
    results = compare(BASELINES, X, y, scoring="accuracy")
    gains = results.score[:5].to_numpy() - results.score[5:].to_numpy()
    half_width = 2.776 * np.sqrt((1 / 5 + 30 / 120) * gains.var(ddof=1))
    assert verdict(results, "linear", "dummy").high == pytest.approx(
        gains.mean() + half_width, 1e-3
    )


class SingleFeatureRegressor(RegressorMixin, BaseEstimator):
    """A linear fit to one feature, with seeded noise of size `noise` added to its coefficient."""

    def __init__(self, column, noise=0.0, random_state=None):
        self.column, self.noise, self.random_state = column, noise, random_state

    def fit(self, X, y):
        error = self.noise * np.random.default_rng([self.random_state, self.column]).normal()
        self.coef_ = np.polyfit(X[:, self.column], y, 1)[0] + error
        return self

    def predict(self, X):
        return self.coef_ * X[:, self.column]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("use_cv", "seeds", "noise"),
    [(True, None, 0.0), (False, 4, 0.0), (False, 4, 1.0), (False, None, 0.0), (False, None, 1.0)],
)
def test_false_positive_rate_is_about_five_percent_or_less(use_cv, seeds, noise):
    """The two models are equally good. An interval that omits a source of variance fails here."""
    models = {name: SingleFeatureRegressor(column, noise) for column, name in enumerate("ab")}
    winner_count = naive_winner_count = 0
    for trial in range(200):
        rng = np.random.default_rng(trial)
        features = rng.normal(size=(500, 2))
        target = features.sum(axis=1) + rng.normal(size=500)
        design = {"validation_data": (features[400:], target[400:]), "seeds": seeds}
        if use_cv:
            design = {"cv": RepeatedKFold(n_splits=5, n_repeats=2, random_state=trial)}
        results = compare(models, features[:400], target[:400], seed=trial, n_jobs=1, **design)
        winner_count += verdict(results, "a", "b").winner is not None
        gains = np.subtract(*np.split(results.score.to_numpy(), 2))
        if noise:  # The variance over rows alone.
            standard_error = (
                np.subtract(*np.split(np.stack(results.resampled), 2)).mean(axis=0).std()
            )
        else:  # The variance over fits alone, as if they were independent.
            standard_error = gains.std() / np.sqrt(max(len(gains) - 1, 1))
        naive_winner_count += abs(gains.mean()) > 2 * standard_error
    # At a true rate of 5%, 99% of runs of 200 trials give fewer than 18.
    assert winner_count < 18 < naive_winner_count


def test_interval_without_seed_variance_is_refused():
    results = compare(BASELINES, **FIXED_SPLIT, seeds=1)
    for compute_interval in (summarise, plot_comparison, lambda r: verdict(r, "linear", "dummy")):
        with pytest.raises(ValueError, match="variance over seeds"):
            compute_interval(results)


def test_tie_is_reported_and_names_are_escaped():
    results = compare({"<b>$a$": LogisticRegression(), "b": LogisticRegression()}, X, y)
    tie = verdict(results, "<b>$a$", "b")
    assert tie.winner is None and tie.within(1e-9)
    assert repr(tie).startswith("No detectable difference") and "<b>" not in tie._repr_html_()
    ax = plot_comparison(results)
    assert sum(len(points.get_offsets()) for points in ax.collections) == 10
    assert not ax.get_yticklabels()[0].get_parse_math()


def test_unpaired_or_unknown_models_are_refused():
    first, second = (compare({name: DummyRegressor()}, X, y, seed=ord(name)) for name in "ab")
    with pytest.raises(ValueError, match="share their splits"):
        verdict(pd.concat([first, second]), "a", "b")
    with pytest.raises(ValueError, match="one of 'a'; got 'c'"):
        verdict(first, "a", "c")
