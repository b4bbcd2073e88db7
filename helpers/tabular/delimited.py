"""Split delimited text into columns: DuckDB detects the separator, and pandas parses the rows."""

import re
import warnings
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from .blocks import iterate_blocks
from .layout import SAMPLE_ROW_COUNT, Layout, check_limits, drop_footer
from .parsing import MARKERS, ParseOptions

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?")


def detect_separator(data: bytes) -> str:
    """Return the separator. Quoted text and decimal commas are masked first, as they mislead."""
    head = data[:1_000_000].decode(errors="ignore").rstrip("\n").split("\n")[:SAMPLE_ROW_COUNT]
    sample = re.sub(r'"[^"]*"', "x", "\n".join(head)) + "\n"
    masked = re.sub(r"(?<![^\s;|])[-+]?[\d.]+,\d+(?![^\s;|])", "0", sample)
    if 2 * len(re.findall(r"[;\t|]" if "," in masked else r"[;\t| ]", masked)) > masked.count("\n"):
        sample = masked
    lines = [line.strip(" ") for line in sample.split("\n") if line.strip()]
    candidates = [sep for sep in ",;\t| " if 2 * sum(sep in line for line in lines) > len(lines)]
    # Numbers aligned with spaces, as in many old datasets, may have a stray tab among them.
    if candidates == ["\t", " "] and 2 * len(re.findall(r"\d  +-?\d", sample)) >= len(lines):
        return " "
    if len(set(candidates) - {" "}) < 2:
        return candidates[0] if candidates else ","

    import duckdb  # Imported here to keep `import helpers` fast.

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    query = "SELECT Delimiter FROM sniff_csv(?, all_varchar=true, quote='') WHERE len(Columns) > 1"
    with TemporaryDirectory() as directory, duckdb.connect(config={**offline}) as database:
        path = Path(directory, "sample.csv")
        path.write_text("\n".join(lines), encoding="utf-8")
        try:
            [(sep,)] = database.execute(query, [str(path)]).fetchall()
        except duckdb.Error, ValueError:
            raise ValueError(f"The separator could be any of {candidates}. Pass sep=.") from None
    return str(sep)


class DelimitedText:
    """UTF-8 text that ends with a line feed."""

    def __init__(self, data: bytes, sep: str) -> None:
        if sep == " ":  # Spaces at either end of a line would count as fields.
            check_limits(cell_count=data.count(b"\n"))
            lines, buffer = BytesIO(data.replace(b"\t", b" ")), BytesIO()
            buffer.writelines(line.strip() + b"\n" for line in lines)
            data = buffer.getvalue()
        self.data, self.sep = data, sep

    def iterate_rows(self, min_row: int) -> Iterator[tuple[int, list[str]]]:
        """Yield the index and the cells of each non-empty row."""
        for _, first_row, block in iterate_blocks(self.data, self.sep, min_row):
            yield from ((first_row + row, block.get_cells(row)) for row in block.rows.tolist())

    def read_columns(self, layout: Layout, options: ParseOptions) -> pd.DataFrame:
        """Return the data rows, converted where pandas' parser is exact and otherwise as text."""
        mark = options.decimal or options.inferred_decimal or ("." if self.sep == "," else "")
        # Between commas, 1.234 is ambiguous even if other columns have decimal commas.
        is_certain = options.decimal or options.inferred_decimal not in (None, self.sep)
        thousands = ".,".replace(mark, "") if is_certain else ""
        samples = [set(cells) - {"", *MARKERS} for cells in layout.sample]
        characters = f"0123456789+-eE{mark}{thousands}"
        filled = {index for index, cells in enumerate(samples) if cells}
        dates = {index for index in filled if all(map(_ISO_DATE.fullmatch, samples[index]))}
        numbers = {i for i in filled - dates if not "".join(samples[i]).strip(characters)}
        if not any(thousands in cell for index in numbers for cell in samples[index]):
            thousands = ""  # It takes time to validate.

        locations, ragged, is_padded = [], [], False
        for offset, first_row, block in iterate_blocks(self.data, self.sep, layout.start):
            numbers -= block.find_misread_numbers(thousands)
            dates = set(filter(block.has_iso_dates, dates))
            for row in block.find_ragged_rows(layout.width, len(layout.names))[:1]:
                ragged.append((first_row + row, len(block.get_cells(row))))
            starts, stops = offset + block.offsets[[block.first_fields, block.stop_fields]]
            locations.append(np.array([first_row + block.rows, starts, stops], np.int32))
            is_padded |= block.is_padded
        rows, starts, stops = np.hstack(locations)
        rows = drop_footer(rows, block.get_cells(block.rows[-1]), layout.width, options.footer)
        if ragged and ragged[0][0] <= rows[-1]:  # pandas would pad or truncate it without an error.
            raise ValueError(
                f"Row {ragged[0][0] + 1} has {ragged[0][1]} fields, but the table has "
                f"{layout.width} columns. Correct that row (text that contains the separator needs "
                "quotes), or pass sep=, skip= or footer= if the layout was inferred wrongly."
            )
        body = BytesIO(self.data)
        if len(gaps := np.flatnonzero(np.diff(rows) > 1)):  # Copy all but the empty rows.
            ranges = zip(np.r_[0, starts[gaps + 1]], stops[np.r_[gaps, -1]], strict=True)
            body = BytesIO()
            body.writelines(memoryview(self.data)[start:stop] for start, stop in ranges)

        kinds = {layout.names[index]: "M" for index in dates}  # The dtype kinds that are exact.
        kinds |= {layout.names[index]: "if" if mark else "i" for index in numbers}
        kinds = {name: kinds[name] for name in {*kinds} & {*options.columns} - {*options.text}}

        def read_csv(columns: list[str], kinds: dict[str, str]) -> pd.DataFrame:
            body.seek(starts[0])
            return pd.read_csv(
                body,
                sep=self.sep,
                names=layout.names,
                usecols=columns,
                index_col=False,
                nrows=len(rows),
                skip_blank_lines=False,
                skipinitialspace=is_padded,  # It is slow, and only a quote needs it.
                decimal=mark or ".",
                thousands=thousands or None,
                dtype=dict.fromkeys({*columns} - {*kinds}, object),
                parse_dates=[name for name in kinds if kinds[name] == "M"],
                date_format="ISO8601",
                keep_default_na=False,
                na_values=dict.fromkeys(kinds, ("", *MARKERS, *options.missing)),
            )

        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                table = read_csv(options.columns, kinds)
        except pd.errors.ParserError as error:
            raise ValueError(f"The rows differ in their number of fields: {error}") from error
        if inexact := [name for name in kinds if not _is_exact(table[name], kinds[name])]:
            table[inexact] = read_csv(inexact, {})[inexact]
        return table.set_axis(rows + 1)


def _is_exact(column: pd.Series, kinds: str) -> bool:
    if column.dtype.kind in "if":  # A float has 15 exact digits.
        return column.dtype.kind in kinds and not (np.abs(column.to_numpy(float)) >= 1e15).any()
    return column.dtype == "datetime64[us]"
