"""Apply a schema: the plain data that says how raw columns become a network's features.

A fitted pipeline and a loaded model both call `apply_schema`. Saved models depend on what it
computes; docs/saved-models.md specifies each key.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from .column_types import (
    ISO_FORMAT,
    build_value_error,
    factorize_categories,
    is_missing_value,
    parse_dates,
    parse_durations,
    parse_number,
    parse_numbers,
    tokenize_text,
)
from .columns import require_columns

type Schema = dict[str, Any]
type ColumnSchema = dict[str, Any]
type UnseenCategories = dict[str, set[str]]

_MAX_CHUNK_ROWS = 65_536
_MAX_CHUNK_CELLS = 4_000_000


def convert_to_frame(X: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Return `X` as a DataFrame with unique string column names.

    Parameters
    ----------
    X : DataFrame, dict of columns, list of dicts, or 2-D array
        The rows.
    names : sequence of str, optional
        The column names to give an array.

    Returns
    -------
    pandas.DataFrame
        It keeps the index of `X`.

    Examples
    --------
    >>> convert_to_frame([[1, "red"]], ["size", "colour"]).columns.tolist()
    ['size', 'colour']
    """
    if sparse.issparse(X):
        raise TypeError("X is a sparse matrix; pass a DataFrame or a dense array (X.toarray()).")
    if isinstance(X, Mapping) and not any(np.ndim(value) for value in X.values()):
        raise ValueError("X is a dict of single values. For one row, pass pd.DataFrame([X]).")
    is_records = isinstance(X, list) and X and isinstance(X[0], Mapping)
    if isinstance(X, pd.DataFrame | pd.Series | Mapping) or is_records:
        table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)  # This keeps `attrs`.
    elif hasattr(X, "columns"):
        table = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
    else:
        array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if array.ndim != 2:
            raise ValueError(
                f"X must be a DataFrame or a 2-D array; got {type(X).__name__} with shape "
                f"{array.shape}. Reshape your data to (rows, columns)."
            )
        if names is not None and array.shape[1] != len(names):
            raise ValueError(
                f"X has {array.shape[1]} features, but TablePreprocessor is expecting "
                f"{len(names)} features as input."
            )
        table = pd.DataFrame(array, columns=names)
    table = table.set_axis([str(name) for name in table.columns], axis=1).infer_objects()
    if duplicates := table.columns[table.columns.duplicated()].unique().tolist():
        raise ValueError(f"X has more than one column named {duplicates}. Rename them.")
    return table


