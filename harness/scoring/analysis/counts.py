"""Precision, recall and F1 from the counts of any matching criterion."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from harness.scoring.arrays import Floats, Indices, Mask, safe_divide
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import AveragedMetric, Score, Weights, average_ratio
from harness.scoring.output import Output
from harness.scoring.spans import find_overlaps, get_clip_spans, widen_points
from harness.tables import Events

Statistic = Literal["precision", "recall", "f1"]
STATISTICS: tuple[Statistic, ...] = ("precision", "recall", "f1")

CountSummary = dict[str, Any]
"""JSON with the keys `criterion`, `macro`, `micro` and `per_class`; see `summarize_counts`."""


class Counts(NamedTuple):
    """Three arrays of one shape, whose last axis is the class."""

    true_positives: Floats
    false_positives: Floats
    false_negatives: Floats

    @property
    def reference_counts(self) -> Floats:
        return self.true_positives + self.false_negatives

    def get_fraction(self, statistic: Statistic) -> tuple[Floats, Floats]:
        """Return the numerator and denominator of `statistic`."""
        if statistic == "recall":
            return self.true_positives, self.reference_counts
        detection_counts = self.true_positives + self.false_positives
        if statistic == "precision":
            return self.true_positives, detection_counts
        return 2 * self.true_positives, self.reference_counts + detection_counts

    def compute_statistic(self, statistic: Statistic) -> Floats:
        """Return `statistic` elementwise, or 0 where its denominator is 0."""
        return safe_divide(*self.get_fraction(statistic))

    def sum_rows(self) -> "Counts":
        """Sum over the first axis."""
        return Counts(*(array.sum(axis=0) for array in self))


class Matching(NamedTuple):
    """The units that a criterion counts (events, segments or tags), and their outcomes."""

    reference: Events
    detections: Events
    is_detected: Mask
    """[reference] False for a false negative."""
    is_correct: Mask
    """[detections] False for a false positive."""
    pairs: tuple[Indices, Indices] | None = None
    """Indices into `reference` and `detections`, if the criterion pairs them one to one."""

    @classmethod
    def from_pairs(
        cls, reference: Events, detections: Events, pairs: tuple[Indices, Indices]
    ) -> "Matching":
        is_detected = np.bincount(pairs[0], minlength=len(reference)) > 0
        is_correct = np.bincount(pairs[1], minlength=len(detections)) > 0
        return cls(reference, detections, is_detected, is_correct, pairs)


@dataclass(frozen=True, kw_only=True)
class CountMetric(AveragedMetric, ABC):
    """Precision, recall or F1 under a matching criterion that the subclass defines.

    Every method takes a truth and an output that `align_output` returned.
    """

    statistic: ClassVar[Statistic] = "f1"

    @abstractmethod
    def describe_criterion(self) -> str:
        """Return the criterion and its tolerances as a phrase for a caption."""

    @abstractmethod
    def match_detections(self, truth: Truth, output: Output) -> Matching:
        """Return the outcome of each reference unit and each detected unit."""

    def count_matches(self, truth: Truth, output: Output) -> Counts:
        """Return the counts `[clips, classes]`."""
        matching = self.match_detections(truth, output)
        return Counts(
            matching.reference.tally(matching.is_detected),
            matching.detections.tally(~matching.is_correct),
            matching.reference.tally(~matching.is_detected),
        )

    def find_confusion_candidates(
        self, reference: Events, detections: Events
    ) -> tuple[Indices, Indices]:
        """Return the index pairs that coincide in time, whatever their classes."""
        overlaps = find_overlaps(
            get_clip_spans(widen_points(reference)), get_clip_spans(widen_points(detections))
        )
        return overlaps.first, overlaps.second

    def score(self, truth: Truth, output: Output, weights: Weights) -> Score:
        totals = Counts(*(weights @ array for array in self.count_matches(truth, output)))
        numerator, denominator = totals.get_fraction(self.statistic)
        return average_ratio(truth, numerator, denominator, totals.reference_counts, self.average)


def summarize_counts(
    truth: Truth, output: Output, metrics: Mapping[str, object]
) -> dict[str, CountSummary]:
    """Return precision, recall, F1 and counts for each `CountMetric` among `metrics`.

    `truth` and `output` are aligned. `per_class` lists every class. `macro` averages the classes
    that have reference events, and `micro` pools the counts of all classes.
    """
    summaries = {}
    for name, metric in metrics.items():
        if isinstance(metric, CountMetric) and metric.applies(truth, output):
            counts = metric.count_matches(truth, output).sum_rows()
            is_labelled = counts.reference_counts > 0
            class_weights = safe_divide(is_labelled, is_labelled.sum())
            summaries[name] = {
                "criterion": metric.describe_criterion(),
                "macro": {
                    statistic: float(counts.compute_statistic(statistic) @ class_weights)
                    for statistic in STATISTICS
                },
                "micro": _serialize_counts(counts.sum_rows()),
                "per_class": {
                    class_name: _serialize_counts(Counts(*(array[label] for array in counts)))
                    for label, class_name in enumerate(truth.classes)
                },
            }
    return summaries


def _serialize_counts(counts: Counts) -> dict[str, float]:
    statistics: dict[str, float] = {key: float(counts.compute_statistic(key)) for key in STATISTICS}
    return statistics | {key: int(count) for key, count in counts._asdict().items()}


def average_summaries(summaries: Sequence[Any]) -> Any:
    """Return the mean of each number in `summarize_counts` results of several seeds or folds."""
    first = summaries[0]
    if len(summaries) == 1 or isinstance(first, str):
        return first
    if not isinstance(first, dict):
        return fmean(summaries)
    shared_keys = [key for key in first if all(key in summary for summary in summaries)]
    return {key: average_summaries([summary[key] for summary in summaries]) for key in shared_keys}
