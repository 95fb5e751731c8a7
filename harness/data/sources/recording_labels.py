"""Attaches labels to recordings: checks their times, renames classes and merges overlaps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from harness.data.dataset import Recording, merge_spans
from harness.errors import format_truncated_list
from harness.scoring.spans import find_unreviewed
from harness.tables import ALL_CLASSES, Events, Labels

CONTEXT_SECONDS = 5.0
"""The audio on each side of a reviewed row that the model hears, but is not trained on."""
_ROUNDING_SECONDS = 0.01
"""An event that ends less than this after its recording is shortened without a note."""


def describe_overruns(parts: Sequence[Events], durations: Mapping[str, float]) -> list[str]:
    """Return a note on the events that `attach_labels` shortens, or no note if there are none."""
    locations = []
    for events in parts:
        ends = np.array([durations[clip] for clip in events.clips])[events.clip]
        overruns = (events.onset <= ends) & (events.offset > ends + _ROUNDING_SECONDS)
        if overruns.any():
            lines = () if events.line is None else np.unique(events.line[overruns]).tolist()
            suffix = f", line {format_truncated_list(lines)}" if lines else ""
            locations.append(f"{events.source}{suffix}")
    note = f"Events are cut at the end of their recording: {format_truncated_list(locations, 3)}."
    return [note] if locations else []


def attach_labels(
    recordings: Mapping[str, Recording], labels: Labels, classes: Mapping[str, str]
) -> tuple[list[Recording], int]:
    """Return the `recordings` with their `labels`, and the number of overlaps that were merged.

    `classes` maps each label to its class, and omits the labels to drop.
    """
    classes_by_columns = {
        columns: tuple(sorted({classes[label] for label in columns if label in classes}))
        for columns in set(labels.annotated.values())
    }
    annotated = {clip: classes_by_columns[columns] for clip, columns in labels.annotated.items()}
    if labels.events is None:
        tags = {
            name: tuple(sorted({classes[tag] for tag in clip_tags if tag in classes}))
            for name, clip_tags in (labels.tags or {}).items()
        }
        return [
            replace(recording, tags=tags[name], annotated=annotated.get(name))
            for name, recording in recordings.items()
        ], 0
    events = _cut_at_end(labels.events.rename_classes(classes), recordings)
    unknown = labels.unknown.rename_classes({**classes, ALL_CLASSES: ALL_CLASSES})
    merged, merge_count = events.merged()
    merged_by_clip, unmerged_by_clip = merged.group_by_clip(), events.group_by_clip()
    unknown_by_clip = _cut_at_end(unknown, recordings).merged()[0].group_by_clip()
    rejected_by_clip = {}
    if labels.rejected is not None:
        rejected = _cut_at_end(labels.rejected.rename_classes(classes), recordings)
        rejected_by_clip = rejected.group_by_clip()
    labelled = []
    for name, recording in recordings.items():
        has_overlaps = len(unmerged_by_clip[name]) > len(merged_by_clip[name])
        labelled.append(
            replace(
                recording,
                events=tuple(sorted(merged_by_clip[name])),
                unmerged_events=tuple(sorted(unmerged_by_clip[name])) if has_overlaps else (),
                unknown=tuple(sorted(unknown_by_clip[name])),
                annotated=annotated.get(name),
                rejected=tuple(rejected_by_clip[name]) if name in rejected_by_clip else None,
            )
        )
    return labelled, merge_count


def crop_to_reviewed(recording: Recording) -> list[Recording]:
    """Return the spans around a recording's verdicts, in which all else is unknown.

    A recording whose labels are not verdicts stays whole.
    """
    if recording.rejected is None:
        return [recording]
    duration, rows = recording.audio.duration, [*(recording.events or ()), *recording.rejected]
    spans = merge_spans(
        (max(0, row.onset - CONTEXT_SECONDS), min(duration, row.offset + CONTEXT_SECONDS))
        for row in rows
    )
    clips = []
    for span in spans:
        clip = recording if span == (0, duration) else recording.crop(*span)
        reviewed = [*(clip.events or ()), *(clip.rejected or ())]
        unknown = tuple(find_unreviewed(reviewed, clip.audio.duration))
        annotated = tuple(sorted({row.event_label for row in reviewed}))
        clips.append(replace(clip, unknown=unknown, annotated=annotated))
    return clips


def _cut_at_end(events: Events, recordings: Mapping[str, Recording]) -> Events:
    ends = np.array([recordings[clip].audio.duration for clip in events.clips])[events.clip]
    onset, offset = np.minimum(events.onset, ends), np.minimum(events.offset, ends)
    # An annotator's rating is no part of the ground truth.
    return replace(events, onset=onset, offset=offset, confidence=None)
