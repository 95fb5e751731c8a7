"""Segment-based metrics, as sed_eval computes them."""

from dataclasses import dataclass, replace

import numpy as np

from harness.scoring.analysis.counts import CountMetric, Counts, Matching
from harness.scoring.arrays import Floats, expand_ranges
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import check_range
from harness.scoring.output import Output
from harness.scoring.spans import find_overlaps, get_cell_spans
from harness.tables import Events


@dataclass(frozen=True, kw_only=True)
class SegmentF1(CountMetric):
    """F1 over segments of `seconds`. A class is active in every segment that its events touch."""

    seconds: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, 1e-3, 1e6, "seconds")

    def describe_criterion(self) -> str:
        return f"activity in segments of {self.seconds:g} s"

    def count_matches(self, truth: Truth, output: Output) -> Counts:
        """Count whole runs of segments, so that memory does not depend on a clip's length."""
        reference = self._snap_to_segments(truth.events, truth)
        detections = self._snap_to_segments(output.events, truth)
        event, _, shared_seconds = find_overlaps(
            get_cell_spans(reference), get_cell_spans(detections)
        )
        true_positives = reference.take(event).tally(self._count_segments(shared_seconds))
        reference_counts, detection_counts = (
            events.tally(self._count_segments(events.offset - events.onset))
            for events in (reference, detections)
        )
        return Counts(
            true_positives, detection_counts - true_positives, reference_counts - true_positives
        )

    def match_detections(self, truth: Truth, output: Output) -> Matching:
        reference = self._list_segments(truth.events, truth)
        detections = self._list_segments(output.events, truth)
        event, detection, _ = find_overlaps(get_cell_spans(reference), get_cell_spans(detections))
        return Matching.from_pairs(reference, detections, (event, detection))

    def _snap_to_segments(self, events: Events, truth: Truth) -> Events:
        """Extend `events` to segment boundaries, and merge those that then overlap."""
        start, stop = np.floor(events.onset / self.seconds), np.ceil(events.offset / self.seconds)
        # A point on a boundary belongs to the segment that starts there, unless the clip ends.
        is_on_boundary = (start == stop) & truth.has_point_labels[events.label]
        start -= is_on_boundary & (start > 0) & (events.onset >= truth.seconds[events.clip])
        stop = np.where(is_on_boundary, start + 1, stop)
        return replace(events, onset=start * self.seconds, offset=stop * self.seconds).merged()[0]

    def _list_segments(self, events: Events, truth: Truth) -> Events:
        """Return one event per active segment."""
        runs = self._snap_to_segments(events, truth)
        start, stop = (self._count_segments(t).astype(np.intp) for t in (runs.onset, runs.offset))
        run, segment = expand_ranges(start, stop)
        onset, offset = np.array([segment, segment + 1], dtype=np.float64) * self.seconds
        return replace(runs.take(run), onset=onset, offset=offset)

    def _count_segments(self, lengths: Floats) -> Floats:
        return np.rint(lengths / self.seconds)


@dataclass(frozen=True, kw_only=True)
class SegmentPrecision(SegmentF1):
    """Precision over segments, with the options of `segment_f1`."""

    statistic = "precision"


@dataclass(frozen=True, kw_only=True)
class SegmentRecall(SegmentF1):
    """Recall over segments, with the options of `segment_f1`."""

    statistic = "recall"
