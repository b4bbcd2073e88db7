"""Save a fitted pipeline as plain data, which every later release can load.

A pickle loads only with the library versions that wrote it, so the schema and the decoding are
written as JSON instead. docs/saved-models.md specifies the formats.
"""

import json
import re
import warnings
import zipfile
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Never

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

# Importing `architecture` also registers the custom layers, which loading needs.
from .architecture import compute_outputs
from .column_types import ISO_FORMAT
from .ensemble import EnsembleClassifier, EnsembleRegressor
from .preprocessing import TablePreprocessor
from .schema import (
    UnseenCategories,
    apply_schema,
    convert_to_frame,
    list_text_columns,
    split_into_chunks,
)
from .targets import decode_interval, decode_labels, decode_values

# Increment this when the meaning of a saved model changes, and keep loading every earlier format.
FORMAT = 2
_DESCRIPTION_FILE, _NETWORK_FILE = "model.json", "network.keras"
_SCHEMA_KEYS = {"input_names", "columns", "centre", "factor", "limit", "flagged", "dtype"}
_CLASSIFIER_KEYS = {"classes", "threshold", "positive_index"}
_REGRESSOR_KEYS = {"classes", "target_mean", "target_scale", "minimum", "coverage"}


@dataclass(repr=False, eq=False)
class SavedModel(BaseEstimator):
    """A fitted scikit-learn estimator that `load_model` returns.

    Parameters
    ----------
    description : dict
        The schema and the decoding, in the current format.
    network : keras.Model
        Maps features to class probabilities or to one scaled value.
    as_frame : bool, default=True
        Whether `predict` returns a DataFrame or a 1-D array.

    See Also
    --------
    load_model : Returns one, and has an example.
    """

    description: dict[str, Any]
    network: keras.Model
    as_frame: bool = True

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns that prediction needs."""
        return np.array([entry["name"] for entry in self.description["columns"]], dtype=object)

    @property
    def text_columns(self) -> list[str]:
        """The columns to pass to `read_table` as `text`, so that the model gets them unparsed."""
        return list_text_columns(self.description)

    @property
    def read_options(self) -> dict[str, Any]:
        """The arguments with which `read_table` reads a new file as it read the training file."""
        stored = self.description.get("read_options", {"missing": [], "max_year": None})
        return {"text": self.text_columns, **deepcopy(stored)}

    @property
    def coverage_(self) -> float | None:
        """The coverage of the prediction intervals, or None if the model has no intervals."""
        return self.description.get("coverage")

    def fit(self, X: Any, y: Any = None) -> Never:
        """Raise a TypeError. scikit-learn's inspection functions require this method to exist."""
        raise TypeError("A loaded model cannot be refitted. Fit a new pipeline instead.")

    def predict(self, rows: Any) -> Any:
        """Return each row's `prediction` and class probabilities; see `as_frame`.

        Parameters
        ----------
        rows : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.

        Returns
        -------
        pandas.DataFrame, or numpy.ndarray if `as_frame` is False
        """
        table = self.predict_table(rows).drop(columns=["lower", "upper"], errors="ignore")
        return table if self.as_frame else table["prediction"].to_numpy()

    def predict_table(self, rows: Any) -> pd.DataFrame:
        """Return `prediction`, and either `probability of …` or any `lower` and `upper` bounds.

        Parameters
        ----------
        rows : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.

        Returns
        -------
        pandas.DataFrame with the index of `rows`
        """
        table = convert_to_frame(rows, self.description["input_names"])
        unseen: UnseenCategories = {}
        outputs = [
            compute_outputs(self.network, apply_schema(self.description, chunk, unseen))
            for chunk in split_into_chunks(self.description, table)
        ]
        for name, categories in unseen.items():
            warnings.warn(
                f"Column {name!r} has {len(categories)} value(s) not seen in training, such as "
                f"{min(categories)!r}. They are encoded as an unknown category.",
                skip_file_prefixes=(str(Path(__file__).parent),),
            )
        return self._decode_outputs(np.concatenate(outputs)).set_axis(table.index)

    def _decode_outputs(self, outputs: np.ndarray) -> pd.DataFrame:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.feature_names_in_)} columns>"


