"""Per-class precision-recall curves over the decision threshold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from harness.errors import HarnessError
from harness.scoring.alignment import align_output
from harness.scoring.analysis.counts import CountMetric, Counts
from harness.scoring.arrays import Floats
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.clip_based import TagF1
from harness.scoring.metrics.collar_based import EventF1
from harness.scoring.metrics.sweeps import sweep_scores
from harness.scoring.output import Output
from harness.tables import Events

DEFAULT_THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurves:
    """The counts `[thresholds, classes]` when a frame is active if `score > threshold`."""

    classes: tuple[str, ...]
    thresholds: Floats
    """[thresholds], ascending."""
    true_positives: Floats
    false_positives: Floats
    reference_counts: Floats
    """[classes]"""

    @property
    def precision(self) -> Floats:
        """`[thresholds, classes]`; 0 where nothing is detected."""
        return self._counts.compute_statistic("precision")

    @property
    def recall(self) -> Floats:
        """`[thresholds, classes]`; 0 for a class without reference events."""
        return self._counts.compute_statistic("recall")

    @property
    def f1(self) -> Floats:
        """`[thresholds, classes]`"""
        return self._counts.compute_statistic("f1")

    @property
    def _counts(self) -> Counts:
        false_negatives = self.reference_counts - self.true_positives
        return Counts(self.true_positives, self.false_positives, false_negatives)


def compute_precision_recall_curves(
    truth: Truth,
    output: Output,
    metric: CountMetric | None = None,
    thresholds: ArrayLike | None = None,
) -> PrecisionRecallCurves:
    """Count each class's outcomes at each threshold, in one pass over the frame scores.

    Args:
        truth: The labels.
        output: An output with frame scores. Its classes come first in the result.
        metric: The matching criterion; by default `EventF1()`, or `TagF1()` for weak labels.
        thresholds: By default 0.01, 0.02, ..., 0.99. They are sorted, and duplicates removed.
    """
    truth, output = align_output(truth, output)
    scores = output.scores
    if scores is None:
        raise HarnessError("Precision-recall curves need an output with frame scores.")
    metric = metric or (EventF1() if truth.has_times else TagF1())
    if not metric.applies(truth, output):
        raise HarnessError(f"{type(metric).__name__} needs event times, but the labels are weak.")
    grid = np.unique(DEFAULT_THRESHOLDS if thresholds is None else np.asarray(thresholds, float))

    columns = []
    for label in range(len(truth.classes)):
        spans, top, bottom = sweep_scores(scores, scores.get_class_scores(label), -np.inf, grid)
        columns.append((*spans, np.full(len(top), label), top, bottom))
    clip, onset, offset, labels, top, bottom = map(np.concatenate, zip(*columns, strict=True))
    detections = Events(truth.clips, truth.classes, clip, labels, onset, offset)

    totals = []
    for level in range(1, len(grid) + 1):
        events = detections.take(np.flatnonzero((bottom < level) & (level <= top)))
        totals.append(metric.count_matches(truth, Output(events=events)).sum_rows())
    counts = Counts(*map(np.array, zip(*totals, strict=True)))
    return PrecisionRecallCurves(
        truth.classes,
        grid,
        counts.true_positives,
        counts.false_positives,
        counts.reference_counts[0],
    )
