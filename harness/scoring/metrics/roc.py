"""PSD-ROC curves, for many weightings of the clips at once."""

from typing import NamedTuple

import numpy as np

from harness.scoring.arrays import Floats, find_run_starts, safe_divide
from harness.scoring.metrics.base import Weights
from harness.scoring.metrics.criteria import FALSE_POSITIVE, TRUE_POSITIVE, CountDeltas

_VARIANCE_EPSILON = 1e-13
"""Rounding error of the variance where all classes are equal; its square root would be visible."""


class Roc(NamedTuple):
    """Step functions `[rows, steps]`: from `efpr[r, i]` on, the TPR is `tpr[r, i]`."""

    efpr: Floats
    tpr: Floats

    def compute_area(self, max_efpr: float) -> Floats:
        """Return `[rows]`: the area up to `max_efpr`, normalized to the range 0 to 1."""
        return (np.diff(self.efpr, append=max_efpr) * self.tpr).sum(axis=1) / max_efpr


class ClassCurve:
    """One class's count deltas, from which its ROC is computed under any clip weights."""

    def __init__(self, deltas: CountDeltas) -> None:
        is_true_positive = deltas.kind == TRUE_POSITIVE
        starts = find_run_starts(deltas.level)
        is_improvement = is_true_positive == (deltas.amount > 0)
        # A level can be a corner only if something improves there and worsens just below it.
        improves = np.logical_or.reduceat(is_improvement, starts)
        worsens_next = np.append(np.logical_or.reduceat(~is_improvement, starts), True)[1:]
        corners = -deltas.level[starts[improves & worsens_next]]
        self._true_positives = CountDeltas(*(array[is_true_positive] for array in deltas))
        self._false_positives = CountDeltas(*(array[~is_true_positive] for array in deltas))
        self._true_positive_stops = np.searchsorted(
            -self._true_positives.level, corners, side="right"
        )
        self._false_positive_stops = np.searchsorted(
            -self._false_positives.level, corners, side="right"
        )
        self.size = len(deltas.level)

    def compute_roc(
        self, weights: Weights, event_counts: Floats, costs: Floats, max_efpr: float
    ) -> Roc:
        """Return the ROC under each row of `weights` [rows, clips].

        `event_counts` [rows] is the number of reference events. `costs` [rows, 1 + classes] is the
        eFPR increment of one false positive, followed by that of a cross-trigger on each class.
        """
        true_positives, false_positives = self._true_positives, self._false_positives
        detected_counts = _compute_prefix_sums(
            weights.take(true_positives.clip, axis=1) * true_positives.amount,
            self._true_positive_stops,
        )
        steps = weights.take(false_positives.clip, axis=1)
        steps *= false_positives.amount
        steps *= costs.take(false_positives.kind - FALSE_POSITIVE, axis=1)
        efpr, detected_counts = _sort_rows(
            _compute_prefix_sums(steps, self._false_positive_stops).clip(0, max_efpr),
            detected_counts,
        )
        step_count = int((efpr < max_efpr).sum(axis=1).max())
        max_counts = np.maximum.accumulate(detected_counts[:, :step_count], axis=1)
        return Roc(efpr[:, :step_count], safe_divide(max_counts, event_counts[:, None]))


def combine_rocs(curves: list[Roc], class_counts: Floats, alpha_st: float) -> Roc:
    """Return the mean ROC over `class_counts[r]` classes, minus `alpha_st` standard deviations."""
    if not curves:
        return Roc(*np.zeros((2, len(class_counts), 0)))
    efpr, tpr_steps, squared_tpr_steps = _sort_rows(
        np.hstack([curve.efpr for curve in curves]),
        np.hstack([np.diff(curve.tpr, prepend=0) for curve in curves]),
        np.hstack([np.diff(curve.tpr**2, prepend=0) for curve in curves]),
    )
    class_weight = safe_divide(1, class_counts)[:, None]
    mean = tpr_steps.cumsum(axis=1) * class_weight
    variance = squared_tpr_steps.cumsum(axis=1) * class_weight - mean**2
    variance[variance < _VARIANCE_EPSILON] = 0
    return Roc(efpr, (mean - alpha_st * np.sqrt(variance)).clip(0, 1))


def _compute_prefix_sums(steps: Floats, counts: np.ndarray) -> Floats:
    """Return `[rows, len(counts)]`: the sum of the first `counts[i]` steps of each row."""
    sums = np.zeros((len(steps), steps.shape[1] + 1))
    np.cumsum(steps, axis=1, out=sums[:, 1:])
    return sums.take(counts, axis=1)


def _sort_rows(keys: Floats, *others: Floats) -> list[Floats]:
    order = np.argsort(keys, axis=1) + np.arange(len(keys))[:, None] * keys.shape[1]
    return [array.take(order) for array in (keys, *others)]
