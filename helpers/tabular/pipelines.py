"""The default pipelines: from a raw DataFrame to predictions."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._engine.environment import SEED
from .ensemble import EnsembleClassifier, EnsembleRegressor, validate_sample_weight
from .preprocessing import TablePreprocessor
from .schema import convert_to_frame, split_into_chunks
from .targets import validate_target


def table_classifier(
    random_state: int | None = SEED,
    *,
    group: str | None = None,
    time: str | None = None,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    threshold: float | Literal["f1", "balanced_accuracy"] | None = None,
    pos_label: Any = None,
    width: int | None = None,
    depth: int = 3,
    ensemble_size: int = 5,
    epochs: int | None = None,
    learning_rate: float = 0.008,
) -> TablePipeline:
    """Return a pipeline that learns classes from a raw DataFrame.

    It takes numbers, booleans, categories, dates, durations, free text and missing values, and
    drops identifiers and constant columns. Columns are matched by name, in any order.

    Parameters
    ----------
    random_state : int or None, default=SEED
        Determines the initial weights, the validation folds and the order of the rows.
    group : str, optional
        The column of `X` whose rows stay together in early stopping. It is not a feature.
    time : str, optional
        The column of `X` that orders the rows. Early stopping validates on the latest fifth, and
        only the column's cyclic parts, such as the weekday, are features.
    class_weight : "balanced" or dict, optional
        A weight for each label, which multiplies `sample_weight`.
    threshold : float, "f1" or "balanced_accuracy", optional
        For two classes: the probability from which `predict` returns `pos_label`, or the metric
        to tune it for on the validation folds. By default the most probable class is returned.
    pos_label : label, optional
        The positive class; by default the second in sorted order.
    width : int, optional
        The units in each hidden layer; by default 64.
    depth : int, default=3
        The number of hidden layers.
    ensemble_size : int, default=5
        The members of each run. Each has its own validation fold.
    epochs : int, optional
        The length of the learning rate schedule; by default from 50 down to 5 as rows increase.
    learning_rate : float, default=0.008
        The peak of the schedule.

    Returns
    -------
    TablePipeline
        Steps "columns" and "network". A search sets `network__width`, `network__depth` and so on.

    Examples
    --------
    >>> from helpers import load
    >>> penguins = load("penguins")
    >>> model = table_classifier().fit(penguins.drop(columns="species"), penguins.species)
    >>> model.predict(penguins.head(1)).tolist()
    ['Adelie']
    """
    shared = random_state, width, depth, ensemble_size, epochs, learning_rate
    network = EnsembleClassifier(*shared, class_weight, threshold, pos_label)
    columns = TablePreprocessor("classification", group, time)
    return TablePipeline([("columns", columns), ("network", network)])


def table_regressor(
    random_state: int | None = SEED,
    *,
    group: str | None = None,
    time: str | None = None,
    loss: Literal["squared_error", "absolute_error", "poisson"] = "squared_error",
    coverage: float = 0.9,
    width: int | None = None,
    depth: int = 3,
    ensemble_size: int = 5,
    epochs: int | None = None,
    learning_rate: float = 0.008,
) -> TablePipeline:
    """Return a pipeline that learns a number from a raw DataFrame.

    If no training target is negative, no prediction is.

    Parameters
    ----------
    random_state, group, time
        See `table_classifier`.
    loss : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        Predict the mean, the median, or the mean of a count or cost through a log link.
    coverage : float, default=0.9
        The probability with which `predict_interval` should contain a new target.
    width, depth, ensemble_size, epochs, learning_rate
        See `table_classifier`.

    Returns
    -------
    TablePipeline
        Steps "columns" and "network".

    Examples
    --------
    >>> from helpers import load
    >>> penguins = load("penguins").dropna(subset="body_mass_g")
    >>> model = table_regressor().fit(penguins.drop(columns="body_mass_g"), penguins.body_mass_g)
    >>> model.predict_interval(penguins).columns.tolist()
    ['lower', 'upper']
    """
    shared = random_state, width, depth, ensemble_size, epochs, learning_rate
    network = EnsembleRegressor(*shared, loss, coverage)
    columns = TablePreprocessor("regression", group, time)
    return TablePipeline([("columns", columns), ("network", network)])


class TablePipeline(Pipeline):
    """A `Pipeline` that passes groups and times to its last step, and predicts in chunks.

    Parameters
    ----------
    steps : list of (str, estimator)
        A `TablePreprocessor` first, and an `EnsembleClassifier` or `EnsembleRegressor` last. With
        any other steps, it behaves as a plain `Pipeline`.

    Examples
    --------
    >>> list(table_classifier().named_steps)
    ['columns', 'network']
    """

    steps: list[tuple[str, Any]]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Fit every step. Rows whose `sample_weight` is 0 are ignored.

        Parameters
        ----------
        X : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.
        y : array-like of shape (rows,)
            The target.
        sample_weight : array-like of shape (rows,), optional
            Non-negative weights.

        Returns
        -------
        self
        """
        if not self._has_default_steps():
            if sample_weight is not None:
                params[f"{self.steps[-1][0]}__sample_weight"] = sample_weight
            return super().fit(X, y, **params)
        sample_weight = params.pop(f"{self.steps[-1][0]}__sample_weight", sample_weight)
        if params:
            raise TypeError(
                f"fit takes only sample_weight; got {list(params)}. For groups or time order, "
                "name a column of X with the pipeline's group= or time= parameter."
            )
        # Fitting clones keeps the previous model whole if this fit fails or is interrupted.
        steps = [(name, clone(step)) for name, step in self.steps]
        preprocessor, network = steps[0][1], steps[-1][1]
        table, y = convert_to_frame(X), validate_target(y, preprocessor.task)
        check_consistent_length(table, y)
        weights = validate_sample_weight(sample_weight, len(table))
        if not weights.all():
            table, y, weights = table[weights > 0], y[weights > 0], weights[weights > 0]
        features = Pipeline(steps[:-1]).fit_transform(table, y)
        network.fit(features, y, weights, **preprocessor.compute_split_codes(table))
        self.steps = steps
        return self

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return each row's class or value.

        Parameters
        ----------
        X : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.

        Returns
        -------
        numpy.ndarray of shape (rows,)
        """
        predict = super().predict
        return np.concatenate([predict(chunk, **params) for chunk in self._split_rows(X)])

    @available_if(lambda self: hasattr(self[-1], "predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """Return each row's probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.

        Returns
        -------
        numpy.ndarray of shape (rows, classes)
        """
        predict = super().predict_proba
        return np.concatenate([predict(chunk, **params) for chunk in self._split_rows(X)])

    @available_if(lambda self: hasattr(self[-1], "predict_interval"))
    def predict_interval(self, X: Any) -> pd.DataFrame:
        """Return the `lower` and `upper` bounds of each row's conformal prediction interval.

        Parameters
        ----------
        X : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.

        Returns
        -------
        pandas.DataFrame of shape (rows, 2)
        """
        features = (self[:-1].transform(chunk) for chunk in self._split_rows(X))
        return pd.concat([self[-1].predict_interval(chunk) for chunk in features])

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return Pipeline(**item.get_params(deep=False)) if isinstance(index, slice) else item

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._has_default_steps()
        return tags

    def _has_default_steps(self) -> bool:
        is_ensemble = isinstance(self[-1], EnsembleClassifier | EnsembleRegressor)
        return is_ensemble and isinstance(self[0], TablePreprocessor)

    def _split_rows(self, X: Any) -> Iterator[Any]:
        check_is_fitted(self)
        return split_into_chunks(self[0].schema_, X) if self._has_default_steps() else iter([X])
