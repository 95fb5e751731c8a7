"""Audacity's label tracks, which the table parser reads as lists without a header."""

from pathlib import Path
from typing import TextIO

from harness.tables.events import Events
from harness.tables.formats.desed import TableFormat
from harness.tables.headerless import starts_with_times
from harness.tables.parsing.delimited import read_text_prefix
from harness.tables.parsing.escaping import escape_text


class AudacityFormat(TableFormat):
    """An Audacity label track of one recording, with its frequency bounds."""

    suffixes = (".txt",)
    priority = -2

    def matches(self, path: Path) -> bool:
        return starts_with_times(read_text_prefix(path))

    def write(self, stream: TextIO, events: Events) -> None:
        events.check_single_clip("An Audacity label track")
        for event in sorted(events):
            cells = [repr(event.onset), repr(event.offset), escape_text(event.event_label)]
            if event.confidence is not None:  # Audacity ignores a fourth cell
                cells.append(f"confidence={event.confidence!r}")
            stream.write("\t".join(cells) + "\n")
            bounds = event.low_frequency, event.high_frequency
            if bounds != (None, None):
                low, high = (-1 if bound is None else bound for bound in bounds)
                stream.write(f"\\\t{low}\t{high}\n")
