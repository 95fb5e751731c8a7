"""Map an output onto the clips and classes of the labels, and discard what is not scored."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from harness.errors import HarnessError, format_truncated_list
from harness.scoring.arrays import Indices
from harness.scoring.frame_scores import FrameScores
from harness.scoring.ground_truth import Truth
from harness.scoring.output import Output
from harness.scoring.spans import (
    Spans,
    find_overlaps,
    find_points_within,
    get_cell_spans,
    subtract_spans,
    widen_points,
)
from harness.tables import Events
from harness.tables.events import get_name_indices
from harness.tables.names import find_classes, find_clips, get_spelling_key

_MAX_UNCOVERED_SECONDS = 0.5
_MAX_UNCOVERED_FRACTION = 0.1
"""Framing loses a little audio. The smaller of these limits, or one frame, may be unscored."""
UNIT_ERROR_RATIO = 500


def align_output(truth: Truth, output: Output) -> tuple[Truth, Output]:
    """Return both with the truth's clips, in its order, and with one list of classes.

    Where a class was not annotated, or is unknown, the output loses its events and its scores
    become `-inf`.
    """
    parts = [part for part in (output.scores, output.given_events) if part is not None]
    output_classes = [name for part in (*parts, *output.given_points) for name in part.classes]
    class_map = _match_classes(list(dict.fromkeys(output_classes)), truth)
    # The scores' class order comes first, so that their array needs no copy.
    truth = truth.with_classes(list(dict.fromkeys([*class_map.values(), *truth.classes])))
    scores, events = output.scores, output.given_events
    thresholds = np.full(len(truth.classes), np.inf)
    thresholds[: len(output.thresholds)] = output.thresholds
    return truth, Output(
        None if scores is None else _align_scores(scores, truth),
        thresholds,
        None if events is None else _align_events(events, truth, class_map),
        [_align_events(point, truth, class_map) for point in output.given_points],
    )


def _match_classes(output_classes: Sequence[str], truth: Truth) -> dict[str, str]:
    """Map each output class to the truth's name for it, or to itself if there is none."""
    indices = find_classes(output_classes, truth.classes)
    pairs = list(zip(output_classes, indices.tolist(), strict=True))
    unlabelled = [name for name, index in pairs if index < 0]
    undetected = [truth.classes[i] for i in np.setdiff1d(truth.events.label, indices)]
    spellings = set(map(get_spelling_key, truth.classes))
    # A difference in one direction is a class that is never detected, or that never occurs.
    if unlabelled and (undetected or spellings.intersection(map(get_spelling_key, unlabelled))):
        raise HarnessError(
            _format_differences("Class", "the output", undetected, unlabelled)
            + "\nUse the same spelling, or declare each class that has no labelled event "
            "(`--class NAME`; in Python, among the classes of the truth)."
        )
    return {name: name if index < 0 else truth.classes[index] for name, index in pairs}


def _match_clips(clips: Sequence[str], truth: Truth, source: str, *, require_all: bool) -> Indices:
    if clips == truth.clips:
        return np.arange(len(clips))
    indices = find_clips(clips, truth.clips)
    if (indices < 0).any() or (require_all and len(clips) < len(truth.clips)):
        missing = [truth.clips[i] for i in np.setdiff1d(np.arange(len(truth.clips)), indices)]
        unexpected = [clips[i] for i in np.flatnonzero(indices < 0)]
        hint = "\nA clip without events needs a row with only its filename in the labels."
        raise HarnessError(
            _format_differences("Clip", source, missing, unexpected)
            + (hint if unexpected and not missing else "")
        )
    return indices


def _format_differences(
    kind: str, source: str, only_labels: Sequence[str], only_output: Sequence[str]
) -> str:
    def format_names(names: Iterable[str]) -> str:
        return format_truncated_list((f"'{name}'" for name in names), 8) or "none"

    return (
        f"{kind} names differ between the labels and {source}.\n"
        f"  Only in the labels ({len(only_labels)}): {format_names(only_labels)}\n"
        f"  Only in {source} ({len(only_output)}): {format_names(only_output)}"
    )


