"""Combines the labels of several files or sheets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from harness.errors import HarnessError
from harness.tables.events import Events
from harness.tables.label_types import Attribute, Labels

_RAVEN_TABLE_NUMBER = re.compile(r"\.table\.\d+\.", re.IGNORECASE)


def select_distinct(parts: Mapping[Path, Labels]) -> dict[Path, Labels]:
    """Return `parts` without exact copies, and reject parts that cannot be combined.

    Two files that label one clip differently may be a draft and its correction, so they are an
    error, unless they are Raven's numbered tables of one recording.
    """
    path_by_kind = {labels.events is None: path for path, labels in parts.items()}
    if len(path_by_kind) > 1:
        raise HarnessError(
            f"{path_by_kind[False]} has event times, but {path_by_kind[True]} has only tags. Keep "
            "them in separate directories, or list each as its own source in the data set file."
        )
    distinct: dict[Path, Labels] = {}
    path_by_clip: dict[str, Path] = {}
    for path, labels in parts.items():
        clip = next((clip for clip in labels.clips if clip in path_by_clip), None)
        if clip is not None:
            other = path_by_clip[clip]
            if _get_contents(labels) == _get_contents(parts[other]):
                continue
            if not all(_RAVEN_TABLE_NUMBER.search(file.name) for file in (path, other)):
                raise HarnessError(
                    f"Both {other} and {path} label '{clip}', and they differ. Join them, remove "
                    "one, or list one under `exclude` (`--exclude` in `harness data init`)."
                )
        distinct[path] = labels
        path_by_clip.update(dict.fromkeys(labels.clips, path))
    return distinct


def _get_contents(labels: Labels) -> object:
    if labels.events is None:
        return labels.tags, labels.annotated
    return [
        {clip: sorted(clip_events) for clip, clip_events in events.by_clip().items()}
        for events in (labels.events, labels.unknown, labels.rejected)
        if events is not None
    ]


def merge_attributes(parts: Iterable[Labels]) -> dict[str, Attribute]:
    """Return the `attributes` of all `parts`. For a clip in several, the last one's count."""
    values: dict[str, dict[str, set[str]]] = defaultdict(dict)
    attributes = {}
    for part in parts:
        for role, attribute in part.attributes.items():
            values[role].update(attribute.values)
            attributes[role] = Attribute(attribute.column, values[role])
    return attributes


def merge_labels(source: Path, parts: Mapping[Path, Labels]) -> Labels:
    """Return the labels of one or more `parts` as one. `source` names it in error messages."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    distinct = list(select_distinct(parts).values())
    merged = Labels(
        " and ".join(dict.fromkeys(part.format_name for part in distinct)),
        annotated={clip: classes for part in distinct for clip, classes in part.annotated.items()},
        attributes=merge_attributes(distinct),
        is_model_output=any(part.is_model_output for part in distinct),
        names_clips=all(part.names_clips for part in distinct),
        notes=tuple(note for part in distinct for note in part.notes),
    )
    events = [part.events for part in distinct if part.events is not None]
    if not events:
        tags = {clip: tags for part in distinct for clip, tags in (part.tags or {}).items()}
        return replace(merged, tags=tags)
    rejected = [part.rejected for part in distinct if part.rejected is not None]
    merged = replace(merged, rejected=Events.concatenate(rejected) if rejected else None)
    unknown = Events.concatenate([part.unknown for part in distinct], str(source))
    return replace(merged, events=Events.concatenate(events, str(source)), unknown=unknown)
