"""Reads and writes labels, detections, durations and frame scores, in every supported format."""

from harness.tables.clip_tables import has_column, read_durations, read_groups
from harness.tables.events import Event, Events
from harness.tables.label_format import LabelFormat, write_events
from harness.tables.label_types import ALL_CLASSES, LabelOptions, Labels
from harness.tables.parsing.delimited import read_text
from harness.tables.reader import read_detections, read_events, read_labels, read_tags
from harness.tables.score_files import is_score_file, read_score_file, write_score_file

__all__ = [
    "ALL_CLASSES",
    "Event",
    "Events",
    "LabelFormat",
    "LabelOptions",
    "Labels",
    "has_column",
    "is_score_file",
    "read_detections",
    "read_durations",
    "read_events",
    "read_groups",
    "read_labels",
    "read_score_file",
    "read_tags",
    "read_text",
    "write_events",
    "write_score_file",
]
