"""Writes events as a DESED table, an Audacity label track or a Raven selection table."""

import csv
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TextIO

from harness.tables.events import COLUMNS, Events
from harness.tables.parsing.delimited import AnyPath
from harness.tables.parsing.escaping import escape_cell, escape_filename, escape_line_cell

DETECTIONS = ".detections"
"""The marker in the name of a file that a model writes. Such a file is never read as labels."""

_RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Annotation", "Confidence"),
)


def write_events(target: AnyPath | TextIO, events: Events) -> None:
    """Write DESED's four columns to a path or stream, with times that read back exactly."""
    if isinstance(target, str | PathLike):
        with Path(target).open("w", encoding="utf-8", newline="") as stream:
            write_events(stream, events)
        return
    writer = csv.writer(target, delimiter="\t", lineterminator="\n")
    writer.writerow(COLUMNS)
    for clip, clip_events in events.group_by_clip().items():
        filename = escape_filename(clip)
        rows = [(filename, e.onset, e.offset, escape_cell(e.event_label)) for e in clip_events]
        writer.writerows(rows or [(filename, "", "", "")])


def write_audacity(stream: TextIO, events: Events) -> None:
    """Write the `events` of one clip as an Audacity label track, in order of onset."""
    for event in sorted(events):
        stream.write(f"{event.onset!r}\t{event.offset!r}\t{_escape_text(event.event_label)}\n")
        bounds = event.low_frequency, event.high_frequency
        if bounds != (None, None):
            low, high = (-1 if bound is None else bound for bound in bounds)
            stream.write(f"\\\t{low}\t{high}\n")


def write_raven(
    stream: TextIO,
    events: Events,
    max_frequency: float,
    extra_columns: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Write the `events` of one clip as a Raven selection table, in order of onset.

    An event without frequency bounds spans 0 to `max_frequency` Hz. `extra_columns` has one cell
    for each event.
    """
    extra_columns = extra_columns or {}
    stream.write("\t".join([*_RAVEN_COLUMNS, *map(_escape_text, extra_columns)]) + "\n")
    rows = zip(events, *extra_columns.values(), strict=True)
    for number, (event, *extra_cells) in enumerate(sorted(rows), 1):
        cells = [number, "Spectrogram 1", event.channel or 1, event.onset, event.offset]
        cells += [event.low_frequency or 0, event.high_frequency or max_frequency]
        confidence = "" if event.confidence is None else round(event.confidence, 4)
        cells += [_escape_text(event.event_label), confidence, *map(_escape_text, extra_cells)]
        stream.write("\t".join(map(str, cells)) + "\n")


def _escape_text(text: str) -> str:
    return escape_line_cell(escape_cell(text))
