"""Convert a column of cells to numbers, dates, booleans or text. Raise if it is ambiguous."""

import re
import warnings
from collections.abc import Collection, Iterable
from datetime import datetime
from io import StringIO
from typing import NamedTuple
from unicodedata import is_normalized

import numpy as np
import pandas as pd

# Missing among numbers, dates and booleans. In text, NA may be Namibia and None an answer.
MARKERS = {"?", "-", "--", ".", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None"}
MARKERS |= {"<NA>", "NaT", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!", "#NAME?"}
MARKERS |= {"#SPILL!", "#CALC!", "..."}
UTC_OFFSET_PATTERN = r":\d\d(?:\.\d+)?(?: ?[ap]m)?\s*(?:Z|UTC|GMT|[+-]\d\d?(?::?\d\d)?)$"

_NONZERO_OFFSET_PATTERN = r":.*[+-][0:]*[1-9]"
_TYPE_SAMPLE_SIZE = 1000
_GROUPING = " \u00a0\u202f'’"
# A number with each decimal mark. The other mark, a space or an apostrophe may group its thousands.
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?)",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
# Accounting formats write -5 as (5) or 5-.
_AMOUNT = re.compile(
    r"(?P<sign>[-+−]|(?P<open>\())?(?P<prefix>[$€£¥] ?)?"
    rf"(?P<number>(?(sign)(?![-+−]))(?a:{_NUMBER['.'].pattern}|{_NUMBER[','].pattern}))"
    r"(?P<suffix>\s?[%$€£¥]|\s[^\d\s]{1,8})?(?P<minus>(?(open)\)|(?(sign)|(?<=\d)-)?))"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    # With points or dashes a two-digit year needs two-digit parts, since 1.2.10 is a version.
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|(?=\d+/|\d\d.\d\d|.{4,6}\d{4})\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    r"|(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    rf"(?:\d\d?[a-z]{{0,2}}[ -]{_MONTH}|{_MONTH} \d\d?[a-z]{{0,2}}),?[ -](?:\d\d){{1,2}})"
    r"(?:(?:T|,? )\d\d?:\d\d[\d:.]*(?: ?[ap]m)?(?: ?(?:Z|UTC|[-+][\d:]+))?)?",
    re.IGNORECASE | re.ASCII,
)
_YEAR_LAST = re.compile(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", re.MULTILINE)
_SHORT_YEAR = re.compile(r"^((?!\d{4})[^:]*[-/. ])(\d\d)(?=$|(?:T|,? )\d\d?:)")


class ParseOptions(NamedTuple):
    """The arguments of `read_table` that apply to cells, and what the rest of the file shows."""

    columns: list[str]
    footer: int | None
    missing: Collection[str]
    text: Collection[str]
    decimal: str | None
    dayfirst: bool | None
    max_year: int | None
    inferred_decimal: str | None
    sep: str | None  # None for a workbook.


def warn(message: str) -> None:
    """Report a decision that the user may want to reverse."""
    # Unlike `warnings.warn`, this shows no line of our source, and is not muted on a second run.
    warnings.warn_explicit(message, UserWarning, "dense-nets", 0)


def infer_cell_type(cell: str) -> str:
    """Return "number", "quantity" (a number with a unit), "date", "boolean" or "text"."""
    if amount := _AMOUNT.fullmatch(cell):
        return "quantity" if amount["prefix"] or amount["suffix"] else "number"
    if _DATE.fullmatch(cell):
        return "date"
    return "boolean" if cell.lower() in ("true", "false") else "text"


def infer_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that `cells` prove: 1,5 proves a comma, and 1,500 nothing."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    matches = ([mark for mark in ".," if _NUMBER[mark].fullmatch(cell)] for cell in marked)
    return {marks[0] for marks in matches if len(marks) == 1}


def parse_column(column: pd.Series, options: ParseOptions) -> pd.Series:
    """Convert a column of strings, or of workbook cells, that is indexed by row number."""
    codes, cells, typed = np.arange(len(column)), column, column.iloc[:0]
    if options.sep is None:
        cells, typed = column.map(str), column[column.map(type).isin([int, float, datetime])]
    elif column.iloc[:1000].nunique() < 950:  # Keep the first row of each distinct value.
        codes = pd.factorize(column)[0]
        cells = column.iloc[np.maximum.accumulate(codes).searchsorted(range(codes.max() + 1))]
    strings = cells.tolist()
    if strings != list(map(str.strip, strings)) or not is_normalized("NFC", " ".join(strings)):
        cells = cells.str.strip().str.normalize("NFC")
    is_value = ~cells.isin(["", *options.missing, *MARKERS])
    values, counts = cells[is_value], np.bincount(codes)[is_value]
    is_text = column.name in options.text
    if is_text or (parsed := _parse_values(values, counts, typed, options)) is None:
        parsed = cells if is_value.all() else cells[~cells.isin(["", *options.missing])]
        parsed = parsed.astype("str" if is_text or len(parsed) else float)
    elif len(typed) and parsed.dtype != "str":  # A workbook's numbers and dates keep their values.
        parsed = parsed.astype(object).mask(values.index.isin(typed.index), typed).infer_objects()
    if parsed.dtype == bool and not is_value.all():
        parsed = parsed.astype("boolean")
    parsed = (parsed.astype(float) if parsed.dtype == object else parsed).reindex(cells.index)
    if options.missing and parsed.dtype.kind in "iuf":  # The marker -999 also matches (999.0).
        parsed = parsed.mask(parsed.isin(pd.to_numeric(options.missing, errors="coerce")))
    return pd.Series(parsed.array.take(codes), column.index, copy=False)


def _parse_values(
    values: pd.Series, counts: np.ndarray, typed: pd.Series, options: ParseOptions
) -> pd.Series | None:
    """Return `values`, which occur `counts` times, converted. Return None if they are text."""
    if values.empty:
        return None
    ranks = np.arange(0, counts.sum(), counts.sum() // _TYPE_SAMPLE_SIZE + 1)
    sample = values.iloc[counts.cumsum().searchsorted(ranks, "right")]
    cell_types = {cell: infer_cell_type(cell) for cell in set(sample.tolist())}
    types = np.array([cell_types[cell] for cell in sample.tolist()])
    if (types == "boolean").all() and values.str.lower().isin(["true", "false"]).all():
        return values.str.lower() == "true"
    if (types == "date").mean() >= 0.5:
        return _parse_dates(values, options)

    is_number, is_amount = types == "number", np.isin(types, ["number", "quantity"])
    if is_amount.mean() >= 0.5:
        # A numeric workbook cell says nothing about the notation of the text cells.
        strings = values.mask(values.index.isin(typed.index[typed.map(type) != datetime]), "0")
        examples = _select_examples(strings, "123456789")
        amounts = examples.map(_AMOUNT.fullmatch).dropna()
        units = amounts.map(lambda match: (match["prefix"] or match["suffix"] or "").strip())
        if len(unit := set(units) - {""}) == 1 and is_amount.mean() >= 0.9:
            warn(f"Column {values.name!r} is read as numbers, without its {unit.pop()!r}.")
            is_number = is_amount
        else:
            amounts = amounts[units == ""]
        if is_number.mean() >= (0.9 if sample[~is_number].nunique() > 3 else 0.5):
            _raise_for_invalid_values(examples.drop(amounts.index), "numbers")
            numerals = amounts.map(_remove_notation)
            if len(codes := numerals[numerals.str.fullmatch(r"0\d+|[-+−]?\d{16,}")]):
                warn(f"{_locate_value(codes)}, so it stays text: as a number it would lose digits.")
                return values.astype("str")
            if (numerals != examples).any():
                strings = strings.map(_AMOUNT.fullmatch).map(_remove_notation)
            return _parse_numbers(strings, numerals, options)
    is_mostly_numbers = 2 * list(cell_types.values()).count("number") > len(cell_types)
    if is_number.mean() >= 0.2 or is_amount.mean() >= 0.5 or is_mostly_numbers:
        warn(f"{_locate_value(sample[~is_number])}, so it is read as text, despite its numbers.")
    return None


def _select_examples(values: pd.Series, digits: str) -> pd.Series:
    """Return the first value of each format. Values that differ only in `digits` share a format."""
    # A column has few formats, so this is much faster than validating every value.
    formats = "\0".join(values.tolist()).translate(str.maketrans(digits, "1" * len(digits)))
    if formats + "\0" == (formats.partition("\0")[0] + "\0") * len(values):
        return values.iloc[:1]
    return values[~pd.Index(formats.split("\0"), object).duplicated()]


def _remove_notation(amount: re.Match[str]) -> str:
    """Return the signed number in `amount`, without its unit or accounting notation."""
    if amount["minus"]:
        return "-" + amount["number"].lstrip("-+−")
    return (amount["sign"] or "") + amount["number"]


def _parse_numbers(values: pd.Series, examples: pd.Series, options: ParseOptions) -> pd.Series:
    """Convert `values`, after `examples` have shown their decimal mark and valid grouping."""
    marked = examples[examples.str.contains("[.,]")]
    mark = options.decimal or min(infer_decimal_marks(marked), key=".,".index, default=None)
    # Where commas separate the fields, 1.234 has a decimal point, unless the file suggests not.
    if not mark and options.sep in (",", None) and all("." in cell for cell in marked):
        mark = None if options.inferred_decimal == "," else "."
    elif not mark:
        mark = options.inferred_decimal
    if not mark and len(marked):
        raise ValueError(
            f"{_locate_value(marked)}, where the mark could be a decimal mark or a thousands "
            "separator. Pass decimal='.' or decimal=','."
        )
    mark = mark or "."
    invalid = marked[~marked.str.fullmatch(_NUMBER[mark])]
    _raise_for_invalid_values(invalid, f"numbers with the decimal mark {mark!r}")
    to_plain = str.maketrans(mark + "−", ".-", _GROUPING + ".,".replace(mark, ""))
    lines = StringIO("\n".join(values.tolist()).translate(to_plain))
    numbers = pd.read_csv(lines, header=None, low_memory=False)[0].set_axis(values.index)
    return numbers if numbers.dtype.kind in "iuf" else numbers.astype(str).astype(float)


def _parse_dates(values: pd.Series, options: ParseOptions) -> pd.Series | None:
    """Return `values` as timestamps, or None if they are times of day, such as 18.00.00."""
    examples = _select_examples(values, "0123456789")
    _raise_for_invalid_values(examples[~examples.str.fullmatch(_DATE)], "dates")
    if examples.str.fullmatch(r"\d\d?\.\d\d\.\d\d").all():
        hour, minute, _ = values.str.split(".", expand=True).astype(int).to_numpy().T
        if hour.max() < 24 and ((hour * minute == 0) | (minute > 12)).any():
            return None

    def expand_year(match: re.Match[str]) -> str:
        if options.max_year is None and "30" <= match[2] < "50":
            raise ValueError(
                f"{_locate_value(values[values == match.string])}, whose century is ambiguous. "
                "Pass the latest possible year, as max_year=2029 or max_year=2049."
            )
        max_year = options.max_year or 2049
        return f"{match[1]}{max_year - (max_year - int(match[2])) % 100}"

    strings = values
    if any(map(_SHORT_YEAR.match, examples)):
        strings = strings.str.replace(_SHORT_YEAR, expand_year, regex=True)
    if any(map(_YEAR_LAST.match, strings[examples.index])):
        dayfirst = _infer_dayfirst(strings) if options.dayfirst is None else options.dayfirst
        iso_order = r"\3-\2-\1" if dayfirst else r"\3-\1-\2"
        strings = strings.str.replace(_YEAR_LAST, iso_order, regex=True)
    dates = pd.to_datetime(strings, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    if dates.hasnans:  # Month names and 12-hour times. pandas would swap a month above 12.
        rest = strings[dates.isna() & ~strings.str.match(r"\d{4}.(?:1[3-9]|[2-9]\d)")]
        mixed = pd.to_datetime(rest, format="mixed", errors="coerce", utc=True)
        dates = dates.fillna(mixed.dt.as_unit("us"))
        _raise_for_invalid_values(values[dates.isna()], "dates, but it is not a valid date")
    return dates.dt.tz_convert(_infer_timezone(values, examples))


def _infer_timezone(values: pd.Series, examples: pd.Series) -> str | None:
    """Return None unless every date has a UTC offset. "Etc/UTC" marks converted local times."""
    has_offset = examples.str.contains(UTC_OFFSET_PATTERN, case=False)
    is_local = has_offset.any() and values.str.contains(_NONZERO_OFFSET_PATTERN).any()
    if is_local and not has_offset.all():
        raise ValueError(
            f"{_locate_value(examples[~has_offset])}, among times with a UTC offset. Add its "
            f"offset, or pass text={[values.name]} to keep the column as text."
        )
    return "Etc/UTC" if is_local else "UTC" if has_offset.all() else None


def _infer_dayfirst(values: pd.Series) -> bool:
    distinct_dates = set(_YEAR_LAST.findall("\n".join(values.tolist())))
    first, second, _ = np.array(list(distinct_dates)).astype(int).T
    if (first.max() > 12) == (second.max() > 12) and (first != second).any():
        raise ValueError(
            f"{_locate_value(values)}, and its dates do not show whether the day or the month "
            "comes first. Pass dayfirst=True or dayfirst=False."
        )
    return bool(first.max() > 12)


def _locate_value(values: pd.Series) -> str:
    return f"Column {values.name!r} has {values.iloc[0][:80]!r} in row {values.index[0]}"


def _raise_for_invalid_values(values: pd.Series, expected: str) -> None:
    if len(values):
        raise ValueError(
            f"{_locate_value(values)}, among {expected}. Correct the cell (or delete a row of "
            f"units), or pass missing={values.tolist()[:5]} if it means 'unknown'. "
            f"Pass text={[values.name]} to keep the column as text."
        )
