"""Raven's selection tables, which the table parser reads."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from harness.tables.events import Event, Events
from harness.tables.formats.desed import TableFormat
from harness.tables.parsing.delimited import read_text_prefix
from harness.tables.parsing.escaping import escape_text

_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Annotation", "Confidence"),
)
_ONSET_COLUMN = re.compile(r"begin[ _-]?time[ _-]?\(s\)", re.IGNORECASE)
_DEFAULT_MAX_FREQUENCY = 22050


class RavenFormat(TableFormat):
    """A Raven selection table, with its channels and frequency bounds."""

    suffixes = (".txt", ".tsv", ".csv")
    priority = -1

    def matches(self, path: Path) -> bool:
        return _ONSET_COLUMN.search(read_text_prefix(path)) is not None

    def write(self, stream: TextIO, events: Events) -> None:
        write_raven(stream, events, _DEFAULT_MAX_FREQUENCY)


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
    events.check_single_clip("A Raven selection table")
    extra_columns = extra_columns or {}
    rows = zip(events, *extra_columns.values(), strict=True)
    selections = ((event, max_frequency, cells) for event, *cells in sorted(rows))
    write_selections(stream, selections, list(extra_columns))


def write_selections(
    stream: TextIO,
    selections: Iterable[tuple[Event, float, Sequence[object]]],
    extra_names: Sequence[str],
) -> None:
    """Write each event with its default high frequency, and its cells under `extra_names`."""
    stream.write("\t".join([*_COLUMNS, *map(escape_text, extra_names)]) + "\n")
    for number, (event, max_frequency, extra_cells) in enumerate(selections, 1):
        confidence = None if event.confidence is None else round(event.confidence, 4)
        cells = [number, "Spectrogram 1", event.channel or 1, event.onset, event.offset]
        # Some readers reject a column of frequencies that has only integers.
        cells += [float(event.low_frequency or 0), float(event.high_frequency or max_frequency)]
        cells += [event.event_label, confidence, *extra_cells]
        stream.write("\t".join(map(_format_cell, cells)) + "\n")


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return escape_text(value) if isinstance(value, str) else str(value)