def _align_events(events: Events, truth: Truth, class_map: dict[str, str]) -> Events:
    clip = _match_clips(events.clips, truth, events.source or "the events", require_all=False)
    label = get_name_indices([class_map[name] for name in events.classes], truth.classes, "class")
    events = replace(
        events,
        clips=truth.clips,
        classes=truth.classes,
        clip=clip[events.clip],
        label=label[events.label],
    )
    events.check_within(truth.seconds)
    if truth.annotated:
        events = events.take(truth.counted[events.clip, events.label])
    return events if truth.masked_spans is None else _mask_events(events, truth.masked_spans)


def _mask_events(events: Events, masked_spans: Spans) -> Events:
    """Remove the parts of `events` that lie in `masked_spans`."""
    event, span, _ = find_overlaps(get_cell_spans(widen_points(events)), masked_spans)
    affected = np.unique(event)
    # Each event is a group of its own, so that overlapping detections stay separate.
    remainders = subtract_spans(
        Spans(affected, events.onset[affected], events.offset[affected]),
        Spans(event, masked_spans.onset[span], masked_spans.offset[span]),
    )
    intact = np.delete(np.arange(len(events)), affected)
    return replace(
        events.take(np.append(intact, remainders.group_index)),
        onset=np.append(events.onset[intact], remainders.onset),
        offset=np.append(events.offset[intact], remainders.offset),
    )


def _align_scores(scores: FrameScores, truth: Truth) -> FrameScores:
    order = np.argsort(_match_clips(scores.clips, truth, "the scores", require_all=True))
    boundaries = [scores.boundaries[i] for i in order]
    if truth.has_times or truth.durations is not None:
        _check_coverage(truth, boundaries)
    is_masked = bool(truth.annotated) or truth.masked_spans is not None
    if (scores.clips, scores.classes) == (truth.clips, truth.classes) and not is_masked:
        return scores

    values = [scores.values[i] for i in order]
    missing_count = len(truth.classes) - len(scores.classes)
    if missing_count or is_masked:
        padding = ((0, 0), (0, missing_count))
        # The multiplication converts integer scores, which cannot hold -inf.
        values = [np.pad(array * 1.0, padding, constant_values=-np.inf) for array in values]
    aligned = FrameScores(truth.clips, truth.classes, values, boundaries)
    if truth.annotated:
        aligned.frames[~truth.counted[aligned.frame_clip]] = -np.inf
    if truth.masked_spans is not None:
        cell, onset, offset = truth.masked_spans
        clip, label = np.divmod(cell, len(truth.classes))
        centres = (aligned.frame_onset + aligned.frame_offset) / 2
        span, frame = find_points_within(aligned.frame_clip, centres, Spans(clip, onset, offset))
        aligned.frames[frame, label[span]] = -np.inf
    return aligned


def _check_coverage(truth: Truth, boundaries: Sequence[np.ndarray]) -> None:
    """Raise `HarnessError` unless the frame `boundaries` of each clip span the whole clip."""
    starts, ends, frame_counts = np.array([(t[0], t[-1], len(t) - 1) for t in boundaries]).T
    if truth.durations is None:
        truth.events.check_within(ends)
        required_ends = np.zeros(len(ends))
        np.maximum.at(required_ends, truth.events.clip, truth.events.onset)
    else:
        required_ends = truth.seconds
        shorter, longer = sorted((required_ends.sum(), ends.sum()))
        if 0 < shorter * UNIT_ERROR_RATIO < longer:
            raise HarnessError(
                f"The durations add up to {required_ends.sum():g}, but the scores cover "
                f"{ends.sum():g}. Both must be in seconds: is one in milliseconds?"
            )
    clip_seconds = np.maximum(required_ends, ends)
    tolerance = np.maximum(
        np.minimum(_MAX_UNCOVERED_SECONDS, _MAX_UNCOVERED_FRACTION * clip_seconds),
        (ends - starts) / np.maximum(frame_counts, 1),
    )
    partial = np.flatnonzero(np.maximum(starts, required_ends - ends) > tolerance + 1e-6)
    if len(partial):
        first = partial[0]
        extent = "has a label at" if truth.durations is None else "lasts"
        raise HarnessError(
            f"The scores cover only part of {len(partial)} of the {len(ends)} clips. "
            f"'{truth.clips[first]}' {extent} {required_ends[first]:g} s, but its scores run from "
            f"{starts[first]:g} to {ends[first]:g} s. Provide scores for every frame of each clip."
        )
