"""Converts the rows of a label table to events or tags."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from harness.errors import HarnessError
from harness.tables.class_columns import parse_flags
from harness.tables.events import EXTENT_COLUMNS, Events
from harness.tables.label_tables import LabelTable
from harness.tables.label_types import OWN_CLIP, Attribute, LabelOptions, Labels, describe_unknown
from harness.tables.names import has_audio_suffix, split_tags
from harness.tables.parsing.columns import Columns
from harness.tables.parsing.delimited import Table, is_missing
from harness.tables.parsing.escaping import unescape_cell
from harness.tables.parsing.numbers import TIME_DECIMALS, is_number
from harness.tables.row_filters import check_qualifiers, parse_verdicts, select_rows
from harness.tables.split_names import find_named_split

_HERTZ_PER_UNIT = {"": 1, "hz": 1, "khz": 1000}
_NO_EVENT_LABEL = "nocall"
"""BirdNET's row for a recording without detections."""
_TRACK_OF_MODEL = re.compile(r"\.(detections|birdnet)\.", re.IGNORECASE)
"""A list without a header can be empty or lack confidences, so its writer's marker counts too."""


def convert_table(
    label_table: LabelTable, label_column: int | None, options: LabelOptions
) -> Labels:
    """Return the labels of a table whose class names are in the column index `label_column`."""
    if options.rows:
        label_table = replace(label_table, table=select_rows(label_table.table, options))
    table, columns = label_table.table, label_table.columns
    clips = _get_clips(table, columns)
    if label_table.has_times:
        labels = _convert_events(label_table, clips, label_column, options)
    else:
        labels = _convert_tags(label_table, clips, label_column, options)
    for name in filter(has_audio_suffix, labels.classes):
        raise HarnessError(f"{table.path}: the label '{name}' is an audio file, not a class.")
    if _find_verdict_column(label_table, options) is None and _is_model_output(label_table):
        return replace(labels, is_model_output=True)
    if not options.require_labels:
        check_qualifiers(label_table, label_column)
    labels = replace(labels, attributes=read_attributes(table, columns, clips))
    if not label_table.class_columns:
        return labels
    classes = tuple(unescape_cell(table.names[index]) for index in label_table.class_columns)
    return replace(labels, annotated=dict.fromkeys(labels.clips, classes))


def read_attributes(table: Table, columns: Columns, clips: Sequence[str]) -> dict[str, Attribute]:
    """Return `Labels.attributes`, given the clip of each row."""
    split_columns = columns.find_all("split")
    for index in [*columns.list_unassigned(), *table.find_columns("fold")]:
        cells = set(table.get_cells(index))
        is_ignored = table.names[index] in columns.ignored
        if len(cells) > 1 and all(map(find_named_split, cells)) and not is_ignored:
            split_columns.insert(0, index)
    attributes = {}
    for role, indices in (("site", columns.find_all("site")), ("split", split_columns)):
        for index in indices[:1]:
            values: dict[str, set[str]] = {clip: set() for clip in clips}
            for clip, cell in set(zip(clips, table.get_cells(index), strict=True)):
                values[clip] |= {unescape_cell(cell)} - {""}
            attributes[role] = Attribute(table.names[index], values)
    return attributes


def _is_model_output(label_table: LabelTable) -> bool:
    """A person's confidence is a rating such as 1 to 3; a model's is a probability."""
    table = label_table.table
    for index in label_table.columns.find_all("confidence")[:1]:
        cells = {cell.replace(",", ".") for cell in table.get_cells(index) if cell}
        if all(is_number(cell) and 0 <= float(cell) <= 1 for cell in cells):
            onset_columns = label_table.columns.find_all("onset")
            is_empty = onset_columns and not any(table.get_cells(onset_columns[0]))
            return bool(is_empty) or not all(map(str.isdigit, cells))
    return not label_table.has_header and _TRACK_OF_MODEL.search(table.path.name) is not None


