"""Infer the type of a column from its dtype and values, and convert values to that type."""

import datetime
import re
import warnings
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from .parsing import MARKERS, UTC_OFFSET_PATTERN

type ColumnType = Literal["number", "boolean", "duration", "date", "category", "text"]

# A column with this many distinct strings is no longer one-hot encoded in full.
HIGH_CARDINALITY = 40
ISO_FORMAT = "ISO8601"
# Missing values among numbers, booleans, durations or dates. Among categories they are categories.
_MISSING_STRINGS = {"", *map(str.lower, MARKERS)}
_BOOLEAN_STRINGS = {"true": 1.0, "false": 0.0}
# Digits with a leading zero, or too many for a float, are a code such as a postcode.
_CODE_PATTERN = re.compile(r"\s*(0\d+|\d{16,})\s*$")
# Chinese and Japanese have no spaces, so each character is a token. Saved models depend on this.
_CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN_PATTERN = re.compile(rf"[{_CJK_RANGES}]|[^\W{_CJK_RANGES}]+")
_WORD_PATTERN = re.compile(rf"[{_CJK_RANGES}]{{1,2}}|[^\s{_CJK_RANGES}]+")
_UNIT_NAME_PATTERN = re.compile(r"(?<![a-z])(year|yr|age|quarter|month|week|day|hour)s?(?![a-z])")
_ID_NAME_PATTERN = re.compile(r"(?<![a-z])(id|index|row)(?![a-z])")
_SAMPLE_SIZE = 200
_TYPES_BY_DTYPE: dict[str, ColumnType] = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["datetime64", "datetime", "date", "period"], "date"),
    **dict.fromkeys(["timedelta64", "timedelta", "time"], "duration"),
    "boolean": "boolean",
}


