"""Converts the rows of a label table to events or tags."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from harness.errors import HarnessError
from harness.tables.class_columns import Flag, parse_flags
from harness.tables.events import EXTENT_COLUMNS, Events
from harness.tables.label_tables import LabelTable
from harness.tables.label_types import OWN_CLIP, LabelOptions, Labels, describe_unknown
from harness.tables.parsing.columns import Columns
from harness.tables.parsing.delimited import Table, is_missing
from harness.tables.parsing.escaping import unescape_cell
from harness.tables.parsing.numbers import TIME_DECIMALS

_TAG_SEPARATOR = re.compile(r"[,;|]")
_HERTZ_PER_UNIT = {"": 1, "hz": 1, "khz": 1000}
_LIST_LITERAL = re.compile(r"\[(['\"].*['\"])?\]")


def convert_table(
    label_table: LabelTable, label_column: int | None, options: LabelOptions
) -> Labels:
    """Return the labels of a table whose class names are in the column index `label_column`."""
    clips = _get_clips(label_table.table, label_table.columns)
    if label_table.has_times:
        labels = _convert_events(label_table, clips, label_column, options)
    else:
        labels = _convert_tags(label_table, clips, label_column)
    if not label_table.class_columns:
        return labels
    classes = tuple(unescape_cell(label_table.table.names[i]) for i in label_table.class_columns)
    return replace(labels, annotated=dict.fromkeys(labels.clips, classes))


def parse_times(
    table: Table, columns: Columns, time_unit: str | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each row's onset and offset, in seconds from the start of its own recording."""
    roles = ["onset", _get_end_role(columns)]
    if columns.has("file_offset"):
        roles.append("file_offset")
    indices = [columns.get(role) for role in roles]
    rates = [columns.get_units_per_second(index, time_unit) for index in indices]
    times = dict(zip(roles, table.parse_numbers(indices, rates), strict=True))
    if roles == ["onset", "offset"]:
        return times["onset"], times["offset"]
    with np.errstate(over="ignore", invalid="ignore"):  # Events rejects infinity and NaN
        duration = times["duration"] if "duration" in times else times["offset"] - times["onset"]
        # In a sequence of files, Raven's Begin Time counts from the start of the first file.
        onset = times.get("file_offset", times["onset"])
        return onset, np.where(duration == 0, onset, np.round(onset + duration, TIME_DECIMALS))


def _get_end_role(columns: Columns) -> str:
    is_duration_configured = "duration" in columns.configured and "offset" not in columns.configured
    has_only_duration = columns.has("duration") and not columns.has("offset")
    return "duration" if is_duration_configured or has_only_duration else "offset"


def _get_clips(table: Table, columns: Columns) -> list[str]:
    if not columns.has("filename") and "filename" not in columns.configured:
        return [OWN_CLIP] * len(table.rows)
    clips = table.get_names(columns.get("filename"), required=True)
    for index in table.find_columns("Begin Path")[:1]:
        paths = table.get_names(index)
        if all(paths) and len(set(paths)) > len(set(clips)):
            return paths  # files in different directories share a name
    return clips


def _convert_events(
    label_table: LabelTable, clips: list[str], label_column: int | None, options: LabelOptions
) -> Labels:
    columns = label_table.columns
    rows = _select_event_rows(label_table, clips, label_column, options.channel)
    table = label_table.table.select_rows(rows)
    onset, offset = parse_times(table, columns, options.time_unit)
    confidence = _parse_confidence(table, columns)
    names = [""] * len(rows) if label_column is None else table.get_names(label_column)
    # A Raven table without rows is about its own recording, even with a column of file names.
    has_own_clip = label_table.is_raven or not columns.has("filename")
    events = Events.from_columns(
        list(dict.fromkeys(clips)) or ([OWN_CLIP] if has_own_clip else []),
        None,
        [clips[row] for row in rows],
        names,
        onset,
        offset,
        confidence=confidence,
        source=str(table.path),
        line=table.lines,
        **_parse_extents(table, columns),
    )
    if not label_table.class_columns:
        # A person's confidence is a rating such as 1 to 3; a model's is a probability.
        is_model_output = confidence is not None and bool(
            np.all((confidence >= 0) & (confidence <= 1)) and np.any(confidence % 1)
        )
        is_other_channel = _find_other_channel_rows(label_table, rows, options.channel)
        labels = Labels.from_events(
            label_table.format_name,
            events.take(~is_other_channel),
            options,
            is_model_output=is_model_output,
        )
        if not is_other_channel.any():
            return labels
        others = events.take(is_other_channel)
        note = describe_unknown(others, f"not in channel {options.channel}")
        # `from_events` widens a selection that is labelled unknown to all classes.
        unnamed = Labels.from_events(label_table.format_name, others, options).unknown
        unknown = Events.concatenate([labels.unknown, others, unnamed], events.source)
        return replace(labels, unknown=unknown, notes=(*labels.notes, note))
    cells_by_flag = parse_flags(table, label_table.class_columns, allow_unknown=True)
    present, unknown = (_relabel(events, cells_by_flag[f]) for f in (Flag.PRESENT, Flag.UNKNOWN))
    notes = (describe_unknown(unknown, f"UNK for {', '.join(unknown.classes)}"),) if unknown else ()
    return Labels(label_table.format_name, present, unknown=unknown, notes=notes)