def split_into_chunks(schema: Schema, X: Any) -> Iterator[pd.DataFrame]:
    """Yield consecutive slices of `X` whose features fit in a fixed amount of memory.

    Parameters
    ----------
    schema : dict
        A fitted `TablePreprocessor`'s `schema_`.
    X : DataFrame or array-like
        The rows.

    Yields
    ------
    pandas.DataFrame
        At least one slice, even if `X` has no rows.
    """
    table = convert_to_frame(X, schema["input_names"])
    chunk_size = int(np.clip(_MAX_CHUNK_CELLS // len(schema["centre"]), 256, _MAX_CHUNK_ROWS))
    for start in range(0, max(len(table), 1), chunk_size):
        yield table.iloc[start : start + chunk_size]


def apply_schema(
    schema: Schema, table: pd.DataFrame, unseen: UnseenCategories | None = None
) -> np.ndarray:
    """Encode, scale and impute the columns that a schema names.

    Parameters
    ----------
    schema : dict
        A fitted `TablePreprocessor`'s `schema_`.
    table : pandas.DataFrame
        The rows. Columns are found by name.
    unseen : dict, optional
        Receives the categories that were absent from training, by column name.

    Returns
    -------
    numpy.ndarray of shape (rows, features)
        Finite float32 values.

    Examples
    --------
    >>> columns = [{"name": "size", "kind": "number"}]
    >>> scaling = {"centre": [5], "factor": [1], "limit": 3, "flagged": [0], "dtype": "float64"}
    >>> apply_schema({"columns": columns} | scaling, pd.DataFrame({"size": [np.inf, None]}))
    array([[3., 0.],
           [0., 1.]], dtype=float32)
    """
    require_columns(table, [entry["name"] for entry in schema["columns"]])
    markers = schema.get("read_options", {}).get("missing")

    def encode(entry: ColumnSchema) -> np.ndarray:
        column = table[entry["name"]]
        if markers:
            column = column.mask(match_markers(column, markers))
        return encode_column(entry, column, unseen)

    return scale_features(schema, map(encode, schema["columns"]), len(table))


def match_markers(column: pd.Series, markers: Sequence[str]) -> pd.Series:
    """Return whether each value is one that `read_table(missing=markers)` reads as missing.

    Parameters
    ----------
    column : pandas.Series
        Values of any dtype.
    markers : sequence of str
        The missing values, as a file spells them.

    Returns
    -------
    pandas.Series of bool

    Examples
    --------
    >>> match_markers(pd.Series([3.0, -999.0]), ["-999", "unknown"]).tolist()
    [False, True]
    """
    if column.dtype.kind == "M":
        return column.isin(pd.to_datetime(markers, format="mixed", errors="coerce").dropna())
    numbers = [number for number in map(parse_number, markers) if number is not None]
    return column.isin([] if column.dtype.kind in "bm" else [*markers, *numbers])


def scale_features(schema: Schema, blocks: Iterable[np.ndarray], row_count: int) -> np.ndarray:
    """Scale and soft-clip encoded columns, impute 0 and append missing-value indicators.

    Parameters
    ----------
    schema : dict
        Supplies `centre`, `factor`, `limit`, `flagged` and `dtype`.
    blocks : iterable of numpy.ndarray
        The result of `encode_column` for each column.
    row_count : int
        The number of rows in each block.

    Returns
    -------
    numpy.ndarray of shape (rows, features)
        Finite float32 values.
    """
    centre, factor, limit = np.array(schema["centre"]), np.array(schema["factor"]), schema["limit"]
    features = np.empty((row_count, len(centre) + len(schema["flagged"])), "float32")
    stop = 0
    for block in blocks:
        start, stop = stop, stop + block.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (block.astype(schema["dtype"]) - centre[start:stop]) * factor[start:stop]
        scaled = scaled.clip(-1e9, 1e9)
        features[:, start:stop] = scaled / np.sqrt(1 + (scaled / limit) ** 2)
    features[:, stop:] = np.isnan(features[:, schema["flagged"]])
    features[np.isnan(features)] = 0
    return features


def encode_column(
    entry: ColumnSchema, column: pd.Series, unseen: UnseenCategories | None = None
) -> np.ndarray:
    """Convert one column to unscaled features.

    Parameters
    ----------
    entry : dict
        The column's item in the schema's `columns`.
    column : pandas.Series
        The values, in any representation of the column's type.
    unseen : dict, optional
        Receives the categories that were absent from training, by column name.

    Returns
    -------
    numpy.ndarray of shape (rows, features)
        Floats, with NaN for missing values.

    Examples
    --------
    >>> encode_column({"kind": "duration"}, pd.Series(["2 min"]))
    array([[120.]])
    """
    match entry["kind"]:
        case "number" | "boolean":
            return parse_numbers(column)[:, None]
        case "duration":
            return parse_durations(column)[:, None]
        case "date":
            return _encode_dates(entry, column)
        case "category":
            return _encode_categories(entry, column, {} if unseen is None else unseen)
        case "text":
            return _encode_text(entry, column)
    raise ValueError(f"Column {column.name!r} has the unknown kind {entry['kind']!r}.")


def _encode_dates(entry: ColumnSchema, column: pd.Series) -> np.ndarray:
    dates = parse_dates(column, entry["date_format"], entry["timezone"])
    features = np.empty((len(dates), len(entry["parts"])))
    for index, part in enumerate(entry["parts"]):
        if part == "total_seconds":
            values = (dates.dt.as_unit("us") - pd.Timestamp("1970-01-01")).dt.total_seconds()
        else:
            values = dates.dt.day_of_week + 1 if part == "weekday" else getattr(dates.dt, part)
        features[:, index] = np.clip(values, *entry["bounds"].get(part, (-np.inf, np.inf)))
    return features


def _encode_categories(
    entry: ColumnSchema, column: pd.Series, unseen: UnseenCategories
) -> np.ndarray:
    known = entry["known"]
    codes, keys = factorize_categories(column)
    if unknown_keys := [key for key in keys if key not in known and key.strip()]:
        aliases = {} if entry.get("exact") else _match_by_spelling(known, unknown_keys)
        aliases |= _match_by_value(entry, column, [k for k in unknown_keys if k not in aliases])
        keys = [aliases.get(key, key) for key in keys]
        if unmatched := set(unknown_keys) - set(aliases):
            unseen.setdefault(entry["name"], set()).update(unmatched)
    rows = [known.get(key, entry["unseen" if key.strip() else "missing"]) for key in keys]
    return np.array([*rows, entry["missing"]], float)[codes]


def _match_by_spelling(known: Iterable[str], keys: list[str]) -> dict[str, str]:
    """Match strings that file readers treat differently: padded values, and "NA" for missing."""
    known_by_stripped: dict[str, list[str]] = defaultdict(list)
    for key in known:
        known_by_stripped[key.strip()].append(key)
    aliases = {}
    for key in keys:
        if len(matches := known_by_stripped.get(key.strip(), [])) == 1:
            aliases[key] = matches[0]
        elif not matches and is_missing_value(key):
            aliases[key] = ""
    return aliases


def _match_by_value(entry: ColumnSchema, column: pd.Series, keys: list[str]) -> dict[str, str]:
    """Match 12 to the category "00012", and "12.0" to the category 12."""
    values = column.dropna().astype(object).infer_objects()
    is_typed = values.dtype.kind in "biufmM" or not any(isinstance(v, str) for v in values)
    # Two different strings are two categories, even if they spell the same number.
    if not is_typed and not entry["numeric"]:
        return {}
    known_by_number: dict[float | None, list[str]] = defaultdict(list)
    for key in entry["known"]:
        # Above 2**53, different integers share a float.
        if (number := parse_number(key)) is not None and abs(number) < 2**53:
            known_by_number[number].append(key)
    has_numbers = entry["numeric"] or bool(known_by_number)
    numbers = [parse_number(key) for key in keys]
    if entry["numeric"]:
        # This also reads "?" as missing, and raises for a string that is no number.
        numbers = parse_numbers(pd.Series(keys, name=column.name)).tolist()
    aliases = {}
    for key, number in zip(keys, numbers, strict=True):
        matches = [""] if number is not None and np.isnan(number) else known_by_number.get(number)
        if matches and len(matches) > 1:
            raise build_value_error(column, key, f"the distinct categories {matches}")
        if matches:
            aliases[key] = matches[0]
        elif values.dtype.kind in "bmM" or (values.dtype.kind in "iuf" and not has_numbers):
            example = next(iter(entry["known"]), "")
            raise build_value_error(column, key, f"categories such as {example!r}")
    return aliases


def _encode_text(entry: ColumnSchema, column: pd.Series) -> np.ndarray:
    codes, texts = factorize_categories(column)
    features = compute_tfidf(entry, [*texts, ""]) @ np.array(entry["projection"])
    features[[not text.strip() for text in [*texts, ""]]] = np.nan
    return features[codes]


def compute_tfidf(entry: ColumnSchema, texts: Sequence[str]) -> Any:
    """Return the binary TF-IDF vectors of some texts.

    Parameters
    ----------
    entry : dict
        Supplies `vocabulary` and `idf`.
    texts : sequence of str
        The cells of a free-text column.

    Returns
    -------
    sparse matrix of shape (texts, vocabulary)
        Each row has unit length, or is zero if the text has no known token.

    Examples
    --------
    >>> compute_tfidf({"vocabulary": ["bad", "good"], "idf": [1, 2]}, ["Good food"]).toarray()
    array([[0., 1.]])
    """
    vectorizer = CountVectorizer(
        analyzer=tokenize_text, vocabulary=entry["vocabulary"], binary=True, dtype=np.float64
    )
    return normalize(vectorizer.transform(texts).multiply(np.array(entry["idf"])).tocsr())


def list_text_columns(schema: Schema) -> list[str]:
    """Return the columns to pass to `read_table` as `text`, so that the schema parses them.

    Parameters
    ----------
    schema : dict
        A fitted schema.

    Returns
    -------
    list of str

    Examples
    --------
    >>> list_text_columns({"columns": [{"name": "postcode", "kind": "category"}]})
    ['postcode']
    """
    return [
        entry["name"]
        for entry in schema["columns"]
        # Numeric categories are left to `read_table`, which knows the file's decimal mark.
        if (entry["kind"] in ("category", "text", "duration") and not entry.get("numeric"))
        or entry.get("date_format", ISO_FORMAT) != ISO_FORMAT
    ]
