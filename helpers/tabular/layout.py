"""Locate the header and the data rows among the rows of a file."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from statistics import mode
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from .parsing import MARKERS, infer_cell_type, warn

MAX_BYTES = 200_000_000
MAX_CELLS = 50_000_000
MAX_COLUMNS = 16_384
SAMPLE_ROW_COUNT = 100


class Layout(NamedTuple):
    """Where the data starts, and the fields of a row."""

    start: int
    names: list[str]  # One for each field of a typical row.
    unnamed: set[str]  # The names that were generated.
    width: int  # The number of fields that every row must have.
    sample: list[list[str]]  # The first cells of each column.


def check_limits(*, byte_count: int = 0, cell_count: int = 0, column_count: int = 0) -> None:
    """Raise ValueError if a count exceeds its limit."""
    for count, limit, unit in [
        (byte_count, MAX_BYTES, "bytes, uncompressed"),
        (column_count, MAX_COLUMNS, "columns"),
        (cell_count, MAX_CELLS, "cells (its rows times the fields of its longest row)"),
    ]:
        if count > limit:
            raise ValueError(
                f"The file exceeds the limit of {limit:,} {unit}. Delete any stray cells far from "
                "the table, split the file, or read it with pandas or DuckDB."
            )


def find_layout(
    numbered_rows: Iterator[tuple[int, list[str]]], skip: int | None, header: bool | None
) -> Layout:
    """Infer the layout from the first non-empty rows of a file and their indices."""
    stripped = ((index, list(map(str.strip, row))) for index, row in numbered_rows)
    if not (head := {index: row for index, row in islice(stripped, SAMPLE_ROW_COUNT) if any(row)}):
        raise ValueError(f"The file is empty{f' below skip={skip}' if skip else ''}.")
    indices, rows = list(head), list(head.values())
    used = {index for row in rows for index, cell in enumerate(row) if cell}
    field_count = mode(len(row) for row in reversed(rows) if len(row) > 1 or used == {0})
    width = min(field_count, max(used) + 1)
    min_filled = sum(index < width for index in used) / 2

    def is_full(row: list[str]) -> bool:
        is_comment = row[0] == "#" and len(row) > field_count
        is_filled = sum(map(bool, row)) > min_filled or all(row[1:width])  # pandas' unnamed index.
        return len(row) >= width and is_filled and not is_comment

    top = next((index for index, row in enumerate(rows) if is_full(row)), 0)
    if top and header is not False and (aligned := _align_header(rows[top - 1], rows[top:], width)):
        rows[top - 1], top, header = aligned, top - 1, True
    top = top if skip is None else 0
    header = _is_header(rows[top:], indices[top] + 1) if header is None else header
    above = [" ".join(filter(None, row))[:200] for row in rows[:top]]
    titles, below, start = rows[top] if header else [], rows[top + header :], indices[top] + header
    if above and not header:
        raise ValueError(
            f"The file starts with {above[0]!r}, which does not match the rows below it. Pass "
            f"skip={start} if the table starts in row {start + 1}, skip=0 if it starts at the top, "
            "or sep= if the fields are split wrongly."
        )
    if above:
        warn(f"Skipped as a title above the header: {above}. To keep it, pass skip=0.")
    if not below:
        raise ValueError("The file has no rows of data. If its one row is data, pass header=False.")
    if header and (len(titles) < width or any(titles[field_count:])):
        raise ValueError(
            f"The header, row {start}, has {len(titles)} fields, but the rows below it have "
            f"{field_count}. Correct the header, or pass sep=, skip= or header=False."
        )
    if header and len(below) > 1 and re.fullmatch(r"[-=\[\]]+", "".join(below[0])) and width > 1:
        start, below = indices[top + 1] + 1, below[1:]
        warn(f"Skipped row {start}, under the header, because it holds only dashes.")
    titles = [normalize("NFC", title) for title in titles + [""] * field_count][:field_count]
    names = _deduplicate_names(titles)
    sample = [cells for name, *cells in zip_longest(names, *below, fillvalue="") if name]
    return Layout(start, names, set(names) - set(titles), width, sample)


def _align_header(titles: list[str], rows: list[list[str]], width: int) -> list[str] | None:
    """Return the names in a header that NumPy or R wrote, with one field too many or too few."""
    if _is_header(rows, None):
        return None
    if titles[0] == "#" and len(titles) == width + 1:
        return titles[1:]
    labels = [row[0] for row in rows]
    is_counter = labels == [str(number) for number in range(1, len(rows) + 1)]
    is_named = len(set(labels)) == len(rows) and set(map(infer_cell_type, labels)) == {"text"}
    if len(titles) == width - 1 > 1 and all(titles) and (is_counter or is_named):
        warn("The header is one field short, so the first column is read as row names, as in R.")
        return ["", *titles]
    return None


def _is_header(head: list[list[str]], row_number: int | None) -> bool:
    """Tell whether the first row has text where the rows below it have numbers or dates.

    If that is ambiguous, raise an error that gives `row_number`, or without one return False.
    """

    def classify_cell(cell: str) -> str:
        if cell.isdecimal():
            return "year" if re.fullmatch(r"(18|19|20)\d\d", cell) else "integer"
        return infer_cell_type(cell)

    candidates, is_atypical, is_repeated = [], [], []
    for cell, *column in zip_longest(*head, fillvalue=""):
        column = [value for value in column if value and value not in MARKERS]
        if cell and cell not in MARKERS:
            types = Counter(map(classify_cell, column[:20]))
            if 2 * types["text"] < types.total() or not column:
                candidates.append(cell)
                is_atypical.append(4 * types[classify_cell(cell)] < types.total())
            is_repeated.append(cell in column)
    if not candidates:
        return 2 * sum(is_repeated) < len(is_repeated)
    values = [cell for cell in candidates if infer_cell_type(cell) != "text"]
    if 2 * len(values) < len(candidates):
        return True
    # Years, dates, and the 0, 1, 2 that pandas writes, are names that look like data.
    is_integer = all(re.fullmatch(r"\d{1,9}", cell) for cell in values)
    steps = set(np.diff([int(cell) for cell in values])) if is_integer else set()
    is_sequence = steps == {1} or (len(values) > 2 and len(steps) == 1 and min(steps) > 0)
    if row_number and (is_sequence or all(is_atypical) or len(values) < len(candidates)):
        raise ValueError(
            f"Row {row_number} could be column names or data: {head[0][:8]}. "
            "Pass header=True or header=False."
        )
    return False


def _deduplicate_names(titles: list[str]) -> list[str]:
    counts = Counter(titles)
    if repeated := [title for title, count in counts.items() if title and count > 1]:
        warn(f"Several columns share the names {repeated}, so the later ones are numbered.")
    names: dict[str, None] = {}
    suffixes = Counter[str]()
    for number, title in enumerate(titles, start=1):
        name = stem = title or f"column_{number}"
        while name in names or (name != title and name in counts):
            suffixes[stem] += 1
            name = f"{stem}_{suffixes[stem] + 1}"
        names[name] = None
    return list(names)


def drop_footer(
    indices: np.ndarray, last_row: list[str], width: int, footer: int | None
) -> np.ndarray:
    """Return the row `indices` above the footer. Without `footer`, raise if there may be one."""
    if (footer or 0) >= len(indices):
        raise ValueError(f"footer must be from 0 to {len(indices) - 1}; got {footer}.")
    label, *others = [cell.strip() for cell in last_row if cell.strip()] or [""]
    is_total = re.fullmatch(r"(grand )?totals?:?|sum", label, re.IGNORECASE)
    is_note = width > 2 and not others and " " in label and last_row[0].strip()
    if footer is None and (is_total or is_note):
        raise ValueError(
            f"The last row, {indices[-1] + 1}, starts with {label[:80]!r} and may "
            "not be data. Pass footer=1 to skip it (2 for two rows), or footer=0 to keep it."
        )
    return indices[: len(indices) - (footer or 0)]
