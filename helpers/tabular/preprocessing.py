"""Learn a schema from raw training rows. `schema.py` applies it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from .column_types import (
    HIGH_CARDINALITY,
    ISO_FORMAT,
    factorize_categories,
    find_drop_reason,
    infer_column_type,
    infer_date_formats,
    infer_timezone,
    parse_dates,
    tokenize_text,
)
from .columns import require_columns
from .schema import (
    ColumnSchema,
    apply_schema,
    compute_tfidf,
    convert_to_frame,
    encode_column,
    match_markers,
    scale_features,
    split_into_chunks,
)
from .targets import validate_target

_FOLD_COUNT = 5
_MAX_FREQUENT_CATEGORIES = 19
_MIN_CATEGORY_COUNT = 10
_MAX_VOCABULARY_SIZE = 8192
_TEXT_COMPONENT_COUNT = 16
_MAX_TEXT_CLASSES = 20
_CLIP_LIMIT = 3.0
_CYCLE_DAYS = {"month": 365, "day": 31, "hour": 1, "weekday": 7}
_TREND_PARTS = ("year", "total_seconds")
_MIN_TIME_CORRELATION = 0.9


class _FittedColumn(NamedTuple):
    entry: ColumnSchema
    features: np.ndarray  # of the training rows, cross-fitted where they depend on the target
    suffixes: list[str]


class _Target(NamedTuple):
    values: np.ndarray  # numbers, or class indices
    class_count: int  # 0 for regression
    folds: list[tuple[np.ndarray, np.ndarray]]


@dataclass(repr=False, eq=False)
class TablePreprocessor(TransformerMixin, BaseEstimator):
    """Convert a raw DataFrame to scaled numeric features with no missing values.

    This is the step "columns" of `table_classifier` and `table_regressor`. Put a clone of it in
    front of a baseline to give both models the same features. `fit_transform` cross-fits the
    features that use the target, so it differs from `fit` followed by `transform`.

    Parameters
    ----------
    task : {"classification", "regression"}, default="regression"
        Whether `y` holds labels or numbers.
    group : str, optional
        The column whose rows stay together in cross-fitting. It is not a feature.
    time : str, optional
        The column of dates or numbers that orders the rows. Only its cyclic parts are features.

    Attributes
    ----------
    schema_ : dict
        Everything learnt, as plain data.
    kept_ : list of str
        The columns that `transform` needs.
    dropped_ : dict
        The reason why each other column is unused.

    Examples
    --------
    >>> table = pd.DataFrame({"size": [1, 2, None], "colour": ["red", "blue", "red"], "unit": "m"})
    >>> preprocessor = TablePreprocessor().fit(table, [1, 2, 3])
    >>> preprocessor.transform(table).columns.tolist()
    ['size', 'colour_blue', 'colour_red', 'size_missing']
    >>> preprocessor.dropped_
    {'unit': 'constant'}
    """

    task: Literal["classification", "regression"] = "regression"
    group: str | None = None
    time: str | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn `schema_`. Without `y`, the features that use the target are omitted.

        Parameters
        ----------
        X : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.
        y : array-like of shape (rows,)
            The target.

        Returns
        -------
        self
        """
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Learn `schema_`, and return features in which no row's own target appears.

        Parameters
        ----------
        X : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.
        y : array-like of shape (rows,)
            The target.

        Returns
        -------
        pandas.DataFrame of shape (rows, features)
        """
        table = convert_to_frame(X)
        _validate_training_table(table)
        split_codes = self.compute_split_codes(table)
        target = None if y is None else self._build_target(table, y, split_codes)
        fitted, dropped = [], {}
        for name, column in table.items():
            result = self._fit_column(column, target, split_codes.get("times"))
            if isinstance(result, str):
                dropped[name] = result
            else:
                fitted.append(result)
        if not fitted:
            raise ValueError(
                f"X has no column to learn from: {dropped}. "
                "To keep integers that look like an identifier, convert them to float."
            )
        blocks = [column.features for column in fitted]
        self.schema_ = {
            "input_names": list(table.columns),
            "columns": [column.entry for column in fitted],
            **_fit_scaling(blocks),
            "read_options": _collect_read_options(table),
        }
        self.kept_, self.dropped_ = [column.entry["name"] for column in fitted], dropped
        self.feature_names_in_ = table.columns.to_numpy(dtype=object)
        self.n_features_in_ = table.shape[1]
        self._feature_names = _name_features(fitted)
        features = scale_features(self.schema_, blocks, len(table))
        return pd.DataFrame(features, table.index, self._feature_names, copy=False)

    def transform(self, X: Any) -> pd.DataFrame:
        """Return the float32 features of `X`, whose columns are found by name.

        Parameters
        ----------
        X : DataFrame or array-like
            Raw rows. A DataFrame's columns are found by name.

        Returns
        -------
        pandas.DataFrame of shape (rows, features)
        """
        check_is_fitted(self)
        table = convert_to_frame(X, self.schema_["input_names"])
        chunks = split_into_chunks(self.schema_, table)
        features = np.concatenate([apply_schema(self.schema_, chunk) for chunk in chunks])
        return pd.DataFrame(features, table.index, self._feature_names, copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        numpy.ndarray of str
        """
        check_is_fitted(self)
        return np.array(self._feature_names, dtype=object)

    def compute_split_codes(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return each row's group index as "groups", or its rank in time as "times", or nothing.

        Parameters
        ----------
        table : DataFrame
            The training rows, with the `group` or `time` column.

        Returns
        -------
        dict of numpy.ndarray
        """
        if self.group is not None and self.time is not None:
            raise ValueError(f"Set group or time, not both; got {self.group!r} and {self.time!r}.")
        parameter, name = ("time", self.time) if self.group is None else ("group", self.group)
        if name is None:
            return {}
        if np.ndim(name):
            raise TypeError(f"{parameter} must be the name of a column of X; got an array.")
        require_columns(table, [str(name)])
        column = table[str(name)]
        if parameter == "group":
            codes = factorize_categories(column)[0]
        elif (column_type := infer_column_type(column)) == "date":
            codes = pd.factorize(_parse_training_dates(column)[0], sort=True)[0]
        elif column_type in ("number", "duration"):
            codes = pd.factorize(encode_column({"kind": column_type}, column)[:, 0], sort=True)[0]
        else:
            raise ValueError(f"time={name!r} must hold dates or numbers; got type {column_type}.")
        if missing_count := np.count_nonzero(codes < 0):
            raise ValueError(f"{parameter}={name!r} is missing in {missing_count} row(s).")
        if codes.max() == 0:
            raise ValueError(f"{parameter}={name!r} must have at least 2 distinct values; got 1.")
        return {f"{parameter}s": codes}

    def _build_target(self, table: pd.DataFrame, y: Any, codes: dict[str, np.ndarray]) -> _Target:
        values, class_count = validate_target(y, self.task), 0
        check_consistent_length(table, values)
        if self.task == "classification":
            classes, values = np.unique(values, return_inverse=True)
            class_count = len(classes)
        groups = codes.get("groups")
        if "times" in codes:
            # Contiguous blocks, because neighbours in time have correlated targets.
            groups = codes["times"] * _FOLD_COUNT // (codes["times"].max() + 1)
        if groups is None:
            splitter = KFold(min(_FOLD_COUNT, len(table)), shuffle=True, random_state=0)
        else:
            splitter = GroupKFold(min(_FOLD_COUNT, len(np.unique(groups))))
        return _Target(values, class_count, list(splitter.split(values, groups=groups)))

    def _fit_column(
        self, column: pd.Series, target: _Target | None, times: np.ndarray | None
    ) -> _FittedColumn | str:
        """Return the fitted column, or the reason to drop it."""
        if self.group is not None and column.name == str(self.group):
            return "group"
        column_type = infer_column_type(column)
        is_time = self.time is not None and column.name == str(self.time)
        if is_time and column_type != "date":
            return "time"
        if reason := find_drop_reason(column):
            return reason
        entry = {"name": column.name, "kind": column_type}
        match column_type:
            case "date":
                return _fit_dates(entry, column, times) or ("time" if is_time else "constant")
            case "category":
                return _fit_categories(entry, column, target)
            case "text":
                return _fit_text(entry, column, target) or "identifier"
        return _FittedColumn(entry, encode_column(entry, column), [""])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _collect_read_options(table: pd.DataFrame) -> dict[str, Any]:
    """Return the options that gave the training file's values their meaning in `read_table`."""
    options = table.attrs.get("read_options", {})
    # A marker that is among the training values, as after `fillna`, no longer means missing.
    markers = [
        marker
        for marker in options.get("missing", [])
        if not any(match_markers(column, [marker]).any() for _, column in table.items())
    ]
    return {"missing": markers, "max_year": options.get("max_year")}


def _validate_training_table(table: pd.DataFrame) -> None:
    if len(table) < 2:
        raise ValueError(f"X must have at least 2 rows; got n_samples={len(table)}.")
    if table.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    if names := list(table.select_dtypes("complexfloating")):
        raise ValueError(f"Complex data not supported; got complex numbers in {names}.")


def _parse_training_dates(column: pd.Series) -> tuple[pd.Series, dict[str, Any]]:
    formats = [ISO_FORMAT] if column.dtype.kind == "M" else infer_date_formats(column)
    timezone = infer_timezone(column)
    dates, *others = (parse_dates(column, each, timezone) for each in formats or [ISO_FORMAT])
    if not all(dates.equals(other) for other in others):
        raise ValueError(
            f"Column {column.name!r} has ambiguous dates: {formats} both match. "
            "Convert it with pd.to_datetime(column, format=...)."
        )
    return dates, {"date_format": (formats or [ISO_FORMAT])[0], "timezone": timezone}


def _fit_dates(
    entry: ColumnSchema, column: pd.Series, times: np.ndarray | None
) -> _FittedColumn | None:
    dates, parsing = _parse_training_dates(column)
    parts = [*_CYCLE_DAYS, *_TREND_PARTS]
    entry = entry | parsing | {"parts": parts, "bounds": {}}
    features = pd.DataFrame(encode_column(entry, column), columns=parts)
    parts = [part for part in parts if features[part].nunique(dropna=False) > 1]
    if times is not None and dates.nunique() > 1:
        pairs = pd.DataFrame({"date": features["total_seconds"], "time": times})
        if abs(pairs.corr("spearman").iloc[0, 1]) > _MIN_TIME_CORRELATION:
            # Future rows lie outside the training range of a timestamp, and of any cyclic part
            # that has not repeated, so such features would only memorise the training period.
            day_count = np.ptp(features["total_seconds"].dropna()) / 86_400
            parts = [part for part in parts if day_count >= 2 * _CYCLE_DAYS.get(part, np.inf)]
    bounds = {
        part: [float(features[part].min()), float(features[part].max())]
        for part in parts
        if part in _TREND_PARTS
    }
    entry |= {"parts": parts, "bounds": bounds}
    return _FittedColumn(entry, features[parts].to_numpy(), parts) if parts else None


def _fit_categories(
    entry: ColumnSchema, column: pd.Series, target: _Target | None
) -> _FittedColumn:
    codes, keys = factorize_categories(column)
    categories = sorted(key for key in keys if key.strip())
    # The lookup table has a row for each category, then one for missing and one for unseen values.
    missing_index = len(categories)
    indices = {key: index for index, key in enumerate(categories)}
    codes = np.array([*(indices.get(key, missing_index) for key in keys), missing_index])[codes]
    counts = np.bincount(codes, minlength=missing_index + 2)
    is_high_cardinality = len(categories) >= HIGH_CARDINALITY
    frequent = np.flatnonzero(counts)
    if is_high_cardinality:
        frequent = np.sort(np.argsort(-counts, kind="stable")[:_MAX_FREQUENT_CATEGORIES])
        frequent = frequent[counts[frequent] >= _MIN_CATEGORY_COUNT]
    one_hot = np.arange(len(counts))[:, None] == frequent
    suffixes = [categories[index] if index < missing_index else "missing" for index in frequent]
    if is_high_cardinality:
        one_hot = np.column_stack([one_hot, ~one_hot.any(axis=1)])
        suffixes.append("infrequent")
    rows, features = one_hot.astype(int).tolist(), one_hot[codes]
    if is_high_cardinality and target is not None:
        target_type = {0: "continuous", 1: "continuous", 2: "binary"}.get(target.class_count)
        encoder = TargetEncoder(target_type=target_type or "multiclass", cv=target.folds)
        encoder.set_output(transform="default")
        features = np.hstack([features, encoder.fit_transform(codes[:, None], target.values)])
        means = encoder.transform(np.arange(len(counts))[:, None])
        rows = [row + row_means for row, row_means in zip(rows, means.tolist(), strict=True)]
        suffixes += [f"target_mean_{index}" for index in range(means.shape[1])]
    *known_rows, missing_row, unseen_row = rows
    entry |= {
        "known": dict(zip(categories, known_rows, strict=True)),
        "missing": missing_row,
        "unseen": unseen_row,
        "numeric": column.dropna().astype(object).infer_objects().dtype.kind in "iuf",
    }
    return _FittedColumn(entry, features, suffixes)


def _fit_text(
    entry: ColumnSchema, column: pd.Series, target: _Target | None
) -> _FittedColumn | None:
    """Project TF-IDF vectors on their singular vectors and on a ridge regression of the target."""
    codes, texts = factorize_categories(column)
    # min_df keeps a token that occurs in one text only, such as a name, out of a saved model.
    vectorizer = TfidfVectorizer(
        analyzer=tokenize_text, binary=True, min_df=2, max_features=_MAX_VOCABULARY_SIZE
    )
    try:
        vectorizer.fit(texts)
    except ValueError:  # No token occurs in two texts.
        return None
    entry |= {
        "vocabulary": vectorizer.get_feature_names_out().tolist(),
        "idf": vectorizer.idf_.tolist(),
    }
    tfidf = compute_tfidf(entry, [*texts, ""])[codes]
    _, singular_values, components = randomized_svd(tfidf, _TEXT_COMPONENT_COUNT, random_state=0)
    # Scaling would amplify the rounding errors of a component beyond the matrix's rank.
    projection = components[singular_values > 1e-6 * singular_values[0]].T
    features = tfidf @ projection
    suffixes = [f"component_{index}" for index in range(projection.shape[1])]
    if target is not None:
        outputs = target.values[:, None]
        if target.class_count:
            score_count = 1 if target.class_count == 2 else _MAX_TEXT_CLASSES
            outputs = outputs == np.argsort(-np.bincount(target.values))[:score_count]
        outputs = (outputs - outputs.mean(axis=0)) / (outputs.std() or 1)
        ridge = Ridge(fit_intercept=False, solver="lsqr")
        scores = cross_val_predict(ridge, tfidf, outputs, cv=target.folds)
        features = np.column_stack([features, scores])
        projection = np.column_stack([projection, ridge.fit(tfidf, outputs).coef_.T])
        suffixes += [f"target_score_{index}" for index in range(outputs.shape[1])]
    features[np.array([not text.strip() for text in [*texts, ""]])[codes]] = np.nan
    return _FittedColumn(entry | {"projection": projection.tolist()}, features, suffixes)


def _fit_scaling(blocks: list[np.ndarray]) -> dict[str, Any]:
    """Learn the statistics of skrub's `SquashingScaler`, one feature at a time to save memory."""
    centres: list[float] = []
    factors, flagged = [], []
    for block in blocks:
        if np.isnan(block[:, 0]).any():
            flagged.append(len(centres))
        for feature in block.T:
            finite = feature[np.isfinite(feature)].astype(float)
            quantiles = np.percentile(finite if len(finite) else [0], [0, 25, 50, 75, 100])
            minimum, lower, median, upper, maximum = quantiles.tolist()
            spread = (upper - lower) or (maximum - minimum) / 2
            centres.append(median)
            # A constant feature is ignored, as the network's weights for it are untrained.
            factors.append(1 / spread if spread > 1e-300 else 0.0)
    scaling = {"centre": centres, "factor": factors, "flagged": flagged}
    return scaling | {"limit": _CLIP_LIMIT, "dtype": "float64"}


def _name_features(columns: list[_FittedColumn]) -> list[str]:
    names = [
        f"{column.entry['name']}_{suffix}" if suffix else column.entry["name"]
        for column in columns
        for suffix in column.suffixes
    ]
    names += [f"{c.entry['name']}_missing" for c in columns if np.isnan(c.features[:, 0]).any()]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}#{index}" for index, name in enumerate(names)]
