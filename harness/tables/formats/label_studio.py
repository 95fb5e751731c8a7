"""Label Studio's JSON and JSON-MIN exports."""

import re
from math import nan
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel

from harness.errors import HarnessError
from harness.tables.events import Event, Events
from harness.tables.label_format import LabelFormat
from harness.tables.label_types import LabelOptions, Labels
from harness.tables.names import has_audio_suffix
from harness.tables.parsing.delimited import UnknownFormatError
from harness.tables.parsing.json_files import read_json, validate_json

# Label Studio puts eight hexadecimal digits before the name of an uploaded file.
_UPLOAD_PREFIX = re.compile(r".*/upload/(\d+/)?([0-9a-f]{8}-)?")
_PLACEHOLDER_LABELS = {"", "segment", "region", "event", "sound"}
"""Labels that only create a region, whose class is then its choice."""
_URL_PREFIX = re.compile(r".*/local-files/?\?d=|[a-z0-9]+://[^/]*/")


class _Region(BaseModel):
    start: float | None = None
    end: float | None = None
    labels: list[str] = []
    choices: list[str] = []
    taxonomy: list[list[str]] = []


class _Result(BaseModel):
    value: _Region = _Region()


class _Annotation(BaseModel):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


class LabelStudioFormat(LabelFormat):
    """Label Studio's JSON or JSON-MIN export."""

    suffixes = (".json",)
    priority = -2

    def read(self, path: Path, options: LabelOptions) -> Labels:
        content = read_json(path)
        tasks = content if isinstance(content, list) else [content]
        if tasks and all(isinstance(task, dict) and "annotation_id" in task for task in tasks):
            tasks = _expand_json_min(path, tasks)
        if tasks and isinstance(tasks[0], dict) and {"data", "annotations"} <= tasks[0].keys():
            return _convert_tasks(path, validate_json(path, list[_Task], tasks), options)
        raise UnknownFormatError(
            f"{path} is neither Label Studio's JSON export nor the JSON of `harness predict`."
        )


def _expand_json_min(path: Path, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return JSON-MIN's `records`, one for each annotation, as tasks of the full JSON export."""
    tasks, has_regions = [], False
    for record in records:
        items = [item for value in record.values() if isinstance(value, list) for item in value]
        results = [{"value": item} for item in items if isinstance(item, dict) and "start" in item]
        has_regions = has_regions or bool(results)
        is_annotated = record["annotation_id"] not in (None, "")
        tasks.append({"data": record, "annotations": [{"result": results}] if is_annotated else []})
    if not has_regions:
        raise HarnessError(
            f"{path} is a JSON-MIN export without regions. That format does not distinguish "
            "choices from a task's data, so export the project as JSON."
        )
    return tasks


def _convert_tasks(path: Path, tasks: list[_Task], options: LabelOptions) -> Labels:
    """Return the regions of the annotated tasks, or their choices if no task has a region."""
    events: dict[str, list[Event]] = {}
    tags: dict[str, list[str]] = {}
    for task_number, task in enumerate(tasks, 1):
        annotations = [a for a in task.annotations if not a.was_cancelled]
        annotations = [a for a in annotations if a.ground_truth] or annotations
        if not annotations:
            continue
        clip = _get_clip(path, task_number, task)
        for annotation in annotations:
            clip_events, clip_tags = _convert_annotation(path, annotation, options)
            previous = events.setdefault(clip, clip_events), tags.setdefault(clip, clip_tags)
            if previous != (clip_events, clip_tags):
                raise HarnessError(
                    f"{path}, task {task_number}: '{clip}' has several annotations that differ. "
                    "Delete all but one in Label Studio, or mark one as the ground truth."
                )
    format_name = "Label Studio export"
    if not events:
        raise HarnessError(f"{path} has no annotated task. Predictions are not read as labels.")
    if any(tags.values()) and not any(events.values()):
        return Labels.from_tags(format_name, path, tags)
    return Labels.from_events(format_name, Events.from_clips(events, source=str(path)), options)


def _convert_annotation(
    path: Path, annotation: _Annotation, options: LabelOptions
) -> tuple[list[Event], list[str]]:
    # A region appears once for each control, such as its labels and its choices.
    names_by_span: dict[tuple[float, float], dict[str, list[str]]] = {}
    tags = []
    for region in (result.value for result in annotation.result):
        choices = region.choices + [name for branch in region.taxonomy for name in branch[-1:]]
        if region.start is None and region.end is None:
            tags += choices + region.labels
            continue
        # `Events` rejects NaN, with a message that names the clip.
        start, end = (nan if time is None else time for time in (region.start, region.end))
        names = names_by_span.setdefault((start, end), {"labels": [], "choices": []})
        names["labels"] += region.labels
        names["choices"] += choices
    events = []
    for (onset, offset), names in names_by_span.items():
        control = options.columns.get("label", "").lower()
        if control not in names:
            control = "choices" if names["choices"] else "labels"
            if names["choices"] and set(map(str.lower, names["labels"])) - _PLACEHOLDER_LABELS:
                raise HarnessError(
                    f"{path}: a region has the labels {names['labels']} and the choices "
                    f"{names['choices']}. Set label_column (--label-column) to `labels` or "
                    "`choices`, whichever holds the classes."
                )
        events += [Event(onset, offset, label.strip()) for label in names[control] or [""]]
    return sorted(events), sorted(tags)


def _get_clip(path: Path, task_number: int, task: _Task) -> str:
    for url in task.data.values():
        if isinstance(url, str):
            prefix = _UPLOAD_PREFIX.match(url) or _URL_PREFIX.match(url)
            name = unquote(url[prefix.end() :].partition("?")[0] if prefix else url)
            if has_audio_suffix(name):
                return name
    raise HarnessError(f"{path}, task {task_number}: no value under `data` names an audio file.")
