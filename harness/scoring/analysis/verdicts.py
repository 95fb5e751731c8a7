"""Error analysis: the verdict on each detection and each missed event, and its cause."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.scoring.analysis.counts import CountMetric, Matching
from harness.scoring.arrays import Floats, Indices, expand_ranges, safe_divide
from harness.scoring.frame_scores import FrameScores
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.clip_based import TagF1
from harness.scoring.metrics.collar_based import EventF1
from harness.scoring.metrics.matching import find_maximum_matching
from harness.scoring.output import Output
from harness.scoring.spans import (
    POINT_TOLERANCE_SECONDS,
    find_overlaps,
    get_cell_spans,
    widen_points,
)
from harness.tables import Events

NO_CLASS = -1


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One row per detection, then one per missed reference event. Each array has one value a row.

    Under a segment-based or tagging criterion, the rows are segments or tags, not events.
    """

    events: Events
    """Its `confidence` is NaN where the output has none."""
    verdict: NDArray[np.str_]
    """`true_positive`, `false_positive` or `false_negative`."""
    cause: NDArray[np.str_]
    """For an error: `confusion`, `timing`, `insertion` or `deletion`. Otherwise empty."""
    confused_label: Indices
    """The class on the other side of a confusion, or `NO_CLASS`."""
    timing_errors: Floats
    """[rows, 2] detected minus reference onset and offset in seconds; NaN without a counterpart."""
    true_positive_counts: Floats
    """[classes] the number of detected reference events."""

    def compute_confusion_matrix(self, labels: Indices) -> Floats:
        """Return the counts `[reference, detected]` for `labels`, other classes, and no class.

        The diagonal has the true positives of `labels`, the last column the false negatives that
        are no confusion, and the last row such false positives.
        """
        size = len(labels) + 2
        index = np.full(len(self.events.classes) + 1, size - 2)
        index[labels], index[NO_CLASS] = np.arange(len(labels)), size - 1
        own_index, other_index = index[self.events.label], index[self.confused_label]
        matrix = np.zeros((size, size))
        np.add.at(matrix, (index[:-1], index[:-1]), self.true_positive_counts)
        is_missed = self.verdict == "false_negative"
        np.add.at(matrix, (own_index[is_missed], other_index[is_missed]), 1)
        np.add.at(
            matrix[-1], own_index, (self.verdict == "false_positive") & (other_index == size - 1)
        )
        return matrix


def select_criterion(truth: Truth, output: Output, metrics: Mapping[str, object]) -> CountMetric:
    """Return the first `CountMetric` in `metrics` that applies, or else the default for `truth`."""
    for metric in metrics.values():
        if isinstance(metric, CountMetric) and metric.applies(truth, output):
            return metric
    return EventF1() if truth.has_times else TagF1()


def compute_verdicts(truth: Truth, output: Output, metric: CountMetric) -> Verdicts:
    """Classify the detections and misses of an aligned `output` under `metric`'s criterion."""
    matching = metric.match_detections(truth, output)
    reference, detections = matching.reference, matching.detections
    missed = np.flatnonzero(~matching.is_detected)
    misses = reference.take(missed)

    confused_event, confused_detection = _find_confusions(matching, metric)
    confused_label = np.full(len(detections) + len(misses), NO_CLASS)
    confused_label[confused_detection] = reference.label[confused_event]
    miss_rows = len(detections) + np.searchsorted(missed, confused_event)
    confused_label[miss_rows] = detections.label[confused_detection]

    counterparts = _find_counterparts(detections, reference)
    if matching.pairs is not None:
        counterparts[matching.pairs[1]] = matching.pairs[0]
    timing_errors = np.vstack(
        (
            -_subtract_times(reference, counterparts, detections),
            _subtract_times(detections, _find_counterparts(misses, detections), misses),
        )
    )

    verdict = np.append(
        np.where(matching.is_correct, "true_positive", "false_positive"),
        np.full(len(misses), "false_negative"),
    )
    causes = {
        "": verdict == "true_positive",
        "confusion": confused_label != NO_CLASS,
        "timing": ~np.isnan(timing_errors[:, 0]),
        "insertion": verdict == "false_positive",
    }
    columns: dict[str, Any] = {
        name: np.append(getattr(detections, name), getattr(misses, name))
        for name in ("clip", "label", "onset", "offset")
    }
    confidence = np.full(len(verdict), np.nan)
    if detections.confidence is not None:
        confidence[: len(detections)] = detections.confidence
    if output.scores is not None:
        confidence[len(detections) :] = _score_misses(output.scores, misses, metric)
    return Verdicts(
        Events(truth.clips, truth.classes, **columns, confidence=confidence),
        verdict,
        np.select(list(causes.values()), list(causes), "deletion"),
        confused_label,
        timing_errors,
        np.bincount(reference.label, matching.is_detected, len(truth.classes)).astype(np.float64),
    )


