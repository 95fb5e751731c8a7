"""One clip's frame scores in sed_scores_eval's form: `onset`, `offset` and a column a class."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.errors import HarnessError
from harness.tables.names import get_spelling_key
from harness.tables.parsing import limits
from harness.tables.parsing.columns import Columns
from harness.tables.parsing.delimited import (
    AnyPath,
    Header,
    UnknownFormatError,
    find_header,
    is_missing,
    read_text,
    split_rows,
)
from harness.tables.parsing.escaping import escape_cell, unescape_cell
from harness.tables.parsing.numbers import is_number

SCORE_SUFFIXES = (".tsv", ".csv", ".txt")

_TIMES = ("onset", "offset")
_MAX_GAP_SECONDS = 1e-6
"""Frames this close are adjacent: `k * hop + hop` and `(k + 1) * hop` differ in the last bit."""

_ROWS_PER_WRITE = 4096


def read_score_file(
    path: AnyPath,
) -> tuple[tuple[str, ...], NDArray[np.float64], NDArray[np.float64]]:
    """Read the classes, scores `[frames, classes]` and boundaries `[frames + 1]` in seconds."""
    header = _find_score_header(path)
    keys = [get_spelling_key(name) for name in header.names]
    # Beside a column "onset", one called "Onset" is a class.
    keys = [
        name if key in header.names else key for name, key in zip(header.names, keys, strict=True)
    ]
    # A column without a name is pandas' index, or follows a trailing delimiter.
    score_columns = [i for i, key in enumerate(keys) if header.names[i] and key not in _TIMES]
    limits.check_limit(path, len(score_columns), limits.MAX_CLASSES, "classes")
    column_names = [
        *(header.names[i] for i in score_columns),
        *(key for key in keys if key in _TIMES),
    ]
    if len(set(column_names)) < len(column_names):
        repeated = Counter(column_names).most_common(1)[0][0]
        raise HarnessError(f"{path}, line {header.line}: two columns are named '{repeated}'.")

    times = [keys.index(name) for name in _TIMES]
    numbers = _read_plain(header, times + score_columns)
    if numbers is None or _find_first_error(numbers):
        table = split_rows(path, header)
        score_columns = [
            column for column in score_columns if not _is_text_column(table.get_cells(column))
        ]
        numbers = table.parse_numbers(times + score_columns).T
        error = _find_first_error(numbers)
        if error:
            raise table.make_error(*error)
    if not score_columns:
        raise HarnessError(f"{path}, line {header.line}: no column of scores follows the times.")
    classes = tuple(unescape_cell(header.names[i]) for i in score_columns)
    boundaries = np.append(numbers[:, 0], numbers[-1, 1] if len(numbers) else 0.0)
    return classes, numbers[:, 2:], boundaries


def is_score_file(path: AnyPath) -> bool:
    """Return whether `path` holds frame scores, and not events or tags."""
    if Path(path).suffix.lower() not in SCORE_SUFFIXES:
        return False
    try:
        return holds_frame_scores(_find_score_header(path))
    except UnknownFormatError:
        return False


def holds_frame_scores(header: Header) -> bool:
    """Return whether a table has `onset`, `offset` and class columns of numbers, and no labels."""
    if not _has_time_columns(header.names):
        return False
    first_line = header.body.lstrip().partition("\n")[0]
    cells = dict(enumerate(cell.strip('" ') for cell in first_line.split(header.delimiter)))
    columns = Columns(header.names, {})
    if not first_line:
        return not columns.has("label") and not columns.has("filename")
    # A class may be called `Label`, and a label may be a number, but not a fractional one.
    if columns.has("label"):
        name_columns = columns.find_all("label") + columns.find_all("filename")
        return all(_is_fraction(cells.get(index, "")) for index in name_columns)
    class_cells = [cells.get(index, "") for index in columns.list_unassigned()]
    if columns.has("filename"):
        # With a filename, columns of only 0 and 1 are labels.
        return any(_is_fraction(cell) and cell not in ("0.0", "1.0") for cell in class_cells)
    return all(map(is_number, class_cells))


def _is_fraction(cell: str) -> bool:
    return is_number(cell) and not cell.lstrip("+-").isdigit()


def _has_time_columns(names: Sequence[str]) -> bool:
    return set(_TIMES) <= set(map(get_spelling_key, names))


def _find_score_header(path: AnyPath) -> Header:
    return find_header(path, read_text(path), _has_time_columns, "the columns onset, offset")


def _is_text_column(cells: list[str]) -> bool:
    """Return whether `cells` hold text and no number, as a column of file names does."""
    return not any(map(is_number, cells)) and not all(map(is_missing, cells))


def _read_plain(header: Header, columns: list[int]) -> NDArray[np.float64] | None:
    """Return `[rows, columns]` numbers from NumPy's fast parser, or None if it rejects a cell."""
    if not header.body or header.body.isspace():
        return None
    try:
        numbers = np.loadtxt(
            header.body.split("\n"), delimiter=header.delimiter, comments=None, ndmin=2
        )
    except ValueError:
        return None
    return numbers[:, columns] if numbers.shape[1] == len(header.names) else None


def _find_first_error(numbers: NDArray[np.float64]) -> tuple[int, str] | None:
    onset, offset = numbers[:, 0], numbers[:, 1]
    if np.isnan(numbers).any():
        return int(np.isnan(numbers).any(axis=1).argmax()), "a time or a score is missing."
    invalid = (onset < 0) | (offset <= onset) | (offset > limits.MAX_SECONDS)
    if invalid.any():
        return int(invalid.argmax()), "a frame needs 0 <= onset < offset, in seconds."
    has_gap = np.abs(onset[1:] - offset[:-1]) > _MAX_GAP_SECONDS
    if has_gap.any():
        row = int(has_gap.argmax()) + 1
        return row, (
            f"the frame starts at {onset[row]:g} s, but the one before it ends at "
            f"{offset[row - 1]:g} s. Frames must follow each other without gaps or overlaps."
        )
    return None


def write_score_file(
    path: AnyPath, classes: Sequence[str], values: ArrayLike, boundaries: ArrayLike
) -> None:
    """Writes `[frames, classes]` scores with every digit, so that they read back exactly."""
    scores, times = np.asarray(values), np.asarray(boundaries, dtype=np.float64)
    if scores.shape != (len(times) - 1, len(classes)):
        raise HarnessError(
            f"{path}: scores of shape {scores.shape} do not fit {len(times)} boundaries and "
            f"{len(classes)} classes."
        )
    for name in set(_TIMES).intersection(classes):
        raise HarnessError(f"{path}: a class named '{name}' would clash with the column of times.")
    row = "\t".join(["%r"] * (len(classes) + 2)) + "\n"
    with Path(path).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
        writer.writerow([*_TIMES, *map(escape_cell, classes)])
        for start in range(0, len(scores), _ROWS_PER_WRITE):
            part = slice(start, start + _ROWS_PER_WRITE)
            block = np.column_stack((times[:-1][part], times[1:][part], scores[part]))
            stream.write(row * len(block) % tuple(block.ravel().tolist()))
