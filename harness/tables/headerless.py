"""Event lists without a header: Audacity label tracks, and the lists of sed_eval and TUT."""

import csv
import re
from dataclasses import replace
from pathlib import Path

from harness.errors import HarnessError
from harness.tables.names import has_audio_suffix
from harness.tables.parsing.delimited import HEADER_SEARCH_LINES, Table, is_footer_row
from harness.tables.parsing.numbers import is_number, is_time

# The column names by the index of the onset column.
_LAYOUTS = (
    ("onset", "offset", "label"),
    ("filename", "onset", "offset", "label"),
    ("filename", "scene", "onset", "offset", "label"),
)
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_TAB_SEPARATED_CELL = re.compile(r'(?:^|\t)( *"(?:[^"]|"")*" *(?=\t|$)|[^\t]*)')
# `# ` starts a comment. In Audacity, `\` starts the frequency range of the label above.
_FREQUENCY_LINE = re.compile(r"\\\t([^\t]*)\t([^\t]*)")
_SKIPPED_LINE = re.compile(r'[\s,;"]*(\\["\s,;]|$)|#\s')


def starts_with_times(text: str) -> bool:
    """Return whether the first line of `text` starts with two times, and so is not a header."""
    layout = _detect_layout(text.split("\n", 1)[:1])
    return layout is not None and layout[2] == 0


def parse_headerless(path: Path, text: str) -> Table | None:
    """Return the rows under DESED-like column names, or None if `text` is not such a list."""
    lines = text.split("\n")
    layout = _detect_layout(lines[:HEADER_SEARCH_LINES])
    if layout is None:
        return None
    first_row, delimiter, onset_index = layout
    table = Table(path, _LAYOUTS[onset_index], [], [], delimiter)
    width = len(table.names)
    bounds_by_row, confidences = {}, []
    for line_number, line in enumerate(lines[first_row:], first_row + 1):
        bounds = _FREQUENCY_LINE.match(line)
        if bounds:
            bounds_by_row[len(table.rows) - 1] = [cell.strip() for cell in bounds.groups()]
        cells = _split_line(line, delimiter)
        if _SKIPPED_LINE.match(line) or is_footer_row(cells):
            continue
        cells += [""] * (width - len(cells))
        label, extra_cells = cells[width - 1], list(filter(None, cells[width:]))
        if delimiter == " ":
            has_score = extra_cells and "." in extra_cells[-1] and is_number(extra_cells[-1])
            label = _unquote(" ".join([label, *(extra_cells[:-1] if has_score else extra_cells)]))
        elif delimiter != "\t" and onset_index == 0 and not all(map(is_number, extra_cells)):
            raise HarnessError(
                f"{path}, line {line_number}: expected a start, an end and a label, but found "
                f"{len(cells)} cells. Separate them with tabs, or quote cells with {delimiter!r}."
            )
        if label.startswith('"') and line.count('"') == 1:
            raise HarnessError(f"{path}, line {line_number}: a quotation mark is unpaired.")
        table.rows.append([*cells[: width - 1], label])
        table.lines.append(line_number)
        confidences.append([cell[11:] for cell in extra_cells if cell.startswith("confidence=")])
    if any(confidences):
        rows = [[*row, "".join(cells)] for row, cells in zip(table.rows, confidences, strict=True)]
        table = replace(table, names=(*table.names, "confidence"), rows=rows)
    if not bounds_by_row:
        return table
    rows = [row + bounds_by_row.get(index, ["", ""]) for index, row in enumerate(table.rows)]
    return replace(table, names=(*table.names, "low_frequency", "high_frequency"), rows=rows)


def _detect_layout(lines: list[str]) -> tuple[int, str, int] | None:
    """Return the index of the first row, the delimiter and the index of the onset column."""
    row_indices: list[int] = []
    has_title = False
    for index, line in enumerate(lines):
        if _SKIPPED_LINE.match(line):
            continue
        # Below a title, two numbers between spaces are more likely prose than a row.
        delimiters = "\t" if "\t" in line else ";," if has_title else ";, "
        splits = {delimiter: _split_line(line, delimiter) for delimiter in delimiters}
        for delimiter, cells in splits.items():
            onset_index = _find_onset_column(cells, delimiter)
            if onset_index is not None:
                return min([index, *row_indices]), delimiter, onset_index
        splits.pop(" ", None)
        if any(has_audio_suffix(cells[0]) or any(map(is_time, cells)) for cells in splits.values()):
            row_indices.append(index)  # a clip without events, or a row with an invalid time
        elif any(sum(map(bool, cells)) > 2 for cells in splits.values()):
            return None  # an unknown header
        else:
            has_title = True
    return None


def _find_onset_column(cells: list[str], delimiter: str) -> int | None:
    are_times = [is_time(cell) for cell in cells[:5]] + [False] * 4
    if are_times[:4] == [True, True, True, False] and any(cells[3:4]) and delimiter != " ":
        return 1  # the file name is a number
    if are_times[0] and are_times[1]:
        # Prose can start with two integers.
        is_prose = delimiter == " " and len(cells) > 4 and (cells[0] + cells[1]).isdigit()
        return None if is_prose else 0
    for index in (1, 2):
        if are_times[index] and are_times[index + 1]:
            has_label = any(not is_time(cell) for cell in cells[index + 2 : index + 3] if cell)
            return index if has_audio_suffix(cells[0]) or (has_label and delimiter != " ") else None
    return None


def _split_line(line: str, delimiter: str) -> list[str]:
    if delimiter in ",;":
        line = line[: csv.field_size_limit()]
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    if delimiter == " ":
        return line.split()
    # Audacity does not quote, so a quotation mark is literal unless it encloses the whole cell.
    cells = _TAB_SEPARATED_CELL.findall(line) if '"' in line else line.split("\t")
    return [_unquote(cell.strip()) for cell in cells]


def _unquote(cell: str) -> str:
    quoted = _QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell
