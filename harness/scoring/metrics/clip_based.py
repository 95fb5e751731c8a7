"""Clip-level metrics: which classes occur in a clip, at any time."""

from dataclasses import dataclass, replace

import numpy as np

from harness.scoring.analysis.counts import CountMetric, Matching
from harness.scoring.arrays import Floats, Indices, Mask, find_run_ends, safe_divide
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import AveragedMetric, Score, Weights
from harness.scoring.output import Output
from harness.tables import Events


@dataclass(frozen=True, kw_only=True)
class TagF1(CountMetric):
    """F1 of clip tags. A clip is tagged with every class that is detected in it."""

    def applies(self, truth: Truth, output: Output) -> bool:
        return output.has_events

    def describe_criterion(self) -> str:
        return "the classes present in each clip"

    def match_detections(self, truth: Truth, output: Output) -> Matching:
        reference, detections = _reduce_to_tags(truth.events), _reduce_to_tags(output.events)
        _, event, detection = np.intersect1d(
            reference.cell, detections.cell, assume_unique=True, return_indices=True
        )
        return Matching.from_pairs(reference, detections, (event, detection))


@dataclass(frozen=True, kw_only=True)
class TagPrecision(TagF1):
    """The fraction of detected clip tags that are labelled."""

    statistic = "precision"


@dataclass(frozen=True, kw_only=True)
class TagRecall(TagF1):
    """The fraction of labelled clip tags that are detected."""

    statistic = "recall"


def _reduce_to_tags(events: Events) -> Events:
    """Return one point at 0 s per clip and class, with the highest confidence of its events."""
    if events.confidence is not None:
        events = events.take(np.argsort(-events.confidence))
    tags = events.take(np.unique(events.cell, return_index=True)[1])
    return replace(tags, onset=np.zeros(len(tags)), offset=np.zeros(len(tags)))


@dataclass(frozen=True, kw_only=True)
class TagMap(AveragedMetric):
    """Mean average precision of clip tags, ranking the clips by their highest frame score."""

    def applies(self, truth: Truth, output: Output) -> bool:
        return output.scores is not None

    def score(self, truth: Truth, output: Output, weights: Weights) -> Score:
        scores = output.scores
        assert scores is not None
        labels = range(len(truth.classes))
        peaks = np.column_stack(
            [scores.max_per_clip(scores.get_class_scores(label)) for label in labels]
        )
        is_tagged = truth.events.tally() > 0

        def compute_precision(clip: Indices, label: Indices | int) -> Floats:
            return _compute_average_precision(
                peaks[clip, label], is_tagged[clip, label], clip, weights
            )

        per_class = np.column_stack(
            [compute_precision(np.flatnonzero(truth.counted[:, label]), label) for label in labels]
        )
        is_labelled = weights @ is_tagged > 0
        if self.average == "micro":
            values = compute_precision(*np.nonzero(truth.counted))
        else:
            values = safe_divide(per_class.sum(axis=1), is_labelled.sum(axis=1))
        return Score.from_rows(values, truth.classes, per_class[0], is_labelled[0])


def _compute_average_precision(
    scores: Floats, is_tagged: Mask, clip: Indices, weights: Weights
) -> Floats:
    """Return one value per row of `weights`. Tied scores share a threshold, as in scikit-learn."""
    order = np.argsort(-scores)
    clip, ends = clip[order], find_run_ends(scores[order])
    positives = np.flatnonzero(is_tagged[order])
    last_tied = ends[np.searchsorted(ends, positives)]
    last_tied_positive = np.searchsorted(positives, last_tied, side="right") - 1
    values = []
    for rows in np.array_split(weights, min(len(weights), 1 + len(weights) * len(clip) // 2**20)):
        ranked_weights = rows.take(clip, axis=1)
        true_positives = ranked_weights[:, positives]
        precision = safe_divide(
            true_positives.cumsum(axis=1)[:, last_tied_positive],
            ranked_weights.cumsum(axis=1)[:, last_tied],
        )
        values.append(
            safe_divide((true_positives * precision).sum(axis=1), true_positives.sum(axis=1))
        )
    return np.concatenate(values)
