"""Reads each label file of a source with the parser for its format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from harness.errors import HarnessError
from harness.tables.file_names import TABLE_SUFFIXES, UNSUPPORTED_SUFFIXES, is_model_output_file
from harness.tables.label_column import LabelColumnChooser
from harness.tables.label_tables import FrameScoresError, LabelTable, find_label_table
from harness.tables.label_types import LabelOptions, Labels
from harness.tables.merging import merge_labels
from harness.tables.parsing.delimited import EncodingError, UnknownFormatError
from harness.tables.parsing.workbooks import read_sheets
from harness.tables.table_rows import convert_table
from harness.tables.textgrids import read_textgrid


def read_label_files(
    paths: Sequence[Path], options: LabelOptions
) -> dict[Path, Labels | HarnessError]:
    """Return each file's labels, or the error that it raised, with one choice of label column.

    A file that does not name its recording has the single clip `OWN_CLIP`.
    """
    results: dict[Path, Labels | HarnessError] = {}
    sheets_by_path: dict[Path, list[LabelTable]] = {}
    for path in paths:
        try:
            if path.suffix.lower() == ".textgrid":
                results[path] = read_textgrid(path, options)
            elif path.suffix.lower() == ".json":
                from harness.tables.json_labels import read_json_labels  # imports pydantic

                results[path] = read_json_labels(path, options)
            elif path.suffix.lower() in UNSUPPORTED_SUFFIXES:
                raise UnknownFormatError(
                    f"{path}: {path.suffix} files are not supported. Export the labels as a table."
                )
            else:
                sheets_by_path[path] = _find_label_tables(path, options)
        except HarnessError as error:
            results[path] = error
    sheets_by_format = defaultdict(list)
    for sheet in chain.from_iterable(sheets_by_path.values()):
        sheets_by_format[sheet.format_name].append(sheet)
    choosers = {name: LabelColumnChooser(sheets) for name, sheets in sheets_by_format.items()}
    for path, sheets in sheets_by_path.items():
        try:
            parts = {}
            for sheet in sheets:
                label_column = choosers[sheet.format_name].choose(sheet)
                parts[sheet.table.path] = convert_table(sheet, label_column, options)
            results[path] = merge_labels(path, parts)
        except HarnessError as error:
            results[path] = error
    for path, labels in results.items():
        if isinstance(labels, Labels) and is_model_output_file(path):
            results[path] = replace(labels, is_model_output=True)
    return {path: results[path] for path in paths}


def read_label_file(path: Path, options: LabelOptions) -> Labels:
    """Return the labels of one file as `read_label_files` does, but raise its error."""
    result = read_label_files([path], options)[path]
    if isinstance(result, HarnessError):
        raise result
    return result


def is_other_content(path: Path, error: HarnessError) -> bool:
    """Return whether the `error` from reading `path` may only mean that it is no label file."""
    if isinstance(error, EncodingError):
        return path.suffix.lower() not in TABLE_SUFFIXES
    return isinstance(error, UnknownFormatError | FrameScoresError)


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
