"""Intersection-based metrics at one operating point, as psds_eval computes them."""

from dataclasses import dataclass

import numpy as np

from harness.scoring.analysis.counts import CountMetric, Matching
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import check_range
from harness.scoring.metrics.criteria import Criteria, ReferenceEvents
from harness.scoring.metrics.sweeps import sweep_points
from harness.scoring.output import Output


@dataclass(frozen=True, kw_only=True)
class IntersectionF1(CountMetric):
    """F1 by overlap, however many fragments an event is detected in.

    A detection is a false positive unless events of its class cover the fraction `dtc` of it. An
    event is a true positive if the remaining detections cover the fraction `gtc` of it.
    """

    dtc: float = 0.5
    gtc: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, 0, 1, "dtc", "gtc")

    def describe_criterion(self) -> str:
        return f"events by intersection (DTC {self.dtc:g}, GTC {self.gtc:g})"

    def match_detections(self, truth: Truth, output: Output) -> Matching:
        reference = ReferenceEvents(truth)
        criteria = Criteria(self.dtc, self.gtc, cttc=None, exact=False)
        detections = reference.prepare_detections(output.events)
        is_detected = np.zeros(len(reference.events), dtype=bool)
        is_correct, is_counted = np.zeros((2, len(detections)), dtype=bool)
        for label, sweep in enumerate(sweep_points([detections])):
            outcomes = criteria.classify(reference, label, sweep)
            is_detected[np.flatnonzero(reference.events.label == label)[outcomes.events]] = True
            rows = np.flatnonzero(detections.label == label)
            is_correct[rows] = outcomes.is_relevant
            is_counted[rows] = outcomes.is_relevant | outcomes.is_false_positive
        return Matching(
            reference.events, detections.take(is_counted), is_detected, is_correct[is_counted]
        )


@dataclass(frozen=True, kw_only=True)
class IntersectionPrecision(IntersectionF1):
    """Detected events over detected events plus false positives, as in `intersection_f1`."""

    statistic = "precision"


@dataclass(frozen=True, kw_only=True)
class IntersectionRecall(IntersectionF1):
    """The fraction of reference events that are detected, as in `intersection_f1`."""

    statistic = "recall"
