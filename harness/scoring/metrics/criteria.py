"""The intersection criteria of Bilen et al. (2020), applied to a whole threshold sweep at once.

The official tools disagree exactly on a criterion's boundary: psds_eval sums floating-point
fractions, and sed_scores_eval compares seconds rounded to six decimals. Operating points follow the
first and exact sweeps the second, so that each reproduces the published values of its kind.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.scoring.arrays import (
    Floats,
    Indices,
    Mask,
    expand_ranges,
    find_run_ends,
    find_run_starts,
)
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.sweeps import ThresholdSweep
from harness.scoring.spans import (
    POINT_TOLERANCE_SECONDS,
    Spans,
    find_overlaps,
    get_clip_spans,
    widen_points,
)
from harness.tables import Events

TRUE_POSITIVE, FALSE_POSITIVE, CROSS_TRIGGER = 0, 1, 2
"""Kinds of outcome. A cross-trigger on class k has the kind `CROSS_TRIGGER + k`."""

_POINT_LENGTH = 1e-12
"""The length of a point label under the GTC, in seconds: any overlap covers it."""


class CountDeltas(NamedTuple):
    """When the threshold falls to `level`, the count of `kind` in `clip` changes by `amount`."""

    level: Indices
    clip: Indices
    kind: Indices
    amount: Indices


class SweepOutcomes(NamedTuple):
    """Reference event `events[i]` of the class is detected where `bottom[i] < level <= top[i]`."""

    events: Indices
    top: Indices
    bottom: Indices
    is_relevant: Mask
    """[detections] True where the DTC is met."""
    is_false_positive: Mask
    """[detections]"""


class ReferenceEvents:
    """A truth's events, sorted by clip and onset, in the two forms that the criteria need.

    The GTC tests each of `events`. The DTC and CTTC test detections against `coverage`: the union
    of each class's events, in which a point label extends `POINT_TOLERANCE_SECONDS` each way.
    """

    def __init__(self, truth: Truth) -> None:
        self.events = truth.events.take(np.lexsort((truth.events.onset, truth.events.clip)))
        self.coverage = self.events
        if truth.has_point_labels.any() or not truth.merge_overlaps:
            self.coverage = widen_points(self.events, POINT_TOLERANCE_SECONDS).merged()[0]
        self.spans = get_clip_spans(widen_points(self.events))
        self.lengths = np.maximum(self.events.offset - self.events.onset, _POINT_LENGTH)
        self.clip_seconds = truth.seconds
        self.has_point_labels = truth.has_point_labels
        self.counts = self.events.tally()

    def prepare_detections(self, detections: Events) -> Events:
        """Merge overlapping detections, and give each a positive length.

        Point detections are dropped, as in psds_eval, unless their class has point labels.
        """
        detections = detections.merged()[0]
        has_length = detections.offset > detections.onset
        if has_length.all():
            return detections
        return widen_points(detections.take(has_length | self.has_point_labels[detections.label]))


@dataclass(frozen=True)
class Criteria:
    dtc: float
    gtc: float
    cttc: float | None
    """None leaves cross-triggers uncounted."""
    exact: bool

    def classify(
        self, reference: ReferenceEvents, label: int, sweep: ThresholdSweep
    ) -> SweepOutcomes:
        """Apply the DTC and the GTC to the sweep of class `label`."""
        in_class = np.flatnonzero(reference.events.label == label)
        detections = sweep.spans
        coverage = events = reference.spans.take(in_class)
        overlaps = coverage_overlaps = find_overlaps(detections, events)
        if reference.coverage is not reference.events:
            coverage = get_clip_spans(reference.coverage).take(reference.coverage.label == label)
            coverage_overlaps = find_overlaps(detections, coverage)
        is_relevant = self._meets_criterion(
            self.dtc,
            detections.offset - detections.onset,
            coverage_overlaps.first,
            coverage_overlaps.seconds,
            coverage.onset[coverage_overlaps.second],
        )
        is_false_positive = ~is_relevant
        if not self.exact:
            # psds_eval does not count a detection that starts after its clip has ended.
            is_false_positive &= detections.onset < reference.clip_seconds[detections.group_index]

        relevant_pairs = np.flatnonzero(is_relevant[overlaps.first])
        detection, event = overlaps.first[relevant_pairs], overlaps.second[relevant_pairs]
        seconds = overlaps.seconds[relevant_pairs]
        detect = self._detect_by_delta if self.exact else self._detect_by_level
        detected = detect(reference.lengths[in_class], sweep, event, detection, seconds)
        return SweepOutcomes(*detected, is_relevant, is_false_positive)

    def compute_deltas(
        self, reference: ReferenceEvents, label: int, sweep: ThresholdSweep
    ) -> CountDeltas:
        """Return the count changes of class `label`, from the highest level down."""
        outcomes = self.classify(reference, label, sweep)
        clip = reference.events.clip[reference.events.label == label][outcomes.events]
        parts = [(clip, np.full(len(clip), TRUE_POSITIVE), outcomes.top, outcomes.bottom)]

        def add_detections(rows: Indices, kind: Indices) -> None:
            parts.append((sweep.spans.group_index[rows], kind, sweep.top[rows], sweep.bottom[rows]))

        false_positives = np.flatnonzero(outcomes.is_false_positive)
        add_detections(false_positives, np.full(len(false_positives), FALSE_POSITIVE))
        if self.cttc is not None:
            irrelevant = np.flatnonzero(~outcomes.is_relevant)
            rows, other_label = self._find_cross_triggers(
                self.cttc, reference.coverage, label, sweep.spans.take(irrelevant)
            )
            add_detections(irrelevant[rows], CROSS_TRIGGER + other_label)
        return _compute_net_deltas(*map(np.concatenate, zip(*parts, strict=True)))

    def _find_cross_triggers(
        self, cttc: float, coverage: Events, label: int, detections: Spans
    ) -> tuple[Indices, Indices]:
        """Return each pair of a detection and another class that covers `cttc` of it."""
        has_detection = np.bincount(detections.group_index, minlength=len(coverage.clips)) > 0
        candidates = np.flatnonzero(has_detection[coverage.clip] & (coverage.label != label))
        candidate_spans = get_clip_spans(coverage).take(candidates)
        detection, event, seconds = find_overlaps(detections, candidate_spans)
        event, class_count = candidates[event], len(coverage.classes)
        pairs, pair = np.unique(
            detection * class_count + coverage.label[event], return_inverse=True
        )
        detection, other_label = np.divmod(pairs, class_count)
        lengths = (detections.offset - detections.onset)[detection]
        is_met = self._meets_criterion(cttc, lengths, pair, seconds, coverage.onset[event])
        return detection[is_met], other_label[is_met]

    def _detect_by_level(
        self,
        lengths: Floats,
        sweep: ThresholdSweep,
        event: Indices,
        detection: Indices,
        seconds: Floats,
    ) -> tuple[Indices, Indices, Indices]:
        """Return each detected event with its top and bottom level, testing every level."""
        pair, level = expand_ranges(sweep.bottom[detection], sweep.top[detection])
        level_count = int(level.max(initial=0)) + 1
        is_met = self._meets_criterion(
            self.gtc,
            np.repeat(lengths, level_count),
            event[pair] * level_count + level,
            seconds[pair],
            sweep.spans.onset[detection[pair]],
        )
        keys = np.flatnonzero(is_met)
        # Consecutive levels of one event form one entry.
        run_ids = keys - np.arange(len(keys)) + keys // level_count
        detected, bottom = np.divmod(keys[find_run_starts(run_ids)], level_count)
        return detected, keys[find_run_ends(run_ids)] % level_count + 1, bottom

    def _detect_by_delta(
        self,
        lengths: Floats,
        sweep: ThresholdSweep,
        event: Indices,
        detection: Indices,
        seconds: Floats,
    ) -> tuple[Indices, Indices, Indices]:
        """Like `_detect_by_level`, by cumulative sums, for sweeps with one level per frame."""
        level_count = int(sweep.top.max(initial=0)) + 1
        start = event * level_count
        keys = np.concatenate((start + sweep.bottom[detection], start + sweep.top[detection]))
        order = np.argsort(keys)
        keys = keys[order]
        ends = find_run_ends(keys)
        covered_seconds = np.concatenate((seconds, -seconds))[order].cumsum()[ends]
        event, level = np.divmod(keys[ends], level_count)
        # An event's coverage returns to zero after its top level, so no run spans two events.
        is_met = _is_covered(self.gtc, lengths[event], covered_seconds)
        edges = np.flatnonzero(np.diff(is_met, prepend=False))
        return event[edges[::2]], level[edges[1::2]], level[edges[::2]]

    def _meets_criterion(
        self, fraction: float, lengths: Floats, span: Indices, seconds: Floats, onsets: Floats
    ) -> Mask:
        """Return `[len(lengths)]`: whether each span's overlaps sum to `fraction` of its length.

        Overlap i belongs to `span[i]` and lasts `seconds[i]`; `onsets` orders the summation.
        """
        if self.exact:
            covered_seconds = np.bincount(span, seconds, len(lengths))
            return _is_covered(fraction, lengths, covered_seconds.astype(np.float64, copy=False))
        parts = seconds / lengths[span]
        totals = np.bincount(span, parts, len(lengths))
        borderline = np.flatnonzero((np.abs(totals - fraction) < 1e-9)[span])
        if len(borderline):
            borderline = borderline[np.lexsort((onsets[borderline], span[borderline]))]
            starts = find_run_starts(span[borderline])
            totals[span[borderline[starts]]] = _sum_runs_compensated(parts[borderline], starts)
        return (totals >= fraction) & (totals > 0)


def _is_covered(fraction: float, lengths: Floats, seconds: Floats) -> Mask:
    microseconds = np.rint(seconds * 1e6)
    return (microseconds >= np.rint(fraction * lengths * 1e6)) & (microseconds > 0)


def _sum_runs_compensated(values: Floats, starts: Indices) -> Floats:
    """Return the Kahan sum of each run, as pandas does. On a boundary the last bit decides."""
    counts = np.diff(starts, append=len(values))
    totals, compensation = np.zeros((2, len(starts)))
    for step in range(counts.max()):
        runs = np.flatnonzero(counts > step)
        term = values[starts[runs] + step] - compensation[runs]
        total = totals[runs] + term
        compensation[runs] = total - totals[runs] - term
        totals[runs] = total
    return totals


def _compute_net_deltas(clip: Indices, kind: Indices, top: Indices, bottom: Indices) -> CountDeltas:
    """Cancel each outcome that ends at the level where an equal one begins, as detections grow."""
    clip_bits, kind_bits = (int(values.max(initial=0)).bit_length() for values in (clip, kind))
    # All fields are packed into one integer, since sort is much faster than argsort.
    packed = (clip << kind_bits | kind) << 1
    shift = clip_bits + kind_bits + 1
    keys = np.sort(np.concatenate((top << shift | packed | 1, bottom << shift | packed)))[::-1]
    ends = find_run_ends(keys >> 1)
    amount = np.diff((2 * (keys & 1) - 1).cumsum()[ends], prepend=0)
    keys = keys[ends] >> 1
    level = keys >> (clip_bits + kind_bits)
    nonzero = np.flatnonzero((amount != 0) & (level > 0))
    keys = keys[nonzero]
    clip, kind = keys >> kind_bits & (2**clip_bits - 1), keys & (2**kind_bits - 1)
    return CountDeltas(level[nonzero], clip, kind, amount[nonzero])
