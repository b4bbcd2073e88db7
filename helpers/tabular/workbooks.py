"""Read the cell values of one worksheet of an xlsx workbook."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain, compress
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from .layout import Layout, check_limits, drop_footer
from .parsing import ParseOptions, warn

# Strict OOXML differs from the usual format in its namespaces, which openpyxl does not know.
_STRICT_NAMESPACES = {
    b"purl.oclc.org/ooxml/spreadsheetml/": b"schemas.openxmlformats.org/spreadsheetml/2006/",
    b"purl.oclc.org/ooxml/officeDocument/": b"schemas.openxmlformats.org/officeDocument/2006/",
}


class Worksheet:
    """The cell values of `sheet`, or of a workbook's only table. An empty cell is ""."""

    def __init__(self, content: bytes, sheet: str | None) -> None:
        rows = _read_cells(content, sheet)
        cells = np.full((len(rows), max(map(len, rows), default=0)), "", object)
        for index, row in enumerate(rows):
            cells[index, : len(row)] = ["" if cell.value is None else cell.value for cell in row]
        is_filled = [any(str(cell).strip() for cell in row) for row in cells]
        self.cells = pd.DataFrame(cells, dtype=object).loc[is_filled]

    def iterate_rows(self, min_row: int) -> Iterator[tuple[int, list[str]]]:
        """Yield the index and the cells of each non-empty row."""
        cells = self.cells.loc[min_row:]
        return zip(cells.index, (list(map(str, row)) for row in cells.to_numpy()), strict=True)

    def read_columns(self, layout: Layout, options: ParseOptions) -> pd.DataFrame:
        cells = self.cells.loc[layout.start :].set_axis(layout.names, axis=1)
        last_row = list(map(str, cells.iloc[-1]))
        rows = drop_footer(cells.index.to_numpy(), last_row, layout.width, options.footer)
        return cells.loc[rows, options.columns].set_axis(rows + 1)


def _read_cells(content: bytes, sheet: str | None) -> list[tuple[Any, ...]]:
    from openpyxl import load_workbook  # Imported here to keep `import helpers` fast.

    with _translate_errors():
        source, converted = ZipFile(BytesIO(content)), BytesIO()
    check_limits(byte_count=sum(member.file_size for member in source.infolist()))
    with _translate_errors():
        with source, ZipFile(converted, "w") as target:
            for name in source.namelist():
                part = source.read(name)
                for strict, transitional in _STRICT_NAMESPACES.items():
                    part = part.replace(strict, transitional)
                target.writestr(name, part)
        worksheets = {each.title: each for each in load_workbook(converted, read_only=True)}
    sheet = _select_sheet(worksheets) if sheet is None else sheet
    if sheet not in worksheets:
        raise ValueError(f"sheet must be one of {list(worksheets)}; got {sheet!r}.")

    rows = list(_iterate_rows(worksheets[sheet]))
    is_formula = bytes(cell.data_type == "f" for cell in chain.from_iterable(rows))
    if any(is_formula):
        rows = list(_iterate_rows(load_workbook(converted, read_only=True, data_only=True)[sheet]))
    for cell in compress(chain.from_iterable(rows), is_formula):
        if cell.value is None and cell.data_type != "str":
            raise ValueError(
                f"Cell {cell.coordinate} has a formula but no stored value. Open the workbook in "
                "a spreadsheet program and save it, to calculate the value."
            )
    return rows


def _select_sheet(worksheets: dict[str, Any]) -> str:
    def has_values(name: str, min_column: int) -> bool:
        rows = _iterate_rows(worksheets[name])
        return any(cell.value is not None for row in rows for cell in row[min_column:])

    if not (filled := [name for name in worksheets if has_values(name, min_column=0)]):
        raise ValueError("The workbook is empty.")
    if len(filled) == 1:
        return filled[0]
    if len(tables := [name for name in filled if has_values(name, min_column=1)]) != 1:
        raise ValueError(f"The workbook has data in {filled}. Choose one with sheet=.")
    warn(f"Of the sheets {filled}, only {tables[0]!r} has several columns, so it is read.")
    return tables[0]


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise a dozen types.
        raise ValueError(f"The file is damaged, or is not an xlsx workbook: {error}") from error


def _iterate_rows(worksheet: Any) -> Iterator[tuple[Any, ...]]:
    def parse_rows() -> Iterator[tuple[Any, ...]]:
        with _translate_errors():
            yield from worksheet.rows

    worksheet.reset_dimensions()  # Some programs record a size that would cut rows off.
    width = 1
    for row_count, row in enumerate(parse_rows(), start=1):
        width = max(width, len(row))
        check_limits(cell_count=row_count * width, column_count=width)
        yield row
