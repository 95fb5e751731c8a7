"""Writes rows as TSV, CSV, a workbook or JSON. Text never becomes a spreadsheet formula."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from harness.errors import HarnessError
from harness.tables.parsing.escaping import escape_cell, escape_filename, write_delimited
from harness.tables.parsing.limits import MAX_SHEET_ROWS

DELIMITERS = {".tsv": "\t", ".csv": ",", ".txt": "\t", "": "\t"}
TABLE_SUFFIXES = (".tsv", ".csv", ".xlsx", ".json")

Row = Sequence[Any]
"""Text, numbers, and None for an empty cell."""

_TEXT_COLUMNS = ("filename", "event_label", "site", "clip")
_XML_REPLACEMENTS = {code: 0x2400 + code for code in range(32) if code not in (9, 10)}
"""XML cannot hold control characters, so their Unicode pictures stand for them."""


def check_table_path(path: Path) -> None:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix not in (*TABLE_SUFFIXES, *DELIMITERS):
        suffixes = ", ".join(TABLE_SUFFIXES)
        raise HarnessError(f"--out must name a table that ends in one of {suffixes}; got {path}.")


def escape_rows(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[Row]:
    escapers = [
        (index, cache(escape_filename if name == "filename" else escape_cell))
        for index, name in enumerate(columns)
        if name in _TEXT_COLUMNS
    ]
    for row in rows:
        cells = list(row)
        for index, escape in escapers:
            cells[index] = cells[index] and escape(cells[index])
        yield cells


def write_text_table(
    stream: TextIO, columns: Sequence[str], rows: Iterable[Row], delimiter: str = "\t"
) -> None:
    write_delimited(stream, chain([columns], escape_rows(columns, rows)), delimiter)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Write in the format of the extension of `path`. JSON is a list with an object per row."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        _write_workbook(path, list(chain([columns], escape_rows(columns, rows))))
        return
    with path.open("w", encoding="utf-8", newline="") as stream:
        if suffix == ".json":
            records = [dict(zip(columns, row, strict=True)) for row in rows]
            stream.write(json.dumps(records, ensure_ascii=False) + "\n")
        else:
            write_text_table(stream, columns, rows, DELIMITERS.get(suffix, "\t"))


def _write_workbook(path: Path, rows: Sequence[Row]) -> None:
    import openpyxl

    if len(rows) > MAX_SHEET_ROWS:
        raise HarnessError(
            f"The table has {len(rows):,} rows, and a workbook holds {MAX_SHEET_ROWS:,}. "
            "Give --out a .csv file."
        )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"
    for row in rows:
        sheet.append([c.translate(_XML_REPLACEMENTS) if isinstance(c, str) else c for c in row])
    workbook.save(path)
