"""The scikit-learn estimators that train the ensemble on preprocessed features."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state, check_scalar
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .architecture import choose_config, compute_outputs
from .fitting import FitResult, Objective, TrainingData, convert_outputs, fit_ensemble
from .targets import (
    calibrate_interval,
    decode_interval,
    decode_labels,
    decode_values,
    tune_threshold,
    validate_target,
)

_REGRESSION_LOSSES = {
    "squared_error": "MeanSquaredError",
    "absolute_error": "MeanAbsoluteError",
    "poisson": "Poisson",
}


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray:
    """Return one finite, non-negative weight for each row, or raise a ValueError.

    Parameters
    ----------
    sample_weight : array-like or None
        None gives every row the weight 1.
    row_count : int
        The number of rows.

    Returns
    -------
    numpy.ndarray
        At least one weight is positive.

    Examples
    --------
    >>> validate_sample_weight(None, 2)
    array([1., 1.])
    """
    if sample_weight is None:
        return np.ones(row_count)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have shape ({row_count},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min()}.")
    if not weights.any():
        raise ValueError("sample_weight must not be zero for every row.")
    return weights


@dataclass(repr=False, eq=False)
class _Ensemble(BaseEstimator):
    """The parameters and the training procedure that the classifier and the regressor share."""

    _task: ClassVar[str]

    random_state: int | np.random.RandomState | None = None
    width: int | None = None
    depth: int = 3
    ensemble_size: int = 5
    epochs: int | None = None
    learning_rate: float = 0.008

    def _validate_inputs(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, times: Any
    ) -> TrainingData:
        # A refit that fails must not leave the old network beside new metadata.
        self.__dict__.pop("model_", None)
        for name in ("width", "depth", "ensemble_size", "epochs"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_scalar(
            self.learning_rate, "learning_rate", Real, min_val=0, include_boundaries="neither"
        )
        if groups is not None and times is not None:
            raise ValueError("Pass groups or times, not both.")
        X = validate_data(self, X, dtype="float32", ensure_min_samples=2)
        y = validate_target(y, self._task)
        check_consistent_length(X, y, groups, times)
        weights = validate_sample_weight(sample_weight, len(X))
        kept = slice(None) if weights.all() else weights > 0
        arrays: Any = X, y, weights, groups, times
        return TrainingData._make(a if a is None else np.asarray(a)[kept] for a in arrays)

    def _train(self, data: TrainingData, objective: Objective) -> FitResult:
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        names = "width", "depth", "ensemble_size", "epochs", "learning_rate"
        config = choose_config(len(data.X), **{name: getattr(self, name) for name in names})
        return fit_ensemble(data, objective, config, seed)

    def _compute_mean_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype="float32", reset=False, ensure_min_samples=0)
        has_logits = self._task == "classification"
        outputs = compute_outputs(
            self.model_, X, lambda batch: convert_outputs(batch, has_logits).mean(axis=1)
        )
        if not np.isfinite(outputs).all():
            raise ValueError(f"The network overflowed on X, which reaches {abs(X).max():g}.")
        return outputs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")


@dataclass(repr=False, eq=False)
class EnsembleClassifier(ClassifierMixin, _Ensemble):
    """The step "network" of `table_classifier`. It expects scaled features with no missing values.

    Parameters
    ----------
    random_state, width, depth, ensemble_size, epochs, learning_rate
        See `table_classifier`.
    class_weight, threshold, pos_label
        See `table_classifier`.

    Attributes
    ----------
    model_ : keras.Model
        Maps features to logits of shape (rows, members, classes).
    history_ : keras.callbacks.History
        The run of the first snapshot chosen.
    classes_ : numpy.ndarray
        The sorted labels.
    threshold_ : float or None
        The probability of `pos_label` from which `predict` returns it.
    decoding_ : dict
        How probabilities become labels, as plain data.

    Examples
    --------
    >>> X, y = [[-1.0], [-0.9], [0.9], [1.0]], ["no", "no", "yes", "yes"]
    >>> EnsembleClassifier(random_state=0).fit(X, y).predict([[0.8]]).tolist()
    ['yes']
    """

    _task: ClassVar[str] = "classification"

    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    threshold: float | Literal["f1", "balanced_accuracy"] | None = None
    pos_label: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Self:
        """Train a new ensemble.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Scaled features with no missing values.
        y : array-like of shape (rows,)
            The target.
        sample_weight : array-like of shape (rows,), optional
            Non-negative weights.
        groups : array-like of shape (rows,), optional
            Rows with the same value stay in one validation fold.
        times : array-like of shape (rows,), optional
            Sortable values. The latest fifth of the rows choose the number of epochs.

        Returns
        -------
        self
        """
        data = self._validate_inputs(X, y, sample_weight, groups, times)
        classes, labels = np.unique(data.y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"y must contain at least 2 classes; got 1 class: {classes.tolist()[0]!r}."
            )
        positive_index = self._validate_threshold(classes.tolist())
        class_weights = compute_class_weight(
            self.class_weight, classes=classes, y=data.y, sample_weight=data.weights
        )
        if not (np.isfinite(class_weights) & (class_weights >= 0)).all() or not class_weights.any():
            raise ValueError(
                f"class_weight must be finite, non-negative and not all 0; got {self.class_weight}."
            )
        weights = data.weights * class_weights[labels]
        priors = np.maximum(np.bincount(labels, weights) / weights.sum(), 1e-9)
        objective = Objective(np.log(priors), "linear", "SparseCategoricalCrossentropy", True)
        result = self._train(data._replace(y=labels, weights=weights), objective)
        threshold = self.threshold
        if isinstance(threshold, str):
            indices = result.calibration_indices
            probabilities = result.calibration_outputs[:, positive_index]
            is_positive = labels[indices] == positive_index
            threshold = tune_threshold(is_positive, probabilities, data.weights[indices], threshold)
        self.classes_, self.threshold_ = classes, None if threshold is None else float(threshold)
        self.decoding_ = {
            "classes": classes.tolist(),
            "threshold": self.threshold_,
            "positive_index": positive_index,
        }
        self.model_, self.history_ = result.model, result.history
        return self

    def _validate_threshold(self, classes: list[Any]) -> int:
        """Return the index of the positive class."""
        threshold = self.threshold
        is_probability = isinstance(threshold, Real) and 0 <= float(threshold) <= 1
        if not is_probability and threshold not in (None, "f1", "balanced_accuracy"):
            raise ValueError(
                "threshold must be a probability, 'f1', 'balanced_accuracy' or None; "
                f"got {threshold!r}."
            )
        if threshold is not None and len(classes) != 2:
            raise ValueError(f"threshold needs exactly 2 classes; got {len(classes)}.")
        if self.pos_label is not None and self.pos_label not in classes:
            raise ValueError(f"pos_label must be one of {classes}; got {self.pos_label!r}.")
        return 1 if self.pos_label is None else classes.index(self.pos_label)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the members' mean probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Scaled features with no missing values.

        Returns
        -------
        numpy.ndarray of shape (rows, classes)
        """
        return self._compute_mean_outputs(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's class: by `threshold_` if there is one, or else the most probable.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Scaled features with no missing values.

        Returns
        -------
        numpy.ndarray of shape (rows,)
        """
        probabilities = self.predict_proba(X)
        return self.classes_[decode_labels(self.decoding_, probabilities)]


@dataclass(repr=False, eq=False)
class EnsembleRegressor(RegressorMixin, _Ensemble):
    """The step "network" of `table_regressor`. It expects scaled features with no missing values.

    Parameters
    ----------
    random_state, width, depth, ensemble_size, epochs, learning_rate, loss, coverage
        See `table_regressor`.

    Attributes
    ----------
    model_ : keras.Model
        Maps features to scaled targets of shape (rows, members, 1).
    history_ : keras.callbacks.History
        The run of the first snapshot chosen.
    decoding_ : dict
        How outputs become predictions and intervals, as plain data.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 32)[:, None]
    >>> EnsembleRegressor(random_state=0).fit(X, 500 * X[:, 0]).score(X, 500 * X[:, 0]) > 0.99
    True
    """

    _task: ClassVar[str] = "regression"

    loss: Literal["squared_error", "absolute_error", "poisson"] = "squared_error"
    coverage: float = 0.9

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Self:
        """Train a new ensemble.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Scaled features with no missing values.
        y : array-like of shape (rows,)
            The target.
        sample_weight : array-like of shape (rows,), optional
            Non-negative weights.
        groups : array-like of shape (rows,), optional
            Rows with the same value stay in one validation fold.
        times : array-like of shape (rows,), optional
            Sortable values. The latest fifth of the rows choose the number of epochs.

        Returns
        -------
        self
        """
        data = self._validate_inputs(X, y, sample_weight, groups, times)
        check_scalar(
            self.coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        if self.loss not in _REGRESSION_LOSSES:
            raise ValueError(f"loss must be one of {list(_REGRESSION_LOSSES)}; got {self.loss!r}.")
        centre, scale = self._fit_target_scaling(data.y, data.weights)
        is_poisson = self.loss == "poisson"
        activation = "exponential" if is_poisson else "linear"
        objective = Objective(np.zeros(1), activation, _REGRESSION_LOSSES[self.loss], False)
        result = self._train(data._replace(y=(data.y - centre) / (scale or 1)), objective)
        decoding: dict[str, Any] = {
            "classes": [],
            "target_mean": centre,
            "target_scale": scale,
            "minimum": 0.0 if data.y.min() >= 0 else None,
            "coverage": float(self.coverage),
            # The standard deviation of a Poisson variable is the square root of its mean.
            "interval_power": 0.5 if is_poisson else 0.0,
        }
        predictions = decode_values(decoding, result.calibration_outputs)
        targets = data.y[result.calibration_indices]
        decoding["half_width"] = calibrate_interval(decoding, targets, predictions, self.coverage)
        self.decoding_, self.model_, self.history_ = decoding, result.model, result.history
        return self

    def _fit_target_scaling(self, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """Return a centre and a scale for which the untrained network is the best constant."""
        mean = float(np.average(y, weights=weights))
        if self.loss == "poisson":
            if y.min() < 0 or mean == 0:
                raise ValueError(
                    "loss='poisson' needs y to be non-negative and not all 0; "
                    f"got values from {y.min():g} to {y.max():g}."
                )
            return 0.0, mean
        if self.loss == "absolute_error":
            median = float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))
            return median, float(np.average(np.abs(y - median), weights=weights))
        return mean, float(np.average((y - mean) ** 2, weights=weights) ** 0.5)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the members' mean prediction for each row, in the target's units.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Scaled features with no missing values.

        Returns
        -------
        numpy.ndarray of shape (rows,)
        """
        outputs = self._compute_mean_outputs(X)
        return decode_values(self.decoding_, outputs)

    def predict_interval(self, X: ArrayLike) -> pd.DataFrame:
        """Return the `lower` and `upper` bounds of each row's conformal prediction interval.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Scaled features with no missing values.

        Returns
        -------
        pandas.DataFrame of shape (rows, 2)
        """
        predictions = self.predict(X)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return decode_interval(self.decoding_, predictions, index)
