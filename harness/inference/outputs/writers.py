"""Formats detections as a DESED table, JSON, an Audacity label track or a Raven table."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

from harness.errors import HarnessError, format_suggestion
from harness.inference.base import BaseDetector
from harness.tables import Event, Events, write_events
from harness.tables.file_names import DETECTIONS
from harness.tables.formats.raven import write_raven

FORMATS = ("desed", "audacity", "raven", "json")
ANNOTATION_SUFFIXES = {"audacity": f"{DETECTIONS}.txt", "raven": f"{DETECTIONS}.selections.txt"}
"""The formats that have one file per recording."""

STREAM_NAME = "stdin"


def choose_format(name: str | None, out: Path | None) -> str:
    """Return the format `name`, or by default the one that the extension of `out` implies."""
    if name is None:
        return "json" if out and out.suffix.lower() == ".json" else "desed"
    if name.lower() not in FORMATS:
        raise HarnessError(f"There is no format '{name}'. {format_suggestion(name, FORMATS)}")
    return name.lower()


def write_detections(
    stream: TextIO,
    detections_by_name: Mapping[str, Sequence[Event]],
    output_format: str,
    detector: BaseDetector,
) -> None:
    """Write the events of some recordings. An annotation format takes exactly one."""
    if output_format == "json":
        files = {
            name: [_serialize_event(detection) for detection in detections]
            for name, detections in detections_by_name.items()
        }
        document = {"model": detector.metadata, "files": files}
        stream.write(json.dumps(document, indent=1, ensure_ascii=False) + "\n")
    elif output_format == "raven":
        write_raven(stream, Events.from_clips(detections_by_name), detector.grid.sample_rate / 2)
    else:
        write_events(stream, Events.from_clips(detections_by_name), output_format)


def write_detection_stream(
    stream: TextIO, detections: Iterable[Event], output_format: str, detector: BaseDetector
) -> None:
    """Write and flush one line per event as it arrives. The lines add up to an ordinary file."""
    if output_format == "raven":
        raise HarnessError("A stream is written in the format desed, json or audacity; got raven.")
    if output_format == "json":
        _write_json_stream(stream, detections, detector)
        return

    def format_events(events: Sequence[Event]) -> str:
        text = io.StringIO()
        write_detections(text, {STREAM_NAME: events}, output_format, detector)
        return text.getvalue()

    empty_file = format_events([])
    header = "".join(empty_file.splitlines(keepends=True)[:1])
    print(header, end="", file=stream, flush=True)
    is_empty = True
    for detection in detections:
        print(format_events([detection]).removeprefix(header), end="", file=stream, flush=True)
        is_empty = False
    if is_empty:
        stream.write(empty_file.removeprefix(header))


def _write_json_stream(stream: TextIO, detections: Iterable[Event], detector: BaseDetector) -> None:
    model = json.dumps(detector.metadata, ensure_ascii=False)
    print(f'{{"model": {model}, "files": {{"{STREAM_NAME}": [', file=stream, flush=True)
    for index, detection in enumerate(detections):
        separator = "," if index else " "
        line = separator + json.dumps(_serialize_event(detection), ensure_ascii=False)
        print(line, file=stream, flush=True)
    stream.write("]}}\n")


def _serialize_event(event: Event) -> dict[str, object]:
    return {name: value for name, value in asdict(event).items() if value is not None}
