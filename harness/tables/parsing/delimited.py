"""Delimited text as spreadsheets and scripts save it."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from harness.errors import HarnessError, format_truncated_list
from harness.tables.names import get_spelling_key
from harness.tables.parsing import limits
from harness.tables.parsing.escaping import quote_cell, unescape_cells
from harness.tables.parsing.numbers import CellError, is_time, parse_numbers

if TYPE_CHECKING:
    import _csv

AnyPath = str | PathLike[str]

DELIMITERS = "\t,;"
HEADER_SEARCH_LINES = 30
_PREFIX_LENGTH = 100_000
_MISSING_VALUES = frozenset(("", "na", "nan", "n/a", "#n/a", "null", "none"))
_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
_FOOTER = re.compile(r"(grand |sub-? ?)?(totals?|sum)\s*:?|```", re.IGNORECASE)


class EncodingError(HarnessError):
    """The file is not UTF-8 text."""


class UnknownFormatError(HarnessError):
    """The file is readable, but is not in the requested format. It may hold something else."""


def read_text(path: AnyPath) -> str:
    """Return a UTF-8 file's text, with every line ending as a newline."""
    file = Path(path)
    advice = 'Save it again as UTF-8 text (in Excel, choose "CSV UTF-8").'
    try:
        limits.check_limit(file, file.stat().st_size, limits.MAX_BYTES, "bytes")
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise EncodingError(f"{file}, line {line}: the text is not UTF-8. {advice}") from None
    except OSError as error:
        raise HarnessError(f"Cannot read {file}: {error.strerror}.") from None
    if "\0" in text:
        raise EncodingError(f"{file} holds NUL bytes, so it is not UTF-8 text. {advice}")
    if len(text) > limits.MAX_ROWS:
        limits.check_limit(file, text.count("\n") - 1, limits.MAX_ROWS, "rows")
    # Concatenated files keep their byte-order marks.
    return text.replace("\n\ufeff", "\n")


def read_text_prefix(path: Path) -> str:
    """Return the start of a file for a test of its content, without the bytes that are no text."""
    try:
        with path.open(encoding="utf-8-sig", errors="ignore") as stream:
            return stream.read(_PREFIX_LENGTH).replace("\0", "")
    except OSError as error:
        raise HarnessError(f"Cannot read {path}: {error.strerror}.") from None


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty, or a missing value of R, NumPy or a spreadsheet."""
    return cell.lower() in _MISSING_VALUES


@dataclass(frozen=True)
class Header:
    """A table's column names, and the text that follows them."""

    names: tuple[str, ...]
    delimiter: str
    line: int
    body: str


@dataclass(frozen=True)
class Table:
    """Cells as text, so that `NA` and `001` stay names. Every row has a cell for each column.

    `lines` holds each row's line number in `path`, for error messages.
    """

    path: Path
    names: tuple[str, ...]
    rows: list[list[str]]
    lines: list[int]
    delimiter: str = "\t"

    def make_error(self, row: int, problem: str) -> HarnessError:
        """Return an error that names the file and the line of row index `row`."""
        return HarnessError(f"{self.path}, line {self.lines[row]}: {problem}")

    def find_columns(self, name: str) -> list[int]:
        """Return the indices of the columns called `name`, ignoring case and separators."""
        key = get_spelling_key(name)
        return [index for index, other in enumerate(self.names) if get_spelling_key(other) == key]

    def get_cells(self, column: int) -> list[str]:
        """Return the cells of the column with index `column`."""
        return [row[column] for row in self.rows]

    def get_names(self, column: int, required: bool = False) -> list[str]:
        """Return a column of clip or class names, unescaped. `required` rejects empty cells."""
        cells = self.get_cells(column)
        if required and "" in cells:
            raise self.make_error(cells.index(""), f"the {self.names[column]} is missing.")
        for cell in _SPREADSHEET_ERRORS.intersection(cells):
            raise self.make_error(
                cells.index(cell), f"the {self.names[column]} is the spreadsheet error {cell}."
            )
        return unescape_cells(cells)

    def select_rows(self, indices: Sequence[int]) -> Self:
        """Return a table of the rows at `indices`."""
        rows, lines = [self.rows[i] for i in indices], [self.lines[i] for i in indices]
        return replace(self, rows=rows, lines=lines)

    def parse_numbers(
        self, columns: Sequence[int], units_per_second: Sequence[float] | None = None
    ) -> NDArray[np.float64]:
        """Return `[columns, rows]` numbers, with NaN for an empty cell.

        With `units_per_second`, one for each column, the cells are times and become seconds.
        """
        cells = [cell for column in columns for cell in self.get_cells(column)]
        rates = None if units_per_second is None else np.repeat(units_per_second, len(self.rows))
        try:
            numbers = parse_numbers(cells, self.delimiter == ";", rates)
        except CellError as error:
            column, row = divmod(error.index, len(self.rows))
            name, cell = self.names[columns[column]], cells[error.index]
            raise self.make_error(row, f"the {name} '{cell[:40]}' {error.problem}") from None
        return numbers.reshape(len(columns), len(self.rows))


