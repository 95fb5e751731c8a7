"""Keeps names as text in files that spreadsheets open, and restores them on reading."""

import csv
import re
from collections.abc import Iterable
from types import SimpleNamespace
from typing import TextIO

# Leading apostrophes are included so that a name such as `'=a` also survives a round trip.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_PLAIN_FILENAME = re.compile(r"-[\w./-]*")
_CONTROL_CHARACTERS, _CONTROL_PICTURES = "\t\n\r", "\u2409\u240a\u240d"
_TO_PICTURES = str.maketrans(_CONTROL_CHARACTERS, _CONTROL_PICTURES)
_FROM_PICTURES = str.maketrans(_CONTROL_PICTURES, _CONTROL_CHARACTERS)


def escape_cell(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def escape_filename(name: str) -> str:
    """Like `escape_cell`, but keep names such as the YouTube ID `-4gqARaEJE.wav` unchanged.

    They cannot call a function, and other scoring tools must match them with their own tables.
    """
    return name if _PLAIN_FILENAME.fullmatch(name) else escape_cell(name)


def escape_line_cell(text: str) -> str:
    """Escape `text` for Raven and Audacity, whose cells cannot hold a tab or a line break."""
    text = text.translate(_TO_PICTURES)
    return quote_cell(text) if text.startswith('"') else text


def escape_text(text: str) -> str:
    """Apply both `escape_cell` and `escape_line_cell`."""
    return escape_line_cell(escape_cell(text))


def quote_cell(text: str) -> str:
    """Return `text` as a quoted CSV cell."""
    return '"' + text.replace('"', '""') + '"'


def write_delimited(stream: TextIO, rows: Iterable[Iterable[object]], delimiter: str) -> None:
    """Write `rows` as CSV lines that end in a line feed. None is an empty cell."""
    # The csv module quotes a carriage return only if it is part of the line terminator.
    lines = SimpleNamespace(write=lambda line: stream.write(line[:-2] + "\n"))
    csv.writer(lines, delimiter=delimiter, lineterminator="\r\n").writerows(rows)


def unescape_cell(cell: str) -> str:
    """Invert `escape_cell`, and the control characters of `escape_line_cell`."""
    text = cell if cell.isascii() else cell.translate(_FROM_PICTURES)
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def unescape_cells(cells: list[str]) -> list[str]:
    """Apply `unescape_cell` to a column, most of which have nothing to unescape."""
    text = "".join(cells)
    return cells if text.isascii() and "'" not in text else list(map(unescape_cell, cells))
