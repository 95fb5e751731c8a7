"""The polyphonic sound detection score (Bilen et al., 2020; exactly, Ebbers et al., 2022)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from harness.scoring.arrays import Floats, safe_divide
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import Score, Weights, check_range
from harness.scoring.metrics.criteria import Criteria, ReferenceEvents
from harness.scoring.metrics.roc import ClassCurve, Roc, combine_rocs
from harness.scoring.metrics.sweeps import ThresholdSweep, sweep_points, sweep_scores
from harness.scoring.output import Output, make_threshold_grid

_SECONDS_PER_HOUR = 3600.0
_BLOCK_SIZE = 2**22
"""Maximum number of count deltas times resamples that are summed at once."""


@dataclass(frozen=True, kw_only=True)
class Psds:
    """The area under the PSD-ROC curve, up to `max_efpr` false positives per hour.

    `dtc`, `gtc` and `cttc` are the detection, ground-truth and cross-trigger tolerance criteria, as
    fractions of a duration. `alpha_ct` weights cross-triggers, and `alpha_st` the deviation
    over classes. `exact` uses every threshold on the frame scores. Otherwise the output's operating
    points are used, or `thresholds` evenly spaced thresholds.
    """

    dtc: float = 0.5
    gtc: float = 0.5
    cttc: float = 0.3
    alpha_ct: float = 0.0
    alpha_st: float = 0.0
    max_efpr: float = 100.0
    thresholds: int = 50
    exact: bool = False

    def __post_init__(self) -> None:
        check_range(self, 0, 1, "dtc", "gtc", "cttc", "alpha_ct")
        check_range(self, 0, 1e6, "alpha_st")
        check_range(self, 1e-6, 1e9, "max_efpr")
        check_range(self, 1, 10_000, "thresholds")

    def applies(self, truth: Truth, output: Output) -> bool:
        has_sweep = output.scores is not None if self.exact else output.has_operating_points
        return has_sweep and truth.has_times and truth.durations is not None

    def score(self, truth: Truth, output: Output, weights: Weights) -> Score:
        blocks = self._iterate_rocs(truth, output, weights)
        overall, by_class = next(blocks)
        samples = [resampled.compute_area(self.max_efpr) for resampled, _ in blocks]
        return Score(
            float(overall.compute_area(self.max_efpr)[0]),
            {name: float(roc.compute_area(self.max_efpr)[0]) for name, roc in by_class.items()},
            np.concatenate(samples) if samples else None,
        )

    def compute_rocs(self, truth: Truth, output: Output) -> tuple[Roc, dict[str, Roc]]:
        """Return the overall and per-class PSD-ROC of an aligned truth and output."""
        return next(self._iterate_rocs(truth, output, np.ones((1, len(truth.clips)))))

    def _iterate_rocs(
        self, truth: Truth, output: Output, weights: Weights
    ) -> Iterator[tuple[Roc, dict[str, Roc]]]:
        """Yield the ROCs under row 0 of `weights`, then under each block of the other rows."""
        reference = ReferenceEvents(truth)
        event_counts = weights @ reference.counts
        clip_hours = truth.compute_scored_seconds() / _SECONDS_PER_HOUR
        # Row 0 is summed separately, so that its last bit does not depend on the resamples.
        hours = np.vstack((clip_hours.sum(axis=0), weights[1:] @ clip_hours))
        criteria = Criteria(self.dtc, self.gtc, self.cttc if self.alpha_ct else None, self.exact)
        curves = {
            label: ClassCurve(criteria.compute_deltas(reference, label, sweep))
            for label, sweep in self._iterate_sweeps(truth, output, reference, weights, hours)
        }
        coverage = reference.coverage
        event_hours = coverage.tally(coverage.offset - coverage.onset) / _SECONDS_PER_HOUR
        block_rows = max(1, _BLOCK_SIZE // (1 + sum(curve.size for curve in curves.values())))
        block_edges = [0, *range(1, len(weights), block_rows), len(weights)]
        for rows in starmap(slice, pairwise(block_edges)):
            block, rocs = weights[rows], {}
            total_event_hours = block @ event_hours
            for label, curve in curves.items():
                counted = truth.counted[:, label]
                annotated_event_hours = (
                    total_event_hours if counted.all() else (block * counted) @ event_hours
                )
                costs = self._compute_costs(label, hours[rows, label], annotated_event_hours)
                roc = curve.compute_roc(block, event_counts[rows, label], costs, self.max_efpr)
                rocs[truth.classes[label]] = roc
            class_counts = (event_counts[rows] > 0).sum(axis=1)
            yield combine_rocs(list(rocs.values()), class_counts, self.alpha_st), rocs

    def _compute_costs(self, label: int, hours: Floats, event_hours: Floats) -> Floats:
        """Return the eFPR increment of one false positive and of a cross-trigger on each class."""
        rates = safe_divide(1, event_hours)
        rates[:, label] = 0
        other_class_counts = np.count_nonzero(rates, axis=1)[:, None]
        return np.column_stack(
            (safe_divide(1, hours), self.alpha_ct * safe_divide(rates, other_class_counts))
        )

    def _iterate_sweeps(
        self,
        truth: Truth,
        output: Output,
        reference: ReferenceEvents,
        weights: Weights,
        hours: Floats,
    ) -> Iterator[tuple[int, ThresholdSweep]]:
        """Yield the index and sweep of each class that has reference events."""
        occurring = np.flatnonzero(reference.counts.any(axis=0)).tolist()
        scores = output.scores
        if scores is None or (output.given_points and not self.exact):
            sweeps = sweep_points(list(map(reference.prepare_detections, output.given_points)))
            yield from ((label, sweeps[label]) for label in occurring)
            return
        thresholds = None if self.exact else make_threshold_grid(self.thresholds)
        in_clip = scores.frame_onset < truth.seconds[scores.frame_clip]
        for label in occurring:
            column = scores.get_class_scores(label)
            peaks = scores.max_per_clip(
                column if in_clip.all() else np.where(in_clip, column, -np.inf)
            )
            peaks[reference.counts[:, label] > 0] = -np.inf
            min_threshold = _find_min_threshold(peaks, weights, self.max_efpr * hours[:, label])
            yield label, sweep_scores(scores, column, min_threshold, thresholds)


def _find_min_threshold(peaks: Floats, weights: Weights, max_false_positives: Floats) -> float:
    """Return the threshold below which clips without the class exceed `max_false_positives`.

    Such a clip has at least one false positive at any threshold under its peak, so frames below
    the result, usually most of them, can be skipped without changing the curve.
    """
    order = np.argsort(-peaks)
    false_positives = weights.take(order, axis=1).cumsum(axis=1)
    clip_count = int((false_positives <= max_false_positives[:, None]).sum(axis=1).max())
    return float(peaks[order[clip_count]]) if clip_count < len(peaks) else -np.inf


@dataclass(frozen=True, kw_only=True)
class Psds1(Psds):
    """PSDS in DCASE's scenario 1, which rewards exact timing."""

    dtc: float = 0.7
    gtc: float = 0.7
    alpha_st: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Psds2(Psds):
    """PSDS in DCASE's scenario 2, which penalizes confusion between classes."""

    dtc: float = 0.1
    gtc: float = 0.1
    alpha_ct: float = 0.5
    alpha_st: float = 1.0


@dataclass(frozen=True, kw_only=True)
class ExactPsds1(Psds1):
    """PSDS in DCASE's scenario 1, over every threshold."""

    exact: bool = True


@dataclass(frozen=True, kw_only=True)
class ExactPsds2(Psds2):
    """PSDS in DCASE's scenario 2, over every threshold."""

    exact: bool = True