def iterate_headers(text: str) -> Iterator[Header]:
    """Yield each of the first lines as a header, once for each delimiter, most frequent first."""
    start = 0
    for line_number in range(1, HEADER_SEARCH_LINES + 1):
        if start == len(text):
            return
        end = text.find("\n", start) + 1 or len(text)
        line, body, start = text[start:end], text[end:], end
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            try:
                names = tuple(name.strip() for name in next(_make_reader([line], delimiter), []))
            except csv.Error:
                continue
            if any(names):
                yield Header(names, delimiter, line_number, body)


def find_header(
    path: AnyPath, text: str, is_header: Callable[[Sequence[str]], bool], expected: str
) -> Header:
    """Return the first line whose cells satisfy `is_header`. Lines above it are a title.

    `expected` describes the required columns in the `UnknownFormatError`.
    """
    widest: tuple[str, ...] = ()
    for header in iterate_headers(text):
        if is_header(header.names):
            return header
        if sum(map(bool, header.names)) > sum(map(bool, widest)):
            widest = header.names
    if not text.strip():
        raise UnknownFormatError(f"{path} is empty. It needs a header line with {expected}.")
    raise UnknownFormatError(
        f"{path} needs a header line with {expected}, separated by tabs, commas or semicolons. "
        f"Found: {format_truncated_list((repr(name[:40]) for name in widest), 8)}."
    )


def split_rows(path: AnyPath, header: Header) -> Table:
    """Return the rows below `header`, without empty rows, repeated headers and final totals."""
    if header.delimiter == "\t" and '"' in header.body:
        # A ditto mark opens no quoted cell, and no cell of Raven's continues on the next line.
        is_raven = "Begin Time (s)" in header.names
        pattern = r'(?<![^\t\n])"[^"\t\n]*(?![^\t\n])' if is_raven else r'(?<=\t)"(?![^\t\n])'
        header = replace(header, body=re.sub(pattern, lambda m: quote_cell(m[0]), header.body))
    try:
        table = _split_body(path, header)
    except HarnessError:
        table = _split_body(path, replace(header, body=_quote_literal_quotes(header)))
    while table.rows and is_footer_row(table.rows[-1]):
        table.rows.pop()
        table.lines.pop()
    return table


def is_footer_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` are a `Total` with nothing but numbers, or a Markdown fence."""
    filled = [cell for cell in cells if cell] or [""]
    return bool(_FOOTER.fullmatch(filled[0])) and all(map(is_time, filled[1:]))


def _quote_literal_quotes(header: Header) -> str:
    """Return the body as valid CSV. Raven writes a cell such as `"chip" call` without quoting."""
    delimiter = header.delimiter
    pattern = rf'(?<![^{delimiter}\n])("[^"{delimiter}\n]*")([^"{delimiter}\n][^{delimiter}\n]*)'
    return re.sub(
        pattern, lambda match: quote_cell(match[0]) if match[2].strip() else match[1], header.body
    )


def _split_body(path: AnyPath, header: Header) -> Table:
    table = Table(Path(path), header.names, [], [], header.delimiter)
    names, width = list(header.names), len(header.names)
    named_count = max(index for index, name in enumerate(names) if name) + 1
    reader = _make_reader(io.StringIO(header.body), header.delimiter)
    line = header.line + 1
    padding_count = 0
    try:
        for raw_cells in reader:
            cells = list(map(str.strip, raw_cells))
            # Concatenated tables repeat their header.
            if any(cells) and cells != names:
                if len(cells) > named_count and any(islice(cells, named_count, None)):
                    raise HarnessError(
                        f"{path}, line {line}: {len(cells)} cells under {named_count} column "
                        f"names. Put quotes around a cell that holds {header.delimiter!r}, or "
                        "name the column."
                    )
                if len(cells) < width:
                    padding_count += width - len(cells)
                    limits.check_limit(path, padding_count, limits.MAX_CELLS, "omitted cells")
                    cells += [""] * (width - len(cells))
                table.rows.append(cells)
                table.lines.append(line)
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise HarnessError(
            f"{path}, line {line}: cannot split the row ({error}). Is a quotation mark unpaired?"
        ) from None
    return table


def _make_reader(lines: Iterable[str], delimiter: str) -> "_csv.Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