def _find_other_channel_rows(
    label_table: LabelTable, rows: Sequence[int], channel: int | None
) -> NDArray[np.bool_]:
    """Return a mask of those `rows` of a Raven table whose `Channel` is not `channel`."""
    if channel is not None and label_table.is_raven:
        for index in label_table.table.find_columns("Channel")[:1]:
            cells = label_table.table.get_cells(index)
            return np.array([cells[row] not in ("", str(channel)) for row in rows], bool)
    return np.zeros(len(rows), bool)


def _select_event_rows(
    label_table: LabelTable, clips: list[str], label_column: int | None, channel: int | None
) -> Sequence[int]:
    """Return the indices of the rows that are events, and not only the name of a clip."""
    table, columns = label_table.table, label_table.columns
    onset = columns.get("onset")
    end = columns.get(_get_end_role(columns))
    event_columns = [onset, end] if label_column is None else [onset, end, label_column]
    missing_onsets = set(filter(is_missing, set(table.get_cells(onset))))
    rows = [
        row
        for row, cells in enumerate(table.rows)
        if cells[onset] not in missing_onsets
        or not all(is_missing(cells[index]) for index in event_columns)
    ]
    if not label_table.is_raven:
        return rows
    is_saved_by_raven = table.find_columns("Selection") or table.find_columns("View")
    if is_saved_by_raven and len(set(clips)) > 1 and not columns.has("file_offset"):
        raise HarnessError(
            f"{table.path} covers several recordings but has no File Offset (s) column, so its "
            "times count from the first recording. Add that measurement in Raven and save again."
        )
    for selection in table.find_columns("Selection")[:1]:
        # Raven lists a selection once for each view and channel. A row of `channel` comes first.
        first_rows: dict[object, int] = {}
        is_other_channel = _find_other_channel_rows(label_table, rows, channel)
        for _, row in sorted(zip(is_other_channel.tolist(), rows, strict=True)):
            cells = table.rows[row]
            key = clips[row], cells[selection], *(cells[index] for index in event_columns)
            first_rows.setdefault(key if cells[selection] else row, row)
        return list(first_rows.values())
    return rows


def _parse_confidence(table: Table, columns: Columns) -> NDArray[np.float64] | None:
    """Return each row's confidence, or None unless every row has a finite number."""
    for index in columns.find_all("confidence")[:1]:
        try:
            (confidence,) = table.parse_numbers([index])
        except HarnessError:
            return None  # a rating in words
        return confidence if np.isfinite(confidence).all() else None
    return None


def _parse_extents(table: Table, columns: Columns) -> dict[str, NDArray[np.float64]]:
    """Return the channel and the frequency bounds in Hz, for the columns that hold numbers."""
    extents = {}
    for role in EXTENT_COLUMNS:
        for index in columns.find_all(role)[:1]:
            scale = _HERTZ_PER_UNIT.get(columns.get_unit(index), np.nan)
            with suppress(HarnessError), np.errstate(over="ignore"):  # a channel such as `left`
                values = table.parse_numbers([index])[0] * scale
                # Audacity writes -1 for a missing bound.
                extents[role] = np.where((values >= 0) & (values < 1e9), values, np.nan)
    return extents


def _relabel(events: Events, cells: Sequence[tuple[int, str]]) -> Events:
    """Return an event for each of `cells`: the index of one of `events`, and a class name."""
    classes = {name: index for index, name in enumerate(sorted({name for _, name in cells}))}
    selected = events.take(np.array([row for row, _ in cells], dtype=np.intp))
    label = np.array([classes[name] for _, name in cells], dtype=np.intp)
    return replace(selected, classes=tuple(classes), label=label)


def _convert_tags(label_table: LabelTable, clips: list[str], label_column: int | None) -> Labels:
    table = label_table.table
    tags: dict[str, list[str]] = {clip: [] for clip in clips}
    if label_column is None:
        for row, name in parse_flags(table, label_table.class_columns, False)[Flag.PRESENT]:
            tags[clips[row]].append(name)
    else:
        cells = table.get_names(label_column)
        tags_by_cell = {cell: _split_tags(cell) for cell in set(cells)}
        for clip, cell in zip(clips, cells, strict=True):
            tags[clip] += tags_by_cell[cell]
    return Labels.from_tags(label_table.format_name, table.path, tags)


def _split_tags(cell: str) -> list[str]:
    if is_missing(cell):
        return []
    if _LIST_LITERAL.fullmatch(cell):  # a list as pandas writes it
        names = [name.strip(" '\"") for name in cell[1:-1].split(",")]
    else:
        names = [name.strip() for name in _TAG_SEPARATOR.split(cell)]
    return list(filter(None, names))