class SavedClassifier(ClassifierMixin, SavedModel):
    """A `SavedModel` that predicts classes."""

    @property
    def classes_(self) -> np.ndarray:
        """The sorted labels."""
        return np.array(self.description["classes"])

    @property
    def threshold_(self) -> float | None:
        """The decision threshold, or None if the most probable class is predicted."""
        return self.description["threshold"]

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Return each row's probability of each class, in the order of `classes_`.

        Parameters
        ----------
        rows : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.

        Returns
        -------
        numpy.ndarray of shape (rows, classes)
        """
        return self.predict_table(rows).iloc[:, 1:].to_numpy(copy=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on `X` and `y`.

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
        float
        """
        return accuracy_score(y, self.predict_table(X)["prediction"], sample_weight=sample_weight)

    def _decode_outputs(self, outputs: np.ndarray) -> pd.DataFrame:
        names = [f"probability of {label}" for label in self.description["classes"]]
        table = pd.DataFrame(outputs, columns=names)
        table.insert(0, "prediction", self.classes_[decode_labels(self.description, outputs)])
        return table


class SavedRegressor(RegressorMixin, SavedModel):
    """A `SavedModel` that predicts numbers."""

    def predict_interval(self, rows: Any) -> pd.DataFrame:
        """Return the `lower` and `upper` bounds of each row's conformal prediction interval.

        Parameters
        ----------
        rows : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.

        Returns
        -------
        pandas.DataFrame of shape (rows, 2)
        """
        if self.coverage_ is None:
            raise ValueError("A model saved in format 1 has no intervals. Fit and save it again.")
        return self.predict_table(rows)[["lower", "upper"]]

    def _decode_outputs(self, outputs: np.ndarray) -> pd.DataFrame:
        predictions = decode_values(self.description, outputs)
        table = pd.DataFrame({"prediction": predictions})
        if self.coverage_ is None:
            return table
        return table.join(decode_interval(self.description, predictions))


def save_model(
    pipeline: Pipeline, X_train: Any = None, name: str = "model", parent: str | Path = "models"
) -> Path:
    """Save a fitted `table_classifier` or `table_regressor` in a new directory.

    The directory appears complete or not at all, and nothing is overwritten.

    Parameters
    ----------
    pipeline : Pipeline
        The fitted pipeline.
    X_train : DataFrame, optional
        Rows on which to verify that the saved copy predicts as `pipeline` does. They are not saved.
    name : str, default="model"
        The start of the directory's name, which is numbered: `species-1`, `species-2`.
    parent : str or Path, default="models"
        The directory in which to create it.

    Returns
    -------
    Path
        The new directory.

    Examples
    --------
    >>> from helpers import load, table_classifier
    >>> penguins = load("penguins")
    >>> pipeline = table_classifier().fit(penguins.drop(columns="species"), penguins.species)
    >>> with TemporaryDirectory() as parent:
    ...     print(save_model(pipeline, name="species", parent=parent).name)
    species-1
    """
    match [step for _, step in getattr(pipeline, "steps", [])]:
        case [
            TablePreprocessor() as columns,
            EnsembleClassifier() | EnsembleRegressor() as ensemble,
        ]:
            check_is_fitted(ensemble)
        case _:
            raise TypeError(
                "pipeline must be a table_classifier() or table_regressor() with its original "
                f"steps; got {type(pipeline).__name__}. Save other estimators with joblib.dump."
            )
    if isinstance(X_train, str):
        raise TypeError(f"X_train must be a DataFrame; got {X_train!r}. Pass it as name=.")
    description = {
        "format": FORMAT,
        "saved_with": {package: version(package) for package in ("dense-nets", "keras")},
        **ensemble.decoding_,
        **columns.schema_,
    }
    outputs = ensemble.model_.output
    if description["classes"]:
        outputs = keras.layers.Softmax(name="probabilities")(outputs)
    mean = keras.layers.GlobalAveragePooling1D("channels_last", name="member_mean")(outputs)
    network = keras.Model(ensemble.model_.input, mean)

    def write_files(staging: Path) -> None:
        network.save(staging / _NETWORK_FILE)
        text = json.dumps(description, allow_nan=False)
        (staging / _DESCRIPTION_FILE).write_text(text, encoding="utf-8")
        if X_train is not None:
            sample = convert_to_frame(X_train, description["input_names"]).head(1000)
            _verify_copy(pipeline, load_model(staging, as_frame=False), sample)

    return write_model_directory(write_files, name, parent)


def write_model_directory(
    write_files: Callable[[Path], object], name: str, parent: str | Path
) -> Path:
    """Create a new numbered directory atomically: complete, or not at all.

    Parameters
    ----------
    write_files : callable
        Writes the contents into the directory that it is given.
    name : str
        The start of the directory's name.
    parent : str or Path
        The directory in which to create it.

    Returns
    -------
    Path

    Examples
    --------
    >>> with TemporaryDirectory() as parent:
    ...     write_model_directory(lambda path: (path / "a.txt").touch(), "net price", parent).name
    'net_price-1'
    """
    Path(parent).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".saving-", dir=parent) as temporary_directory:
        # A subdirectory gets the usual permissions, whereas the temporary one is private.
        staging = Path(temporary_directory, "model")
        staging.mkdir()
        write_files(staging)
        return _rename_to_free_path(staging, Path(parent), re.sub(r"\W+", "_", str(name))[:50])


