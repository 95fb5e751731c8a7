"""The base class of decoders that fit a setting and a threshold for each class."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness import LabelledScores
from harness.scoring import (
    EventF1,
    ExactPsds1,
    Output,
    TagF1,
    TagMap,
    compute_precision_recall_curves,
    evaluate,
)
from harness_plugins.decoders.batched import BatchedDecoder, Scores

Setting = dict[str, Any]
"""One value for each of a decoder's options."""

THRESHOLDS = np.arange(1, 20) / 20
COARSE_THRESHOLDS = (0.25, 0.5, 0.75)
RELIABLE_LABEL_COUNT = 100
"""A class with more labels in `select` depends less on the other classes for its setting."""


class FittedDecoder(BatchedDecoder):
    """A grid search over `candidates`. Before `fit`, each option has its first candidate value.

    The objective is exact PSDS1 plus event F1, or tag mAP plus tag F1 for weak labels.
    `collar` (seconds) and `offset_fraction` are the tolerances of that event F1.
    """

    def __init__(
        self, collar: float, offset_fraction: float, **candidates: Sequence[float]
    ) -> None:
        self.event_f1 = EventF1(collar=collar, offset_fraction=offset_fraction)
        combinations = product(*candidates.values())
        self.candidates = [dict(zip(candidates, values, strict=True)) for values in combinations]
        self.settings: list[Setting] = []
        self.fitted_thresholds: list[float] = []

    @abstractmethod
    def apply_setting(self, frames: Scores, tags: Scores, setting: Setting) -> Scores:
        """Like `process_arrays`, with one `setting` for all classes."""

    def process_arrays(self, frames: Scores, tags: Scores) -> Scores:
        if not self.settings:
            return self.apply_setting(frames, tags, self.candidates[0])
        columns_by_setting = defaultdict(list)
        for column, setting in enumerate(self.settings):
            columns_by_setting[tuple(setting.items())].append(column)
        processed = np.empty(frames.shape, np.float32)
        for items, columns in columns_by_setting.items():
            processed[..., columns] = self.apply_setting(
                frames[..., columns], tags[..., columns], dict(items)
            )
        return processed

    def thresholds(self, classes: int) -> NDArray[np.float64]:
        return np.array(self.fitted_thresholds or [0.5] * classes)

    def fit(self, select: Callable[[], LabelledScores]) -> None:
        scores = select()
        objectives = [self._evaluate_setting(scores, setting) for setting in self.candidates]
        counts = Counter(scores.truth.classes[label] for label in scores.truth.events.label)
        label_counts = np.array([counts[name] for name in scores.classes])
        best_indices = _select_best(np.array(objectives), label_counts)
        self.settings = [self.candidates[index] for index in best_indices]

        f1 = self._compute_f1(scores, scores.decode(self), THRESHOLDS)
        # F1 on a few dozen events is noisy, so it is smoothed over neighbouring thresholds.
        padded = np.pad(f1, ((1, 1), (0, 0)), mode="edge")
        tie_break = 1e-9 * abs(THRESHOLDS[:, None] - 0.5)
        smoothed = f1 + ((padded[:-2] + padded[2:]) / 2 - tie_break)
        self.fitted_thresholds = THRESHOLDS[_select_best(smoothed, label_counts)].tolist()

    def _evaluate_setting(self, scores: LabelledScores, setting: Setting) -> NDArray[np.float64]:
        """Return the objective per class, [C]. A class without labels scores 0."""
        decoder = copy(self)
        decoder.candidates, decoder.settings = [setting], []
        output = scores.decode(decoder)
        metric = ExactPsds1() if scores.truth.has_times else TagMap()
        ranking = evaluate(scores.truth, output, {"": metric})[""].per_class
        best_f1 = self._compute_f1(scores, output, COARSE_THRESHOLDS).max(axis=0)
        return best_f1 + np.array([ranking.get(name, 0) for name in scores.classes])

    def _compute_f1(
        self, scores: LabelledScores, output: Output, thresholds: ArrayLike
    ) -> NDArray[np.float64]:
        """Return [thresholds, C]."""
        metric = self.event_f1 if scores.truth.has_times else TagF1()
        curves = compute_precision_recall_curves(scores.truth, output, metric, thresholds)
        return curves.f1[:, : len(scores.classes)]

    def state_dict(self) -> dict[str, Any]:
        return {"settings": self.settings, "thresholds": self.fitted_thresholds}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.settings, self.fitted_thresholds = state["settings"], state["thresholds"]


def _select_best(
    objective: NDArray[np.float64], label_counts: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return the best candidate index per class from `objective` [candidates, C].

    The mean over classes is added to each class's value, to reduce overfitting on rare classes. Its
    weight falls with `label_counts` [C], so that their noise does not decide for a frequent class.
    """
    weights = RELIABLE_LABEL_COUNT / np.maximum(label_counts, RELIABLE_LABEL_COUNT)
    return (objective + weights * objective.mean(axis=1, keepdims=True)).argmax(axis=0)
