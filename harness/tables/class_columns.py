"""Tables with a column for each class: 0/1 tags, and DCASE few-shot's POS, NEG and UNK."""

from functools import lru_cache

from harness.tables.parsing.columns import Columns
from harness.tables.parsing.delimited import Table, is_missing
from harness.tables.parsing.escaping import unescape_cell
from harness.tables.parsing.numbers import is_number

_FLAGS: dict[str | float, str] = {
    **dict.fromkeys((1, "true", "yes", "pos"), "yes"),
    **dict.fromkeys((0, "false", "no", "neg", ""), "no"),
    "unk": "unsure",
}


@lru_cache(maxsize=1024)
def _parse_flag(cell: str) -> str | None:
    return _FLAGS.get(float(cell.replace(",", ".")) if is_number(cell) else cell.lower())


def find_class_columns(table: Table, columns: Columns) -> list[int]:
    """Return the indices of the class columns, or none if most of their cells are not flags."""
    indices, flag_count, cell_count = [], 0, 0
    plain_columns = set(columns.list_unassigned())
    # Without a label column, a lone column called `presence` is the one class.
    for index in columns.list_unassigned(include_bracketed=True) or table.find_columns("presence"):
        cells = [cell for cell in table.get_cells(index) if not is_missing(cell)]
        column_flag_count = sum(_parse_flag(cell) is not None for cell in cells)
        if index not in plain_columns and 2 * column_flag_count <= len(cells):
            continue  # a measurement such as `Low Freq (Hz)`, not a class such as `Owl (juvenile)`
        if column_flag_count or (cells and all(map(is_number, cells))):
            indices.append(index)
            flag_count += column_flag_count
            cell_count += len(cells)
    return indices if 3 * flag_count > 2 * cell_count else []


def parse_flags(
    table: Table, class_columns: list[int], allow_unknown: bool
) -> dict[str, list[tuple[int, str]]]:
    """Return the row index and class of each cell, under `yes` or `unsure`. Others mean no."""
    classes = [unescape_cell(table.names[index]) for index in class_columns]
    cells_by_flag: dict[str, list[tuple[int, str]]] = {"yes": [], "unsure": []}
    for row, cells in enumerate(table.rows):
        for index, name in zip(class_columns, classes, strict=True):
            flag = _parse_flag(cells[index])
            if flag is None or (flag == "unsure" and not allow_unknown):
                expected = "0, 1, POS, NEG or UNK" if allow_unknown else "0 or 1"
                raise table.make_error(
                    row,
                    f"the column {name} has the value {cells[index][:40]}; expected {expected}.",
                )
            if flag != "no":
                cells_by_flag[flag].append((row, name))
    return cells_by_flag
