"""Paired differences between two systems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness.errors import HarnessError
from harness.scoring.evaluation import evaluate
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import Metric, Score
from harness.scoring.output import Output

System = Sequence[tuple[Truth, Output]]
"""One output for each seed or fold. The system's score is their mean."""


@dataclass(frozen=True)
class Difference:
    """The scores of two systems under one metric, on the same resamples."""

    a: Score
    b: Score

    @property
    def change(self) -> Score:
        """B minus A, with the interval of the difference on the same resamples."""
        return _sum_weighted_scores([self.a, self.b], [-1, 1])


def mean_score(scores: Sequence[Score]) -> Score:
    """Return the mean over seeds or folds that were scored on the same resamples."""
    return _sum_weighted_scores(scores, [1 / len(scores)] * len(scores))


def _sum_weighted_scores(scores: Sequence[Score], factors: Sequence[float]) -> Score:
    def sum_values(values: Sequence[float]) -> float:
        return sum(factor * value for factor, value in zip(factors, values, strict=True))

    shared_classes = [
        name for name in scores[0].per_class if all(name in s.per_class for s in scores)
    ]
    samples = [score.samples for score in scores if score.samples is not None]
    return Score(
        sum_values([score.value for score in scores]),
        {name: sum_values([score.per_class[name] for score in scores]) for name in shared_classes},
        (np.array(samples).T * factors).sum(axis=1) if len(samples) == len(scores) else None,
    )


def evaluate_system(
    system: System,
    metrics: Mapping[str, Metric] | None = None,
    *,
    resamples: int = 0,
    seed: int = 0,
) -> dict[str, Score]:
    """Return the mean of `evaluate` over `system`, for each metric that applies to all outputs."""
    results = [evaluate(*pair, metrics, resamples=resamples, seed=seed) for pair in system]
    names = [name for name in results[0] if all(name in scores for scores in results)]
    return {name: mean_score([scores[name] for scores in results]) for name in names}


def compare(
    a: System,
    b: System,
    metrics: Mapping[str, Metric] | None = None,
    *,
    resamples: int = 1000,
    seed: int = 0,
) -> dict[str, Difference]:
    """Return both systems' scores for each metric that applies to all of their outputs."""
    scored = [*a, *b]
    for truth, _ in scored[1:]:
        part = scored[0][0].find_difference(truth)
        if part:
            raise HarnessError(
                f"The two sides were scored against different truths: their {part} differ. "
                "A paired comparison needs one test set."
            )
    a_scores, b_scores = (
        evaluate_system(system, metrics, resamples=resamples, seed=seed) for system in (a, b)
    )
    return {
        name: Difference(a_scores[name], b_scores[name]) for name in a_scores if name in b_scores
    }
