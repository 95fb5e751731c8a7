"""Excel workbooks, converted to delimited text so that every rule for tables applies to them."""

import datetime
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from harness.errors import HarnessError
from harness.tables.parsing import limits
from harness.tables.parsing.delimited import read_text
from harness.tables.parsing.escaping import escape_line_cell

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
UNSUPPORTED_WORKBOOK_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")

# openpyxl's streaming reader reports neither merged ranges nor formulas without a value.
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNSAVED_FORMULA = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def read_sheets(path: Path) -> dict[Path, str]:
    """Return the text of each visible sheet of a workbook, or of a text file as its only sheet.

    The keys name the sheets in error messages: `path`, or `path[sheet]` if there are several.
    """
    if path.suffix.lower() in UNSUPPORTED_WORKBOOK_SUFFIXES:
        raise HarnessError(f"{path} is a {path.suffix} workbook. Save it as .xlsx or as UTF-8 CSV.")
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return {path: read_text(path)}
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            sheets = _read_workbook(path)
    except HarnessError:
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
        raise HarnessError(f"Cannot read {path} as an .xlsx workbook: {error}") from None
    if len(sheets) <= 1:
        return {path: "".join(sheets.values())}
    return {Path(f"{path}[{title}]"): text for title, text in sheets.items()}


def _read_workbook(path: Path) -> dict[str, str]:
    import openpyxl

    sheets, cell_count = {}, 0
    with zipfile.ZipFile(path) as archive, path.open("rb") as stream:
        size = sum(member.file_size for member in archive.infolist())
        limits.check_limit(path, size, limits.MAX_WORKBOOK_BYTES, "uncompressed bytes")
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            if sheet.sheet_state != "visible":
                continue
            xml = archive.read(sheet._worksheet_path)
            for name in _UNSAVED_FORMULA.findall(xml)[:1]:
                raise HarnessError(
                    f"{path}, cell {name.decode()}: the formula has no saved value. Open the "
                    "workbook in a spreadsheet program, and save it again."
                )
            sheet.reset_dimensions()  # some writers declare a wrong size
            rows: list[list[str]] = []
            for row in sheet.iter_rows():
                cell_count += len(row)
                limits.check_limit(path, cell_count, limits.MAX_CELLS, "cells")
                limits.check_limit(path, len(rows) + 1, limits.MAX_SHEET_ROWS, "rows")
                rows.append([_format_cell(cell.value, cell.number_format) for cell in row])
            for name in _MERGED_RANGE.findall(xml):
                column, first, _, last = openpyxl.utils.range_boundaries(name.decode())
                cell_count += column * len(rows[first:last])
                limits.check_limit(path, cell_count, limits.MAX_CELLS, "cells")
                for cells in rows[first:last]:
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = "".join(rows[first - 1][column - 1 : column])
            if any(map(any, rows)):
                sheets[sheet.title] = "\n".join(map("\t".join, rows))
    return sheets


def _format_cell(value: Any, number_format: str | None) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.time):
        # Excel stores a typed `1:05` as hours and minutes. It is read as displayed, like text.
        has_seconds = "ss" in (number_format or "").lower()
        return value.isoformat("auto" if has_seconds else "minutes")
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()} s"
    return escape_line_cell(str(value).strip())
