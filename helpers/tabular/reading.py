"""Read a table from a delimited text file or an xlsx workbook."""

import gzip
import zlib
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from .delimited import DelimitedText, detect_separator
from .layout import MAX_BYTES, check_limits, find_layout
from .parsing import ParseOptions, infer_decimal_marks, parse_column
from .workbooks import Worksheet


def read_table(
    path: str | Path,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    footer: int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    max_year: int | None = None,
    missing: Collection[str] = (),
    text: Collection[str] = (),
    columns: Collection[str] | None = None,
) -> pd.DataFrame:
    """Read a delimited text file, gzipped or not, or an xlsx workbook.

    Every option is inferred by default. If the file is ambiguous, the error names the option to
    pass. The limits are 200 MB uncompressed, 50 million cells and 16,384 columns.

    Parameters
    ----------
    path : str or Path
        The file. Its format is detected from its content.
    sheet : str, optional
        The worksheet of a workbook.
    encoding : str, optional
        The text encoding, applied strictly.
    sep : str, optional
        The separator: one ASCII character, or " " for runs of spaces.
    skip, footer : int, optional
        The number of rows above the table, and of non-empty rows below it.
    header : bool, optional
        Whether the table's first row holds the column names.
    decimal : {".", ","}, optional
        The decimal mark.
    dayfirst : bool, optional
        Whether 01/02/2024 is 1 February.
    max_year : int, optional
        The latest year that a two-digit year can mean.
    missing : collection of str, default=()
        Further values that mean missing, in every column.
    text : collection of str, default=()
        The columns to keep as text.
    columns : collection of str, optional
        The only columns to convert and return, in the file's order.

    Returns
    -------
    DataFrame
        Columns of numbers, dates, booleans or text. Its `attrs` record `missing` and `max_year`,
        which a pipeline that is fitted on it stores.

    Raises
    ------
    ValueError
        If the file is ambiguous, malformed or past a limit.

    Examples
    --------
    >>> from helpers.data import DATA
    >>> read_table(DATA / "winequality-red.csv").shape
    (1599, 12)
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")
    if sep is not None and (len(sep.encode()) != 1 or sep in '"\r\n\0'):
        raise ValueError(f"sep must be one ASCII character, such as ';' or ' '; got {sep!r}.")
    if header is not None and not isinstance(header, bool):
        raise ValueError(f"header must be True or False; got {header!r}. To skip rows, pass skip=.")
    if min(skip or 0, footer or 0) < 0:
        raise ValueError(f"skip and footer must not be negative; got {skip} and {footer}.")
    if max_year is not None and not 1100 <= max_year <= 9999:
        raise ValueError(f"max_year must be a four-digit year; got {max_year}.")

    path = Path(path).expanduser()
    data = _read_bytes(path)
    source: Worksheet | DelimitedText
    if data.startswith(b"PK\x03\x04"):
        source, sep = Worksheet(data, sheet), None
    else:
        data = _transcode_to_utf8(data, encoding, path)
        sep = sep or detect_separator(data)
        source = DelimitedText(data, sep)
    layout = find_layout(source.iterate_rows(skip or 0), skip, header)

    text, missing = _to_strings(text), _to_strings(missing)
    selected = set(layout.names if columns is None else _to_strings(columns))
    if absent := sorted({*text, *selected} - set(layout.names)):
        raise ValueError(f"{path.name} has no columns {absent}. Its columns are {layout.names}.")
    if not (names := [name for name in layout.names if name in selected]):
        raise ValueError(f"columns must name at least one of {layout.names}.")
    sample = set().union(*layout.sample)
    if isinstance(source, Worksheet):  # Only its text cells show a notation.
        sample = sample.intersection(source.cells.to_numpy().flat)
    marks = infer_decimal_marks(sample)
    mark = marks.pop() if len(marks) == 1 else None
    options = ParseOptions(names, footer, missing, text, decimal, dayfirst, max_year, mark, sep)

    table, parsed = source.read_columns(layout, options), {}
    for name, column in table.items():
        column = column if column.dtype.kind in "ifM" else parse_column(column, options)
        if columns is not None or name not in layout.unnamed or column.count():
            parsed[name] = column
    table = pd.DataFrame(parsed, table.index, copy=False).reset_index(drop=True)
    if missing or max_year:
        table.attrs["read_options"] = {"missing": missing, "max_year": max_year}
    return table


def _to_strings(values: Collection[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(map(str, values))


def _read_bytes(path: Path) -> bytes:
    check_limits(byte_count=path.stat().st_size)
    with path.open("rb") as file:
        source = gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
        try:
            data = source.read(MAX_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path.name} is a damaged gzip file: {error}") from error
    check_limits(byte_count=len(data))
    if not data:
        raise ValueError(f"{path.name} is empty.")
    return data


def _transcode_to_utf8(data: bytes, encoding: str | None, path: Path) -> bytes:
    """Return the text as UTF-8, with a line feed at the end of each line."""
    # Imported here to keep `import helpers` fast.
    import ftfy.bad_codecs  # noqa: F401  (registers Windows-1252 with all 256 bytes, as in browsers)
    from bs4 import UnicodeDammit

    try:
        if encoding:
            content = data.decode(encoding)
        else:
            guess = UnicodeDammit(data, user_encodings=["utf-8", "sloppy-windows-1252"])
            content, encoding = guess.unicode_markup or "", guess.original_encoding
            data = guess.markup  # Without its byte-order mark.
    except LookupError as error:
        raise ValueError(f"encoding must name a text encoding; got {encoding!r}.") from error
    except UnicodeDecodeError as error:
        raise ValueError(
            f"Byte {error.object[error.start]:#04x} in line {data.count(10, 0, error.start) + 1} "
            f"is not valid for encoding={encoding!r}. Correct it, or pass the file's encoding."
        ) from error
    if "\0" in content:
        raise ValueError(
            f"{path.name} contains null bytes, so it is not plain text. Save it as CSV or xlsx, "
            "or, if it is UTF-16 without a byte-order mark, pass encoding='utf-16-le'."
        )
    if encoding != "utf-8" or "\ufeff" in content:  # Otherwise `data` needs no copy.
        data = content.replace("\ufeff", "").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"
