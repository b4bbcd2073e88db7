"""Index the fields of delimited text, to find what pandas would misread without an error."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from .layout import MAX_COLUMNS, check_limits

_BLOCK_SIZE = 2**19  # Small enough for a block's arrays to stay in the CPU cache.
_LINE_FEED, _QUOTE, _ZERO = b'\n"0'


class Block:
    """Lines of text after a line feed. Its `rows` are complete, non-empty, and from `min_row`."""

    def __init__(self, data: bytes, sep: str, min_row: int) -> None:
        self.data, self.sep, self.is_padded = data, sep, sep == " "
        self.text = np.frombuffer(data, np.uint8)
        self.is_delimiter = self.text == ord(sep)
        if sep == " ":  # Only the last space of a run separates.
            self.is_delimiter[:-1] &= ~self.is_delimiter[1:]
        self.is_delimiter |= (is_line_feed := self.text == _LINE_FEED)
        if b'"' in data:
            lengths = np.diff(self._find_quoted_ranges(), prepend=0, append=len(data))
            self.is_delimiter &= np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
        cell_count, line_count = np.count_nonzero(self.is_delimiter), np.count_nonzero(is_line_feed)
        check_limits(cell_count=int(cell_count - 1), column_count=int(cell_count // line_count))
        # Field i follows the byte text[offsets[i]], and row j starts with the field row_starts[j].
        self.offsets = np.flatnonzero(self.is_delimiter)
        self.row_starts = np.flatnonzero(self.text[self.offsets] == _LINE_FEED)
        rows = np.flatnonzero(self._has_content(self.row_starts[:-1], self.row_starts[1:]))
        self.rows = rows[rows >= min_row]
        self.first_fields, self.stop_fields = self.row_starts[[self.rows, self.rows + 1]]

    def get_cells(self, row: int) -> list[str]:
        offsets = self.offsets[self.row_starts[row] : self.row_starts[row + 1] + 1].tolist()
        cells = [self.data[start + 1 : end].decode().strip(" ") for start, end in pairwise(offsets)]
        return [cell[1:-1].replace('""', '"') if cell[:1] == '"' else cell for cell in cells]

    def find_ragged_rows(self, width: int, field_count: int) -> np.ndarray:
        """Return the rows of under `width` fields, or with surplus fields that are not empty."""
        first, stop = self.first_fields, self.stop_fields
        is_ragged = stop - first < width
        is_long = (stop - first > width) & (stop - first != field_count)
        is_ragged[is_long] = self._has_content(first[is_long] + width, stop[is_long])
        return self.rows[is_ragged]

    def find_misread_numbers(self, thousands: str) -> set[int]:
        """Return the indices of the columns where pandas could read 007 as 7, or 1,5 as 15."""
        if len(self.data) > 4 * _BLOCK_SIZE:  # Validating a row of megabytes could take gigabytes.
            return set(range(MAX_COLUMNS))
        first = self.text[1:].take(self.offsets[:-1])
        fields = np.flatnonzero((first == _ZERO) | (first <= _QUOTE))
        starts = self.offsets[fields] + 1
        for byte in b' "':  # Any further padding could hide a zero.
            starts += self.text[starts] == byte
        first, second = self.text.take([starts, starts + 1], mode="clip")
        is_padding = ((first == ord(" ")) | (first == ord("\t"))) & (first != ord(self.sep))
        fields = fields[is_padding | (first == _ZERO) & (second - _ZERO < 10)]
        if thousands:  # Each must follow one to three digits, but not a lone 0, and precede three.
            marks = np.flatnonzero((self.text == ord(thousands)) > self.is_delimiter)
            digits = self.text.take(np.add.outer(range(-4, 5), marks), mode="clip") - _ZERO
            before, _, after = np.split(digits < 10, [4, 5])
            is_valid = before[3] & ~before.all(0) & (before[2] | (digits[3] > 0))
            is_valid &= after[:3].all(0) & ~after[3]
            fields = np.r_[fields, self.offsets.searchsorted(marks[~is_valid]) - 1]
        fields = fields[fields >= self.first_fields[0]]
        columns = fields - self.row_starts[self.row_starts.searchsorted(fields, "right") - 1]
        return set(np.unique(columns).tolist())

    def has_iso_dates(self, column: int) -> bool:
        """Tell whether `column` has no value, such as 2024 or now, that pandas would misread."""
        fields = self.first_fields + column
        starts, ends = self.offsets.take([fields, fields + 1], mode="clip") + 1
        is_quoted = self.text.take(starts, mode="clip") == _QUOTE
        has_dash = self.text.take(starts + is_quoted + 7, mode="clip") == ord("-")
        return bool(np.all((ends - starts < 4) | (ends - starts > 10) & has_dash))

    def _find_quoted_ranges(self) -> np.ndarray:
        """Return the offsets where quoted text alternately starts and stops."""
        check_limits(cell_count=int(np.count_nonzero(is_quote := self.text == _QUOTE)) // 2)
        quotes = np.flatnonzero(is_quote)
        neighbors = np.r_[self.text[quotes[::2] - 1], self.text[quotes[1::2] + 1]]
        if not neighbors.tobytes().translate(None, f'{self.sep}\n"'.encode()):
            return quotes
        # There is padding, a literal quote such as 5", or an unclosed one, which takes the rest.
        self.is_padded, delimiters = True, re.escape(self.sep) + r"\n"
        opening = rf'[ "](?<=[{delimiters}].)(?<!  )(?:(?<=")| *+")'
        pattern = rf'(?s){opening}(?:[^"]*+(?:""[^"]*+)*+"(?= *[{delimiters}])|.*)'
        spans = map(re.Match.span, re.finditer(pattern.encode(), self.data))
        return np.fromiter(chain.from_iterable(spans), int)

    def _has_content(self, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Tell whether each range of fields holds more than whitespace, quoted or not."""
        starts, ends = self.offsets[first] + 1, self.offsets[stop]
        has_content = ends - starts >= stop - first
        # The first two bytes decide nearly every range, and a pattern decides the others.
        is_blank = np.bincount(list(f'{self.sep}" \t\n\u00a0'.encode()), minlength=256) > 0
        is_unsure = is_blank[self.text.take([starts, starts + 1], mode="clip")].all(0)
        pattern = re.compile(rf'(?:[\s{re.escape(self.sep)}]|"\s*+"(?!"))*+')
        for i in np.flatnonzero(has_content & is_unsure):
            has_content[i] = not pattern.fullmatch(self.data[starts[i] : ends[i]].decode())
        return has_content


def iterate_blocks(data: bytes, sep: str, min_row: int) -> Iterator[tuple[int, int, Block]]:
    """Yield the byte offset, the first row index and the `Block` of each part that has rows."""
    offset, row_count, width, size = 0, 0, 0, _BLOCK_SIZE
    while offset < len(data):
        stop = data.find(b"\n", offset + size) + 1 or len(data)
        block = Block(b"\n" + memoryview(data)[offset:stop], sep, min_row - row_count)
        field_counts = np.diff(block.row_starts)
        if not len(field_counts) and stop == len(data):
            raise ValueError(
                f"A quotation mark in row {row_count + 1} is not closed properly. "
                "Correct it, or pass the separator as sep=."
            )
        width = int(field_counts.max(initial=width))
        check_limits(cell_count=(row_count + len(field_counts)) * width, column_count=width)
        if len(block.rows):
            yield offset, row_count, block
        offset += block.offsets[block.row_starts[-1]]
        row_count += len(field_counts)
        size = _BLOCK_SIZE if len(field_counts) else 2 * size  # A quoted field may span blocks.