def compute_timing_errors(truth: Truth, output: Output) -> Floats:
    """Return `[events, 2]`: the detected minus the reference onset and offset, in seconds.

    Each reference event is compared with the detection of its class that overlaps it most,
    whether or not a criterion accepts the pair. Events without such a detection are left out.
    """
    counterparts = _find_counterparts(truth.events, output.events)
    return _subtract_times(output.events, counterparts, truth.events)[counterparts >= 0]


def _find_confusions(matching: Matching, metric: CountMetric) -> tuple[Indices, Indices]:
    """Pair false negatives one to one with coinciding false positives of other classes."""
    missed, incorrect = np.flatnonzero(~matching.is_detected), np.flatnonzero(~matching.is_correct)
    event, detection = metric.find_confusion_candidates(
        matching.reference.take(missed), matching.detections.take(incorrect)
    )
    event, detection = missed[event], incorrect[detection]
    classes_differ = matching.reference.label[event] != matching.detections.label[detection]
    return find_maximum_matching(event[classes_differ], detection[classes_differ])


def _find_counterparts(events: Events, others: Events) -> Indices:
    """Return for each event the one of `others` of its class that overlaps it most, or -1."""
    event, other, seconds = find_overlaps(
        *(get_cell_spans(widen_points(side, POINT_TOLERANCE_SECONDS)) for side in (events, others))
    )
    order = np.lexsort((other, -seconds))
    overlapped, first = np.unique(event[order], return_index=True)
    counterparts = np.full(len(events), -1)
    counterparts[overlapped] = other[order[first]]
    return counterparts


def _subtract_times(others: Events, counterparts: Indices, events: Events) -> Floats:
    """Return `[events, 2]`: each counterpart's onset and offset minus the event's, or NaN."""
    other_times = np.vstack((np.column_stack((others.onset, others.offset)), [np.nan, np.nan]))
    return other_times[counterparts] - np.column_stack((events.onset, events.offset))


def _score_misses(scores: FrameScores, misses: Events, metric: CountMetric) -> Floats:
    """Return the class's mean score over each missed event, or its peak for a missed tag."""
    if isinstance(metric, TagF1):
        values = np.array(
            [
                scores.values[clip][:, label].max(initial=-np.inf)
                for clip, label in zip(misses.clip, misses.label, strict=True)
            ]
        )
    else:
        misses = widen_points(misses)
        # Complex numbers sort by real part first: by clip, then by time.
        first = np.searchsorted(
            scores.frame_clip + 1j * scores.frame_offset, misses.clip + 1j * misses.onset, "right"
        )
        stop = np.searchsorted(
            scores.frame_clip + 1j * scores.frame_onset, misses.clip + 1j * misses.offset
        )
        miss, frame = expand_ranges(first, stop)
        totals = np.bincount(miss, scores.frames[frame, misses.label[miss]], len(misses))
        values = np.where(stop > first, safe_divide(totals, stop - first), np.nan)
    return np.where(np.isfinite(values), values, np.nan)
