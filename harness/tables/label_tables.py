"""Finds the label table in a text file or sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from harness.errors import HarnessError, format_truncated_list
from harness.tables.class_columns import find_class_columns
from harness.tables.headerless import parse_headerless, starts_with_times
from harness.tables.label_types import LabelOptions
from harness.tables.names import has_audio_suffix
from harness.tables.parsing.columns import Columns
from harness.tables.parsing.delimited import (
    Header,
    Table,
    UnknownFormatError,
    find_header,
    iterate_headers,
    read_text_prefix,
    split_rows,
)
from harness.tables.parsing.numbers import is_time
from harness.tables.score_files import holds_frame_scores

RAVEN_FORMAT = "Raven selection table"

_EXPECTED_COLUMNS = "the columns filename, onset, offset and event_label, or other names for them"
TRACK_SUFFIXES = (".txt", ".ann", ".lab")


class FrameScoresError(HarnessError):
    """The file holds a model's frame scores, and no labels."""


@dataclass(frozen=True)
class LabelTable:
    """A table of events or tags whose label column may not have been chosen yet."""

    table: Table
    columns: Columns
    has_header: bool = True

    @property
    def has_times(self) -> bool:
        """True for events, False for tags."""
        return self.columns.has("onset")

    @property
    def is_raven(self) -> bool:
        """True for a Raven selection table."""
        return bool(self.table.find_columns("Begin Time (s)"))

    @property
    def format_name(self) -> str:
        """The format in words."""
        if self.is_raven:
            return RAVEN_FORMAT
        if not self.has_header:
            return "event list" if self.columns.has("filename") else "Audacity label track"
        return "event table" if self.has_times else "tag table"

    @cached_property
    def class_columns(self) -> list[int]:
        """The indices of the columns that each stand for one class, if that is the layout."""
        if self.columns.has("label") or self.is_raven:
            return []
        return find_class_columns(self.table, self.columns)


def find_label_table(path: Path, text: str, options: LabelOptions) -> LabelTable:
    """Return the table in `text`, with or without a header, or raise `UnknownFormatError`."""
    try:
        header = _find_label_header(path, text, options)
    except UnknownFormatError:
        table = parse_headerless(path, text)
        if not text.strip() and path.suffix.lower() in TRACK_SUFFIXES:
            table = Table(path, ("onset", "offset", "label"), [], [])
        if table is None:
            raise
        return LabelTable(table, Columns(table.names, {}, path), has_header=False)
    if "label" not in options.columns and holds_frame_scores(header):
        raise FrameScoresError(f"{path} holds frame scores, not events or tags.")
    columns = Columns(header.names, options.columns, path, [*options.ignore_columns, *options.rows])
    label_table = LabelTable(split_rows(path, header), columns)
    if not label_table.has_times:
        _check_tag_table(label_table)
    return label_table


def has_event_rows(path: Path) -> bool:
    """Return whether the file at `path` starts like a list of events, whatever its encoding."""
    text = read_text_prefix(path)
    headers = (Columns(header.names, {}) for header in iterate_headers(text))
    return starts_with_times(text) or any(h.has("onset") and h.has("offset") for h in headers)


def _find_label_header(path: Path, text: str, options: LabelOptions) -> Header:
    def is_complete_header(names: Sequence[str]) -> bool:
        columns = Columns(names, options.columns)
        if columns.has("onset") and (columns.has("offset") or columns.has("duration")):
            return True
        return columns.has("filename") and columns.has("label")

    def has_filename_column(names: Sequence[str]) -> bool:
        """Tried second, because a title line such as `Recording, May` also satisfies it."""
        is_row = has_audio_suffix(names[0]) or is_time(names[0])
        has_filename = Columns(names, options.columns).has("filename")
        return has_filename and not is_row and sum(map(bool, names)) > 1

    if starts_with_times(text):
        raise UnknownFormatError(f"{path} has no header line.")
    expected = _EXPECTED_COLUMNS
    if options.columns:
        expected += f" (configured: {', '.join(options.columns.values())})"
    try:
        return find_header(path, text, is_complete_header, expected)
    except UnknownFormatError:
        return find_header(path, text, has_filename_column, expected)


def _check_tag_table(label_table: LabelTable) -> None:
    """Reject a table of other data, and one whose times would be dropped as extra columns."""
    table, columns = label_table.table, label_table.columns
    names = format_truncated_list((repr(name[:40]) for name in table.names), 8)
    if not columns.has("label") and not label_table.class_columns:
        raise UnknownFormatError(f"{table.path} has no column of labels or times. Found: {names}.")
    if label_table.class_columns or "label" in columns.configured:
        has_times = columns.has("offset")
    else:
        unassigned = columns.list_unassigned()
        has_times = columns.has("offset") or any(
            _look_like_times(table, index) for index in unassigned if index + 1 in unassigned
        )
    if has_times:
        raise HarnessError(
            f"{table.path} seems to hold event times, but no column is named like an onset. "
            f"Found: {names}. Rename the columns, or set `columns` in the data set file: onset and "
            "offset for events, or only label for tags."
        )


def _look_like_times(table: Table, index: int) -> bool:
    """Return whether column `index` and the next hold non-negative, ascending pairs of times."""
    try:
        onset, offset = table.parse_numbers([index, index + 1], [1.0, 1.0])
    except HarnessError:
        return False
    return bool(np.any(offset > onset) and not np.any((offset < onset) | (onset < 0)))