def _verify_copy(pipeline: Pipeline, copy: SavedModel, rows: pd.DataFrame) -> None:
    method = "predict_proba" if copy.description["classes"] else "predict"
    actual, expected = (getattr(model, method)(rows) for model in (copy, pipeline))
    if not np.allclose(actual, expected, atol=1e-3 * copy.description.get("target_scale", 1)):
        raise ValueError("The saved copy does not reproduce the pipeline, so nothing was saved.")


def _rename_to_free_path(source: Path, parent: Path, stem: str) -> Path:
    paths = (parent / f"{stem}-{number}" for number in count(1))
    while True:
        path = next(path for path in paths if not path.exists(follow_symlinks=False))
        try:
            return source.rename(path)
        except OSError:
            # If the path exists now, a concurrent save took it first.
            if not path.exists():
                raise


def load_model(directory: str | Path, *, as_frame: bool = True) -> SavedModel:
    """Load a model that `save_model` wrote. Load only models from a source that you trust.

    Parameters
    ----------
    directory : str or Path
        The model's directory.
    as_frame : bool, default=True
        Whether `predict` returns a DataFrame with `prediction` and `probability of …`, or a 1-D
        array, as scikit-learn's label scorers such as "f1" require.

    Returns
    -------
    SavedClassifier or SavedRegressor
        A fitted scikit-learn estimator.

    Examples
    --------
    >>> from helpers import load, table_classifier
    >>> penguins = load("penguins")
    >>> pipeline = table_classifier().fit(penguins.drop(columns="species"), penguins.species)
    >>> with TemporaryDirectory() as parent:
    ...     model = load_model(save_model(pipeline, name="species", parent=parent))
    >>> model.predict(penguins.head(1))["prediction"].tolist()
    ['Adelie']
    """
    description_path = Path(directory, _DESCRIPTION_FILE)
    network_path = Path(directory, _NETWORK_FILE)
    description = _read_description(description_path)
    network = _read_network(network_path)
    feature_count = len(description["centre"]) + len(description["flagged"])
    expected_shapes = (None, feature_count), (None, len(description["classes"]) or 1)
    if (network.input_shape, network.output_shape) != expected_shapes:
        raise ValueError(f"{network_path} and {description_path} are from different models.")
    model_class = SavedClassifier if description["classes"] else SavedRegressor
    return model_class(description, network, as_frame)


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise FileNotFoundError(f"{path.parent} is not a saved model: {path} does not exist.")


def _read_description(path: Path) -> dict[str, Any]:
    _require_file(path)
    try:
        description = json.loads(path.read_text(encoding="utf-8"))
        file_format = description["format"]
        if file_format == 1:
            description = _upgrade_format_1(description)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is corrupt ({error!r}). Copy or save it again.") from error
    if file_format not in range(1, FORMAT + 1):
        raise ValueError(
            f"{path} has format {file_format!r}, and this release reads formats up to {FORMAT}. "
            "Upgrade dense-nets."
        )
    required = _SCHEMA_KEYS | (_CLASSIFIER_KEYS if description.get("classes") else _REGRESSOR_KEYS)
    if absent := sorted(required - set(description)):
        raise ValueError(f"{path} is corrupt: it lacks the keys {absent}.")
    return description


def _read_network(path: Path) -> keras.Model:
    _require_file(path)
    # Keras reports a truncated archive as a missing file.
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is corrupt or truncated. Copy or save it again.")
    try:
        return keras.saving.load_model(path.resolve(), compile=False)
    except Exception as error:
        raise ValueError(
            f"{path} is corrupt, or needs a later Keras than {keras.__version__}: {error}"
        ) from error


def _upgrade_format_1(description: dict[str, Any]) -> dict[str, Any]:
    """Return the format 2 description that predicts the same."""
    additions = {
        "number": {},
        "date": {"date_format": ISO_FORMAT, "timezone": "UTC", "bounds": {}},
        "text": {"kind": "category", "numeric": False, "exact": True},
    }
    return description | {
        "input_names": [entry["name"] for entry in description["columns"]],
        "columns": [entry | additions[entry["kind"]] for entry in description["columns"]],
        "dtype": "float32",
        **dict.fromkeys(["threshold", "positive_index", "minimum", "coverage"]),
    }
