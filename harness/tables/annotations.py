"""The writers that `predict` and the report call directly."""

from typing import TextIO

from harness.tables.events import Events
from harness.tables.file_names import DETECTIONS
from harness.tables.formats.raven import write_raven
from harness.tables.label_format import write_events

__all__ = ["DETECTIONS", "write_audacity", "write_raven"]


def write_audacity(stream: TextIO, events: Events) -> None:
    write_events(stream, events, "audacity")
