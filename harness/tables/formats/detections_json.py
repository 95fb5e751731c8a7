"""The JSON that `harness predict` writes."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TextIO

from harness.tables.events import Event, Events
from harness.tables.label_format import LabelFormat
from harness.tables.label_types import LabelOptions, Labels
from harness.tables.parsing.json_files import read_json, validate_json


class DetectionsJsonFormat(LabelFormat):
    """The JSON of `harness predict`: the model's metadata, and each file's events."""

    suffixes = (".json",)
    priority = -1

    def matches(self, path: Path) -> bool:
        content = read_json(path)
        return isinstance(content, dict) and "model" in content and "files" in content

    def read(self, path: Path, options: LabelOptions) -> Labels:
        files = validate_json(path, dict[str, list[Event]], read_json(path)["files"])
        events = Events.from_clips(files, source=str(path))
        events = events.rename_classes({name: name.strip() for name in events.classes})
        options = replace(options, unknown_labels=(), require_labels=True)
        return Labels.from_events("detections in JSON", events, options, is_model_output=True)

    def write(self, stream: TextIO, events: Events) -> None:
        files = {
            clip: list(map(serialize_event, clip_events))
            for clip, clip_events in events.group_by_clip().items()
        }
        stream.write(json.dumps({"model": {}, "files": files}, indent=1, ensure_ascii=False) + "\n")


def serialize_event(event: Event) -> dict[str, float | str]:
    """Return the fields that `event` has, as a JSON object."""
    return {name: value for name, value in asdict(event).items() if value is not None}
