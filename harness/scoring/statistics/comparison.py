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
    run_values: tuple[Sequence[float], Sequence[float]] = ((), ())
    """The score of each of A's and of B's training runs, which are seeds or folds."""

    @property
    def change(self) -> Score:
        """B minus A, with the interval of the difference on the same resamples."""
        return _sum_weighted_scores([self.a, self.b], [-1, 1])

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `change` over test clips and, for a side with several, training runs.

        Each side of the bootstrap interval is combined in quadrature with Welch's interval.
        """
        change = self.change
        runs = [values for values in self.run_values if len(values) > 1]
        variances = np.array([np.var(values, ddof=1) / len(values) for values in runs])
        if change.interval is None or not variances.any():
            return change.interval
        from scipy.special import stdtrit

        freedoms = np.array([len(values) - 1 for values in runs])
        freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
        run_margin = stdtrit(freedom, 0.975) * variances.sum() ** 0.5
        below, above = np.hypot(np.subtract(change.interval, change.value), run_margin).tolist()
        return change.value - below, change.value + above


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
    scores = _evaluate_runs(system, metrics, resamples, seed)
    return {name: mean_score(run_scores) for name, run_scores in scores.items()}


def _evaluate_runs(
    system: System, metrics: Mapping[str, Metric] | None, resamples: int, seed: int
) -> dict[str, list[Score]]:
    results = [evaluate(*pair, metrics, resamples=resamples, seed=seed) for pair in system]
    names = [name for name in results[0] if all(name in scores for scores in results)]
    return {name: [scores[name] for scores in results] for name in names}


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
    a_runs, b_runs = (_evaluate_runs(system, metrics, resamples, seed) for system in (a, b))
    differences = {}
    for name in filter(b_runs.__contains__, a_runs):
        a_values, b_values = ([score.value for score in runs[name]] for runs in (a_runs, b_runs))
        means = mean_score(a_runs[name]), mean_score(b_runs[name])
        differences[name] = Difference(*means, (a_values, b_values))
    return differences