def infer_column_type(column: pd.Series) -> ColumnType:
    """Return the type of a column, judging strings by their content.

    Parameters
    ----------
    column : pandas.Series
        Values of any dtype. Numbers and strings of `category` dtype are always categories.

    Returns
    -------
    {"number", "boolean", "duration", "date", "category", "text"}
        "text" is free text: mostly distinct strings of several words.

    Examples
    --------
    >>> infer_column_type(pd.Series(["1.5", "?"])), infer_column_type(pd.Series(["00012"]))
    ('number', 'category')
    """
    column = column.dropna()
    if isinstance(column.dtype, pd.CategoricalDtype):
        value_type = _TYPES_BY_DTYPE.get(infer_dtype(column.cat.categories), "category")
        return "category" if value_type == "number" else value_type
    if column_type := _TYPES_BY_DTYPE.get(infer_dtype(column)):
        return column_type
    distinct = _factorize(column)[1]
    values = [value for value in distinct if not is_missing_value(value)]
    if not values:
        return "category"
    if all(str(value).strip().lower() in _BOOLEAN_STRINGS for value in values):
        return "boolean"
    if all(parse_number(v) is not None and not _CODE_PATTERN.match(str(v)) for v in values):
        return "number"
    if infer_date_formats(pd.Series(values, dtype=object)):
        return "date"
    if len(distinct) >= HIGH_CARDINALITY and len(distinct) > len(column) / 2:
        sample = values[:: max(1, len(values) // _SAMPLE_SIZE)]
        if np.mean([len(_WORD_PATTERN.findall(str(value))) for value in sample]) >= 2.5:
            return "text"
    return "category"


def find_drop_reason(column: pd.Series) -> str | None:
    """Return the reason why no model can learn from a column, if there is one.

    Parameters
    ----------
    column : pandas.Series
        Values of any dtype. The name helps to tell years and ages from row numbers.

    Returns
    -------
    {"empty", "constant", "identifier"} or None
        Floats, dates and free text are never identifiers.

    Examples
    --------
    >>> find_drop_reason(pd.Series(range(100))), find_drop_reason(pd.Series(range(1920, 2020)))
    ('identifier', None)
    """
    count, distinct_count = column.count(), len(_factorize(column)[1])
    if count == 0:
        return "empty"
    if distinct_count == 1 and count == len(column):
        return "constant"
    # In a few rows, an ordinary column can be free of duplicates by chance.
    if distinct_count <= 0.95 * count or count < 10:
        return None
    column_type = infer_column_type(column)
    if column_type == "number" and column.dtype.kind != "f" and count >= 50:
        return "identifier" if _is_row_counter(column, distinct_count == count) else None
    return "identifier" if column_type == "category" else None


def _is_row_counter(column: pd.Series, is_unique: bool) -> bool:
    numbers = parse_numbers(column)
    numbers = np.unique(numbers[~np.isnan(numbers)])
    if not np.isfinite(numbers).all() or (numbers % 1).any():
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(column.name)).lower()
    is_measurement = _UNIT_NAME_PATTERN.search(name) or 1500 <= numbers[0] <= numbers[-1] <= 2200
    if is_measurement and not _ID_NAME_PATTERN.search(name):
        return False
    # A counter fills much of its range, even after a split has removed most of its rows.
    return bool(np.ptp(numbers) < (4 if is_unique else 1.5) * len(numbers))


def infer_date_formats(column: pd.Series) -> list[str]:
    """Return the formats that parse every value of a column as a date.

    Parameters
    ----------
    column : pandas.Series
        Strings or date objects.

    Returns
    -------
    list of str
        Empty if the values are not dates. Two formats if day and month could be swapped.

    Examples
    --------
    >>> infer_date_formats(pd.Series(["01/02/2020", "25/02/2020"]))
    ['%d/%m/%Y']
    """
    strings = _format_dates(_factorize(column)[1]).dropna()
    if strings.empty:
        return []
    # One guess is not enough: pandas fails on some values of a valid format, such as "12:00 AM".
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [
            guess_datetime_format(string, dayfirst) or ""
            for string in strings.head(8)
            for dayfirst in (False, True)
        ]
    guesses = [guess.replace("%H", "%I") if "%p" in guess else guess for guess in guesses]
    guesses.append("%B %Y")
    # "May" is both a full and an abbreviated month name.
    guesses += [guess.replace("%B", "%b") for guess in guesses if "%B" in guess]
    candidates = [ISO_FORMAT] + [
        guess
        for guess in dict.fromkeys(guesses)
        if "%Y" in guess and re.search("%[mbB]", guess) and not re.match("%Y.?%d", guess)
    ]
    formats = []
    for date_format in candidates:
        parts = strings.head(_SAMPLE_SIZE), strings
        if all(_parse_date_strings(part, date_format).notna().all() for part in parts):
            formats.append(date_format)
    return formats[:1] if ISO_FORMAT in formats else formats


def infer_timezone(column: pd.Series) -> str | None:
    """Return the time zone in which to compute the hour and weekday of a date column.

    Parameters
    ----------
    column : pandas.Series
        Dates in any representation.

    Returns
    -------
    str or None
        The dtype's zone if it has a portable name, "UTC" for other zones, None for naive dates.
        Strings with a non-zero offset give "Etc/UTC", which unlike "UTC" refuses naive dates.

    Examples
    --------
    >>> infer_timezone(pd.Series(["2020-01-01 09:00+09:00"]))
    'Etc/UTC'
    """
    column = _decode_categorical(column)
    if column.dtype.kind == "M":
        if (timezone := column.dt.tz) is None:
            return None
        is_fixed_offset = isinstance(timezone, datetime.timezone)
        name = datetime.timezone(timezone.utcoffset(None)) if is_fixed_offset else "UTC"
        return getattr(timezone, "key", None) or str(name)
    strings = _format_dates(_factorize(column)[1])
    if not (offsets := strings.str.extract(f"({UTC_OFFSET_PATTERN})")[0].dropna()).size:
        return None
    # "UTC" also accepts naive dates. After local times with an offset, those would be shifted.
    return "Etc/UTC" if offsets.str.contains(r"[+-].*[1-9]").any() else "UTC"


def parse_number(value: Any) -> float | None:
    """Return the number that one value represents.

    Parameters
    ----------
    value : object
        A number, a boolean, or a string that spells one with a decimal point and no separators.

    Returns
    -------
    float or None
        None if `value` is not a number.

    Examples
    --------
    >>> parse_number("1.5"), parse_number("TRUE"), parse_number("1,200")
    (1.5, 1.0, None)
    """
    if isinstance(value, str):
        # `float` accepts "1_000", which in a table is a code.
        value = None if "_" in value else _BOOLEAN_STRINGS.get(value.strip().lower(), value)
    elif isinstance(value, np.timedelta64) or not isinstance(value, Real | Decimal | np.bool_):
        return None
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return None


def parse_numbers(column: pd.Series) -> np.ndarray:
    """Convert a column of numbers or booleans, or raise a ValueError that names an invalid value.

    Parameters
    ----------
    column : pandas.Series
        Numbers in any representation.

    Returns
    -------
    numpy.ndarray
        Floats, with NaN for missing values.

    Examples
    --------
    >>> parse_numbers(pd.Series(["1.5", "?", 2])).tolist()
    [1.5, nan, 2.0]
    """
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    return _parse_each(column, parse_number, "numbers")


def parse_durations(column: pd.Series) -> np.ndarray:
    """Convert a column of durations, or raise a ValueError that names an invalid value.

    Parameters
    ----------
    column : pandas.Series
        Timedeltas, times of day, or strings with a unit. A bare number has no unit and is invalid.

    Returns
    -------
    numpy.ndarray
        Seconds, with NaN for missing values.

    Examples
    --------
    >>> parse_durations(pd.Series(["00:01:30", "2 min"])).tolist()
    [90.0, 120.0]
    """
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(float, na_value=np.nan)
    return _parse_each(column, _parse_duration, "durations")


def _parse_duration(value: Any) -> float | None:
    if isinstance(value, datetime.time):
        value = value.replace(tzinfo=None).isoformat()
    if isinstance(value, str) and not re.search("[:a-zA-Z]", value):
        return None
    try:
        return None if parse_number(value) is not None else pd.Timedelta(value).total_seconds()
    except TypeError, ValueError, OverflowError:
        return None


def _parse_each(column: pd.Series, parse_value: Any, expected: str) -> np.ndarray:
    codes, values = _factorize(column)
    parsed = [np.nan if is_missing_value(value) else parse_value(value) for value in values]
    if None in parsed:
        raise build_value_error(column, values[parsed.index(None)], expected)
    return np.array([*parsed, np.nan])[codes]


def parse_dates(column: pd.Series, date_format: str, timezone: str | None) -> pd.Series:
    """Convert a column of dates, or raise a ValueError that names an invalid value.

    Parameters
    ----------
    column : pandas.Series
        Date objects, or strings in `date_format` or ISO 8601.
    date_format : str
        A result of `infer_date_formats`.
    timezone : str or None
        A result of `infer_timezone`. None accepts only naive dates, "UTC" accepts all, and any
        other zone accepts only dates with an offset.

    Returns
    -------
    pandas.Series
        Naive local times in `timezone`, with NaT for missing values.

    Examples
    --------
    >>> parse_dates(pd.Series(["01/02/2020", "2020-02-01"]), "%d/%m/%Y", None).dt.month.tolist()
    [2, 2]
    """
    column = _decode_categorical(column)
    if column.dtype.kind == "M":
        codes, values = np.arange(len(column)), column.array
        instants = pd.to_datetime(column, utc=True, cache=False)
        has_offset = np.full(len(column), column.dt.tz is not None)
    else:
        codes, values = _factorize(column)
        strings = _format_dates(values)
        instants = _parse_date_strings(strings, date_format)
        if date_format != ISO_FORMAT:
            instants = instants.fillna(_parse_date_strings(strings, ISO_FORMAT))
        if (is_invalid := strings.notna() & instants.isna()).any():
            spelling = "" if date_format == ISO_FORMAT else f"{date_format} or "
            expected = f"dates (written as {spelling}YYYY-MM-DD)"
            raise build_value_error(column, values[is_invalid.argmax()], expected)
        has_offset = strings.str.contains(UTC_OFFSET_PATTERN).to_numpy(bool)
    is_invalid = instants.notna() & (has_offset == (timezone is None))
    if timezone != "UTC" and is_invalid.any():
        expected = f"dates with time zone {timezone}" if timezone else "dates without a time zone"
        raise build_value_error(column, values[is_invalid.argmax()], expected)
    local_times = instants.dt.tz_convert(timezone or "UTC").dt.tz_localize(None)
    return pd.Series(local_times.array.take(codes, allow_fill=True))


def _format_dates(values: list[Any]) -> pd.Series:
    """Return a string for each value, or NaN for a missing one."""

    def format_date(value: Any) -> str | None:
        value = value.start_time if isinstance(value, pd.Period) else value
        return None if is_missing_value(value) else str(value).strip()

    return pd.Series([format_date(value) for value in values], dtype="str")


def _parse_date_strings(strings: pd.Series, date_format: str) -> pd.Series:
    # pandas would read "0012" as a year and "now" as the current time.
    strings = strings.mask(strings.str.fullmatch(r"[+-]?\d*\.?\d*|\D*"))
    return pd.to_datetime(strings, format=date_format, errors="coerce", utc=True).dt.as_unit("us")


def factorize_categories(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return the distinct values of a column as strings that do not depend on its dtype.

    Parameters
    ----------
    column : pandas.Series
        Values of any dtype.

    Returns
    -------
    codes : numpy.ndarray
        The index of each row's key, or -1 for a missing value.
    keys : list of str
        The distinct keys. The integer 1 and the float 1.0 share the key "1".

    Examples
    --------
    >>> factorize_categories(pd.Series([1.0, None, 3.0]))
    (array([ 0, -1,  1]), ['1', '3'])
    """

    def format_key(value: Any) -> str:
        is_integral = isinstance(value, float | np.floating) and value.is_integer()
        return str(int(value) if is_integral else value)

    codes, values = _factorize(column)
    key_codes, keys = pd.factorize(np.array([format_key(value) for value in values], object))
    return np.append(key_codes, -1)[codes], keys.tolist()


def tokenize_text(text: str) -> list[str]:
    """Split free text into lower-case words.

    Parameters
    ----------
    text : str
        One cell.

    Returns
    -------
    list of str
        Runs of letters and digits, and single Chinese or Japanese characters.

    Examples
    --------
    >>> tokenize_text("Très bon, 5/5")
    ['très', 'bon', '5', '5']
    """
    return _TOKEN_PATTERN.findall(text.casefold())


def build_value_error(column: pd.Series, value: Any, expected: str) -> ValueError:
    """Return the error for a value that cannot mean what its column meant in training.

    Parameters
    ----------
    column : pandas.Series
        The column that holds `value`.
    value : object
        The first invalid value.
    expected : str
        What the column held in training.

    Returns
    -------
    ValueError
        An error that names the column and the value.

    Examples
    --------
    >>> print(build_value_error(pd.Series(name="price"), "1,200", "numbers"))
    Column 'price' held numbers in training; got '1,200'. Convert the column first.
    """
    shown = repr(str(value)[:80]) if isinstance(value, str) else str(value)[:80]
    return ValueError(
        f"Column {column.name!r} held {expected} in training; got {shown}. "
        "Convert the column first."
    )


def is_missing_value(value: Any) -> bool:
    """Return whether `value` is a string that marks a missing value, such as "NA" or "?"."""
    return isinstance(value, str) and value.strip().lower() in _MISSING_STRINGS


def _decode_categorical(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).infer_objects()
    return column


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Column {column.name!r} has an {error}. Each value of the X argument must be a "
            "string, a date or a number."
        ) from error
    # NumPy scalars keep float32's short representation, which `tolist` would lose.
    array = np.asarray(values)
    return codes, list(array) if array.dtype == np.float32 else values.tolist()
