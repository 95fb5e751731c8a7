"""Tables about clips that are not labels: durations, sites and annotated spans."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from harness.tables.events import Events
from harness.tables.label_types import LabelOptions, Labels
from harness.tables.parsing import limits
from harness.tables.parsing.columns import Columns
from harness.tables.parsing.delimited import (
    AnyPath,
    Table,
    UnknownFormatError,
    find_header,
    split_rows,
)
from harness.tables.parsing.workbooks import read_sheets
from harness.tables.table_rows import parse_times, read_attributes

_Value = TypeVar("_Value")


def read_table(
    path: AnyPath, roles: Sequence[str], column_names: Mapping[str, str] | None = None
) -> tuple[Table, Columns]:
    """Return the first table in `path` that has a column for each of `roles`.

    `column_names` gives the column of a role that the spelling table does not cover.
    """
    configured = column_names or {}
    expected = f"the columns {', '.join(configured.get(role, role) for role in roles)}"
    errors = []
    for sheet_path, text in read_sheets(Path(path)).items():
        try:
            header = find_header(
                sheet_path,
                text,
                lambda names: all(map(Columns(names, configured).has, roles)),
                expected,
            )
        except UnknownFormatError as error:
            errors.append(error)
        else:
            return split_rows(sheet_path, header), Columns(header.names, configured, sheet_path)
    raise errors[0]


def read_durations(path: AnyPath) -> dict[str, float]:
    """Read each clip's duration in seconds, from the columns `filename` and `duration`."""
    table, columns = read_table(path, ["filename", "duration"])
    column = columns.get("duration")
    cells = table.get_names(column, required=True)
    (seconds,) = table.parse_numbers([column], [columns.get_units_per_second(column, None)])
    for row in np.flatnonzero((seconds <= 0) | (seconds > limits.MAX_SECONDS)).tolist():
        raise table.make_error(
            row, f"the duration {cells[row]} is not between 0 and {limits.MAX_SECONDS:,.0f} s."
        )
    return _index_by_clip(table, columns, "duration", seconds.tolist())


def read_groups(
    path: AnyPath, column: str, column_names: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Read each clip's site or recording from `column`. `column_names` is as in `read_table`."""
    configured = {**(column_names or {}), "group": column}
    table, columns = read_table(path, ["filename", "group"], configured)
    groups = table.get_names(columns.get("group"), required=True)
    return _index_by_clip(table, columns, column, groups)


def read_metadata(path: AnyPath, options: LabelOptions) -> Labels:
    """Read a table of clips for its `attributes`."""
    table, columns = read_table(path, ["filename"], options.columns)
    columns = replace(columns, ignored=options.ignore_columns)
    clips = table.get_names(columns.get("filename"), required=True)
    attributes = read_attributes(table, columns, clips)
    return Labels("metadata", tags=dict.fromkeys(clips, ()), attributes=attributes)


def has_column(path: AnyPath, column: str) -> bool:
    """Return whether the table of clips in `path` has a column called `column`."""
    return bool(read_table(path, ["filename"])[0].find_columns(column))


def read_spans(path: AnyPath) -> Events:
    """Read stretches of clips (`filename`, `onset`, `offset`) as events of the class `span`."""
    table, columns = read_table(path, ["filename", "onset"])
    clips = table.get_names(columns.get("filename"), required=True)
    return Events.from_columns(
        list(dict.fromkeys(clips)),
        None,
        clips,
        ["span"] * len(clips),
        *parse_times(table, columns),
        source=str(path),
        line=table.lines,
    )


def _index_by_clip(
    table: Table, columns: Columns, name: str, values: Sequence[_Value]
) -> dict[str, _Value]:
    clips = table.get_names(columns.get("filename"), required=True)
    value_by_clip: dict[str, _Value] = {}
    for row, (clip, value) in enumerate(zip(clips, values, strict=True)):
        if value_by_clip.setdefault(clip, value) != value:
            raise table.make_error(
                row, f"the {name} of '{clip}' is {value} here, but {value_by_clip[clip]} above."
            )
    return value_by_clip
