"""Precision-recall curves from the validation split, and the thresholds chosen from them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from harness.decoding import Decoder, LabelledScores
from harness.errors import HarnessError, format_suggestion
from harness.scoring import CountMetric, FrameScores, compute_precision_recall_curves
from harness.scoring.statistics.proportions import compute_lower_bound

if TYPE_CHECKING:
    import pandas as pd

Threshold = float | Mapping[str, float]
"""One threshold for all classes, or thresholds by class name, where "" means all other classes."""

CURVE_THRESHOLDS = np.append(np.arange(1, 100) / 100, [0.995, 0.999])
TAIL_PROBABILITY = 0.1
"""The risk of the bound at one threshold. It is below 1/5, as the best of many is selected."""
DISABLING_THRESHOLD = 1.0
"""The threshold of a class that is not detected, since no score exceeds it."""


@dataclass(frozen=True)
class SavedCurves:
    """Each class's counts on `select` at ascending thresholds."""

    criterion: str
    """How detections were matched to the labels."""
    thresholds: NDArray[np.float64]
    """[T]"""
    true_positives: NDArray[np.int64]
    """[C, T]"""
    detections: NDArray[np.int64]
    """[C, T]"""
    references: NDArray[np.int64]
    """[C] the number of labelled events, or of tagged clips if `select` has weak labels"""

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        arrays = {name: np.array(values) for name, values in content.items() if name != "criterion"}
        return cls(content["criterion"], **arrays)

    @classmethod
    def compute(cls, scores: LabelledScores, decoder: Decoder, metric: CountMetric) -> Self:
        """Count the outcomes of `decoder` on `scores`, with the criterion of `metric`."""
        output = scores.decode(decoder)
        curves = compute_precision_recall_curves(scores.truth, output, metric, CURVE_THRESHOLDS)
        class_count = len(scores.classes)  # the labels may have additional classes
        true_positives = curves.true_positives.T[:class_count].astype(np.int64)
        return cls(
            metric.describe_criterion(),
            curves.thresholds,
            true_positives,
            true_positives + curves.false_positives.T[:class_count].astype(np.int64),
            curves.reference_counts[:class_count].astype(np.int64),
        )

    def to_frame(self, classes: Sequence[str]) -> "pd.DataFrame":
        """Return one row per class and threshold. A ratio with a denominator of 0 is NaN."""
        import pandas as pd

        frame = pd.DataFrame(
            {
                "event_label": np.repeat(classes, len(self.thresholds)),
                "threshold": np.tile(self.thresholds, len(classes)),
                "true_positives": self.true_positives.ravel(),
                "detections": self.detections.ravel(),
                "references": np.repeat(self.references, len(self.thresholds)),
            }
        )
        frame["precision"] = frame["true_positives"] / frame["detections"]
        frame["recall"] = frame["true_positives"] / frame["references"]
        return frame

    def find_threshold(self, class_index: int, min_precision: float) -> float | None:
        """Return the threshold with the highest recall at `min_precision`, if there is one.

        A precision from few detections is often high by chance, so its lower confidence bound
        must reach `min_precision`.
        """
        true_positives, detections = self.true_positives[class_index], self.detections[class_index]
        precision = true_positives / np.maximum(detections, 1)
        bounds = compute_lower_bound(true_positives, detections, TAIL_PROBABILITY)
        candidates = np.flatnonzero((bounds >= min_precision) & (true_positives > 0))
        if not len(candidates):
            return None
        for objective in (true_positives, precision):
            candidates = candidates[objective[candidates] == objective[candidates].max()]
        return float(self.thresholds[candidates[len(candidates) // 2]])

    def format_counts(self, class_index: int, threshold: float) -> str:
        """Describe the validation results of a class at one of `thresholds`."""
        index = class_index, self.thresholds.tolist().index(threshold)
        correct_count, reference_count = self.true_positives[index], self.references[class_index]
        return (
            f"threshold {threshold:g}, {correct_count} of {self.detections[index]} validation "
            f"detections correct, recall {correct_count / reference_count:.2f} of {reference_count}"
        )


@dataclass(frozen=True)
class OperatingPoint:
    """The classes to detect, and their thresholds."""

    thresholds: Mapping[str, float]
    """The thresholds by class name, in the model's order. An event's scores exceed them."""
    unreachable_classes: tuple[str, ...] = ()
    """Classes that reach the requested precision at no threshold, and are not detected."""
    summaries: tuple[str, ...] = ()
    """The threshold, counts and recall of each class that reaches the requested precision."""

    def select_classes(self, scores: FrameScores) -> FrameScores:
        """Return `scores` without the columns of other classes."""
        if len(self.thresholds) == len(scores.classes):
            return scores
        columns = [scores.classes.index(name) for name in self.thresholds]
        values = [clip_values[:, columns] for clip_values in scores.values]
        return FrameScores(scores.clips, list(self.thresholds), values, scores.boundaries)

    def format_warning(self) -> str:
        """Return the message that names `unreachable_classes`."""
        names = ", ".join(f"'{name}'" for name in self.unreachable_classes)
        return (
            "No threshold reliably reaches the minimum precision on the validation split "
            f"for {names}. These classes are not detected. To detect them, lower the minimum "
            "precision, label more validation events, or give them a threshold."
        )


def choose_operating_point(
    default_thresholds: Mapping[str, float],
    curves: SavedCurves | None,
    threshold: Threshold | None,
    min_precision: float | None,
    classes: Iterable[str] | None,
) -> OperatingPoint:
    """Return each class's threshold: from `threshold`, else from `min_precision`, else its default.

    `default_thresholds` has every class of the model, in the order of `curves`.
    """
    overrides = expand_threshold(threshold, default_thresholds)
    has_common_value = "" in threshold if isinstance(threshold, Mapping) else threshold is not None
    if has_common_value and min_precision is not None:
        raise HarnessError("Give a threshold for all classes or a minimum precision, not both.")
    selected = set(default_thresholds if classes is None else classes)
    _validate_class_names(sorted(selected), default_thresholds)
    if not selected:
        raise HarnessError("`classes` must name at least one class.")
    for value in overrides.values():
        _validate_fraction("A threshold", value)
    if min_precision is not None:
        _validate_fraction("The minimum precision", min_precision)
        if curves is None:
            raise HarnessError(
                "This model was saved without precision-recall curves, so a minimum precision "
                "cannot be applied. Give a threshold instead, or run its recipe again."
            )

    thresholds, unreachable_classes, summaries = {}, [], []
    for index, (name, default) in enumerate(default_thresholds.items()):
        if name not in selected:
            continue
        if name in overrides or min_precision is None or curves is None:
            thresholds[name] = float(overrides.get(name, default))
            continue
        curve_threshold = curves.find_threshold(index, min_precision)
        if curve_threshold is None:
            unreachable_classes.append(name)
        else:
            summaries.append(f"{name}: {curves.format_counts(index, curve_threshold)}")
        thresholds[name] = curve_threshold or DISABLING_THRESHOLD
    return OperatingPoint(thresholds, tuple(unreachable_classes), tuple(summaries))


def expand_threshold(threshold: Threshold | None, classes: Collection[str]) -> dict[str, float]:
    """Return the value of each of `classes` that `threshold` applies to."""
    if threshold is None:
        return {}
    values = dict(threshold) if isinstance(threshold, Mapping) else {"": threshold}
    common_values = dict.fromkeys(classes, values.pop("")) if "" in values else {}
    _validate_class_names(values, classes)
    return common_values | values


def _validate_class_names(names: Iterable[str], classes: Collection[str]) -> None:
    for name in names:
        if name not in classes:
            raise HarnessError(f"There is no class '{name}'. {format_suggestion(name, classes)}")


def _validate_fraction(description: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise HarnessError(f"{description} must be from 0 to 1; got {value:g}.")
