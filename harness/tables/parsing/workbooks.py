"""Excel workbooks, converted to delimited text so that every rule for tables applies to them."""

import datetime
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

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.check_limit(path, size, limits.MAX_WORKBOOK_BYTES, "uncompressed bytes")
    sheets, cell_count = {}, 0
    with path.open("rb") as stream:
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # some writers declare a wrong size
            lines: list[str] = []
            for row in sheet.iter_rows(values_only=True):
                cell_count += len(row)
                limits.check_limit(path, cell_count, limits.MAX_CELLS, "cells")
                limits.check_limit(path, len(lines) + 1, limits.MAX_SHEET_ROWS, "rows")
                lines.append("\t".join(map(_format_cell, row)))
            if any(map(str.strip, lines)):
                sheets[sheet.title] = "\n".join(lines)
    return sheets


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()} s"
    return escape_line_cell(str(value).strip())
