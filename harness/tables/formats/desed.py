"""DESED's table, and every other table of events or tags in a text file or workbook."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO

from harness.errors import HarnessError
from harness.tables.events import COLUMNS, Events
from harness.tables.file_names import TABLE_SUFFIXES
from harness.tables.label_column import LabelColumnChooser
from harness.tables.label_format import LabelFormat
from harness.tables.label_tables import TRACK_SUFFIXES, LabelTable, find_label_table
from harness.tables.label_types import LabelOptions, Labels
from harness.tables.merging import merge_labels
from harness.tables.parsing.delimited import UnknownFormatError
from harness.tables.parsing.escaping import escape_cell, escape_filename, write_delimited
from harness.tables.parsing.workbooks import read_sheets
from harness.tables.table_rows import convert_table


class TableFormat(LabelFormat):
    """Reads any table of events or tags, and writes DESED's four columns."""

    suffixes: tuple[str, ...] = (*TABLE_SUFFIXES, *TRACK_SUFFIXES)
    priority = -3

    def read(self, path: Path, options: LabelOptions) -> Labels:
        result = self.read_many([path], options)[path]
        if isinstance(result, HarnessError):
            raise result
        return result

    def read_many(
        self, paths: Sequence[Path], options: LabelOptions
    ) -> dict[Path, Labels | HarnessError]:
        """Read `paths` with one choice of label column for the tables of each layout."""
        results: dict[Path, Labels | HarnessError] = {}
        sheets_by_path: dict[Path, list[LabelTable]] = {}
        for path in paths:
            try:
                sheets_by_path[path] = _find_label_tables(path, options)
            except HarnessError as error:
                results[path] = error
        sheets_by_layout = defaultdict(list)
        for sheet in chain.from_iterable(sheets_by_path.values()):
            sheets_by_layout[sheet.format_name].append(sheet)
        choosers = {name: LabelColumnChooser(sheets) for name, sheets in sheets_by_layout.items()}
        for path, sheets in sheets_by_path.items():
            try:
                parts = {}
                for sheet in sheets:
                    label_column = choosers[sheet.format_name].choose(sheet)
                    parts[sheet.table.path] = convert_table(sheet, label_column, options)
                results[path] = merge_labels(path, parts)
            except HarnessError as error:
                results[path] = error
        return results

    def write(self, stream: TextIO, events: Events) -> None:
        write_delimited(stream, [COLUMNS], "\t")
        for clip, clip_events in events.group_by_clip().items():
            filename = escape_filename(clip)
            rows = [(filename, e.onset, e.offset, escape_cell(e.event_label)) for e in clip_events]
            write_delimited(stream, rows or [(filename, "", "", "")], "\t")


def _find_label_tables(path: Path, options: LabelOptions) -> list[LabelTable]:
    """Return the table of a text file, or of each sheet of a workbook that has one."""
    label_tables, errors = [], []
    for sheet_path, text in read_sheets(path).items():
        try:
            label_tables.append(find_label_table(sheet_path, text, options))
        except UnknownFormatError as error:
            errors.append(error)
    if not label_tables:
        raise errors[0]
    return label_tables
