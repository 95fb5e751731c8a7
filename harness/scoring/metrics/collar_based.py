"""Collar-based event metrics (Mesaros, Heittola and Virtanen, 2016), as sed_eval computes them."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from harness.errors import HarnessError
from harness.scoring.analysis.counts import CountMetric, Matching
from harness.scoring.arrays import Indices, safe_divide
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import AveragedMetric, Score, Weights, average_ratio, check_range
from harness.scoring.metrics.matching import find_greedy_matching, find_maximum_matching
from harness.scoring.output import Output
from harness.scoring.spans import Spans, find_points_within
from harness.tables import Events


@dataclass(frozen=True, kw_only=True)
class _CollarMetric(AveragedMetric):
    collar: float = 0.2
    offset_fraction: float = 0.2
    match: Literal["both", "onset", "offset"] = "both"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, 0, 1e6, "collar")
        check_range(self, 0, 1, "offset_fraction")
        if self.match not in ("both", "onset", "offset"):
            raise HarnessError(f"match must be both, onset or offset, not '{self.match}'.")

    def describe_criterion(self) -> str:
        collar = f"a {self.collar * 1000:g} ms collar"
        if self.match == "onset":
            return f"onsets within {collar}"
        ends = "onsets and offsets" if self.match == "both" else "offsets"
        if not self.offset_fraction:
            return f"{ends} within {collar}"
        percentage = f"{self.offset_fraction * 100:g}%"
        return f"{ends} within {collar} (for offsets, {percentage} of the event's length if longer)"

    def match_detections(self, truth: Truth, output: Output) -> Matching:
        candidates = self._find_candidates(truth.events, output.events, same_class=True)
        return Matching.from_pairs(truth.events, output.events, find_maximum_matching(*candidates))

    def find_confusion_candidates(
        self, reference: Events, detections: Events
    ) -> tuple[Indices, Indices]:
        return self._find_candidates(reference, detections, same_class=False)

    def _find_candidates(
        self, reference: Events, detections: Events, *, same_class: bool
    ) -> tuple[Indices, Indices]:
        """Return the sorted index pairs `(event, detection)` that lie within the collars."""
        lengths = reference.offset - reference.onset
        offset_collar = np.maximum(self.collar, self.offset_fraction * lengths)
        by_offset = self.match == "offset"
        centre = reference.offset if by_offset else reference.onset
        # Slightly too wide: the comparisons below decide, with sed_eval's exact arithmetic.
        radius = (offset_collar if by_offset else self.collar) + 1e-6
        event, detection = find_points_within(
            detections.cell if same_class else detections.clip,
            detections.offset if by_offset else detections.onset,
            Spans(
                reference.cell if same_class else reference.clip, centre - radius, centre + radius
            ),
        )
        is_within = np.ones(len(event), dtype=bool)
        if self.match != "offset":
            is_within &= np.abs(reference.onset[event] - detections.onset[detection]) <= self.collar
        if self.match != "onset":
            offset_error = np.abs(reference.offset[event] - detections.offset[detection])
            is_within &= offset_error <= offset_collar[event]
        event, detection = event[is_within], detection[is_within]
        order = np.lexsort((detection, event))
        return event[order], detection[order]


@dataclass(frozen=True, kw_only=True)
class EventF1(_CollarMetric, CountMetric):
    """F1 of events matched one to one within collars.

    Onsets may differ by `collar` seconds; offsets by the larger of `collar` and `offset_fraction`
    of the reference event's length. `match` says which ends must agree.
    """


@dataclass(frozen=True, kw_only=True)
class EventPrecision(EventF1):
    """The fraction of detections that match a reference event, with the options of `event_f1`."""

    statistic = "precision"


@dataclass(frozen=True, kw_only=True)
class EventRecall(EventF1):
    """The fraction of reference events that a detection matches, with the options of `event_f1`."""

    statistic = "recall"


@dataclass(frozen=True, kw_only=True)
class EventErrorRate(_CollarMetric):
    """Deletions and insertions per reference event; lower is better.

    The collars are those of `event_f1`. In the micro average, a detection of the wrong class at
    the right time is one error (a substitution), not two.
    """

    lower_is_better: ClassVar[bool] = True

    def score(self, truth: Truth, output: Output, weights: Weights) -> Score:
        matching = self.match_detections(truth, output)
        deletions = matching.reference.take(~matching.is_detected)
        insertions = matching.detections.take(~matching.is_correct)
        reference_counts = weights @ truth.events.tally()
        errors = weights @ (deletions.tally() + insertions.tally())
        if self.average == "macro":
            return average_ratio(truth, errors, reference_counts, reference_counts, "macro")
        substituted = find_greedy_matching(*self.find_confusion_candidates(deletions, insertions))
        substitutions = weights[:, deletions.clip[substituted]].sum(axis=1)
        values = safe_divide(errors.sum(axis=1) - substitutions, reference_counts.sum(axis=1))
        per_class = safe_divide(errors[0], reference_counts[0])
        return Score.from_rows(values, truth.classes, per_class, reference_counts[0] > 0)
