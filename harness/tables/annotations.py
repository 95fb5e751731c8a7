"""Writes events as a DESED table, an Audacity label track or a Raven selection table."""

import csv
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TextIO

import numpy as np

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
    for clip, clip_events in events.by_clip().items():
        filename = escape_filename(clip)
        rows = [(filename, on, off, escape_cell(label)) for on, off, label in clip_events]
        writer.writerows(rows or [(filename, "", "", "")])


def write_audacity(stream: TextIO, events: Events) -> None:
    """Write the `events` of one clip as an Audacity label track, in order of onset."""
    for onset, offset, label in sorted(*events.by_clip().values()):
        stream.write(f"{onset!r}\t{offset!r}\t{_escape_text(label)}\n")


def write_raven(
    stream: TextIO,
    events: Events,
    max_frequency: float,
    extra_columns: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Write the `events` of one clip as a Raven selection table, in order of onset.

    Each selection spans 0 to `max_frequency` Hz. `extra_columns` has one cell for each event.
    """
    extra_columns = extra_columns or {}
    stream.write("\t".join([*_RAVEN_COLUMNS, *map(_escape_text, extra_columns)]) + "\n")
    values = np.full(len(events), np.nan) if events.confidence is None else events.confidence
    confidences = ["" if np.isnan(value) else str(value) for value in values.round(4)]
    rows = zip(*events.by_clip().values(), confidences, *extra_columns.values(), strict=True)
    for number, ((onset, offset, label), confidence, *extra_cells) in enumerate(sorted(rows), 1):
        cells = [number, "Spectrogram 1", 1, onset, offset, 0, max_frequency]
        cells += [_escape_text(label), confidence, *map(_escape_text, extra_cells)]
        stream.write("\t".join(map(str, cells)) + "\n")


def _escape_text(text: str) -> str:
    return escape_line_cell(escape_cell(text))