def _find_verdict_column(label_table: LabelTable, options: LabelOptions) -> int | None:
    """Return None for detections, all rows of which count."""
    columns = label_table.columns
    has_verdicts = columns.has("verdict") or "verdict" in columns.configured
    index = columns.get("verdict") if has_verdicts and not options.require_labels else None
    if index is None or index in label_table.class_columns:
        return None
    if label_table.class_columns:
        raise HarnessError(
            f"{label_table.table.path}: the verdicts in '{columns.names[index]}' need a column of "
            "labels, not one for each class. Add one, or set `ignore_columns` (--ignore-column)."
        )
    return index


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
    if label_table.class_columns:
        cells_by_flag = parse_flags(table, label_table.class_columns, allow_unknown=True)
        present, unknown = (_relabel(events, cells_by_flag[flag]) for flag in ("yes", "unsure"))
        reason = f"UNK for {', '.join(unknown.classes)}"
        notes = (describe_unknown(unknown, reason),) if unknown else ()
        return Labels(label_table.format_name, present, unknown=unknown, notes=notes)
    is_other_channel = _find_other_channel_rows(label_table, rows, options.channel)
    verdicts = np.full(len(rows), "yes")
    verdict_column = _find_verdict_column(label_table, options)
    if verdict_column is not None:
        keys = list(zip(events.clip, onset, offset, names, strict=True))
        verdicts = np.array(parse_verdicts(table, verdict_column, keys), str)
    verdicts = np.where(is_other_channel, "unsure", verdicts)
    labels = Labels.from_events(label_table.format_name, events.take(verdicts == "yes"), options)
    if verdict_column is not None:
        labels = replace(labels, rejected=events.take(verdicts == "no"))
    unsure = events.take(verdicts == "unsure")
    if not unsure:
        return labels
    reason = f"not in channel {options.channel}" if is_other_channel.any() else "no verdict"
    # `from_events` widens a selection that is labelled unknown to all classes.
    unnamed = Labels.from_events(label_table.format_name, unsure, options).unknown
    unknown = Events.concatenate([labels.unknown, unsure, unnamed], events.source)
    note = describe_unknown(unsure, reason)
    return replace(labels, unknown=unknown, notes=(*labels.notes, note))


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
    # DAS saves a row without a start for each class that a recording lacks.
    checked_columns = [] if table.names[onset] == "start_seconds" else event_columns
    rows: Sequence[int] = [
        row
        for row, cells in enumerate(table.rows)
        if cells[onset] not in missing_onsets
        or not all(is_missing(cells[index]) for index in checked_columns)
    ]
    if label_column is not None:
        rows = [row for row in rows if table.rows[row][label_column].lower() != _NO_EVENT_LABEL]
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
        with suppress(HarnessError):  # a rating in words
            (confidence,) = table.parse_numbers([index])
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


def _convert_tags(
    label_table: LabelTable, clips: list[str], label_column: int | None, options: LabelOptions
) -> Labels:
    table = label_table.table
    tags: dict[str, list[str]] = {clip: [] for clip in clips}
    if label_column is None:
        for row, name in parse_flags(table, label_table.class_columns, False)["yes"]:
            tags[clips[row]].append(name)
        return Labels.from_tags(label_table.format_name, table.path, tags)
    cells = table.get_names(label_column)
    tag_cells = (c for c in cells if not is_missing(c) and c.lower() != _NO_EVENT_LABEL)
    tags_by_cell = split_tags(tag_cells)
    keys, verdicts = list(zip(clips, cells, strict=True)), ["yes"] * len(cells)
    annotated: dict[str, tuple[str, ...]] = {}
    verdict_column = _find_verdict_column(label_table, options)
    if verdict_column is not None:
        verdicts, annotated = parse_verdicts(table, verdict_column, keys), dict.fromkeys(clips, ())
    for (clip, cell), verdict in zip(keys, verdicts, strict=True):
        if verdict == "yes":
            tags[clip] += tags_by_cell.get(cell, ())
        if annotated and verdict in ("yes", "no"):
            annotated[clip] += tuple(tags_by_cell.get(cell, ()))
    return Labels.from_tags(label_table.format_name, table.path, tags, annotated=annotated)
