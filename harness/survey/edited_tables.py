"""Adds new results to a TSV or CSV table that a person has edited, and keeps every edit."""

import csv
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import format_truncated_list
from harness.storage.files import atomic_write
from harness.survey.journal import Entry
from harness.survey.tables import DELIMITERS, escape_rows
from harness.survey.writers import TABLE_FORMATS, EventWriter
from harness.tables.events import COLUMNS
from harness.tables.parsing.escaping import escape_filename, unescape_cell, write_delimited

logger = logging.getLogger(__name__)


def merge_into_table(
    path: Path, target: Path, entries: Sequence[Entry], writer: EventWriter
) -> bool:
    """Write `path`, updated, to `target` and mark `entries`. False if its layout is unknown."""
    delimiter = DELIMITERS.get(path.suffix.lower())
    if writer.format_name not in TABLE_FORMATS or delimiter is None:
        return False
    try:
        with path.open(encoding="utf-8", newline="") as stream:
            header, *rows = csv.reader(stream, delimiter=delimiter, strict=True)
    except (ValueError, csv.Error):
        return False
    table_columns = [cell.strip('\ufeff"') for cell in header]
    if not set(COLUMNS) <= set(table_columns):
        return False
    header[0] = "\ufeff" * header[0].startswith("\ufeff") + table_columns[0]
    filename_index = table_columns.index("filename")
    rows_by_name = defaultdict(list)
    for row in rows:
        rows_by_name[unescape_cell("".join(row[filename_index:][:1]))].append(row)

    new_names = {e.written_name: e.name for e in entries if e.written_name not in (None, e.name)}
    renamed = {new: rows_by_name.pop(str(old), []) for old, new in new_names.items()}
    for name, renamed_rows in renamed.items():
        for row in renamed_rows:
            row[filename_index] = escape_filename(name)
    rows_by_name.update(renamed)

    columns = writer.get_columns(entries)

    def format_rows(entry: Entry) -> list[list[str]]:
        generated = escape_rows(columns, writer.generate_rows(entry, columns))
        records = (dict(zip(columns, row, strict=True)) for row in generated)
        return [[_format_cell(record.get(name)) for name in table_columns] for record in records]

    outdated_row_ids: set[int] = set()
    conflicts = []
    for entry in (entry for entry in entries if not entry.is_written):
        present = [row + [""] * (len(header) - len(row)) for row in rows_by_name[entry.name]]
        if entry.written_name is None and not present:
            rows += format_rows(entry)
        elif entry.outdated_events is not None and present != format_rows(entry):
            if present != format_rows(replace(entry, events=entry.outdated_events)):
                conflicts.append(entry.name)
                entry.written_name = entry.name
                continue
            outdated_row_ids.update(map(id, rows_by_name[entry.name]))
            rows += format_rows(entry)
        entry.mark_written()
    kept_rows = [header, *(row for row in rows if id(row) not in outdated_row_ids)]
    with (
        atomic_write(target) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as stream,
    ):
        write_delimited(stream, kept_rows, delimiter)
    warn_of_conflicts(conflicts)
    return True


def warn_of_conflicts(names: Sequence[str]) -> None:
    if names:
        logger.warning(
            f"The edited rows of {format_truncated_list(names)} are kept, although the audio or "
            "the options have changed since they were written."
        )


def _format_cell(value: object) -> str:
    return "" if value is None else str(value)
