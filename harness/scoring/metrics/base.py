"""The contract of `metrics` plugins."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self, runtime_checkable

import numpy as np

from harness.errors import HarnessError
from harness.scoring.arrays import Floats, Mask, safe_divide
from harness.scoring.ground_truth import Truth
from harness.scoring.output import Output
from harness.scoring.statistics.bootstrap import compute_interval

Weights = Floats
"""`[1 + resamples, clips]`: how often each clip counts. Row 0 is all ones."""

Average = Literal["macro", "micro"]


@dataclass(frozen=True, eq=False)
class Score:
    """The result of one metric."""

    value: float
    per_class: dict[str, float] = field(default_factory=dict)
    """Only the classes that occur in the labels."""
    samples: Floats | None = None
    """The value on each bootstrap resample."""

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval, if there are samples."""
        return None if self.samples is None else compute_interval(self.samples, self.value)

    @classmethod
    def from_rows(
        cls, values: Floats, classes: Sequence[str], per_class: Floats, is_labelled: Mask
    ) -> Self:
        """Build from `values` [rows] and from `per_class` [classes] where `is_labelled`."""
        by_class = {
            classes[label]: float(per_class[label]) for label in np.flatnonzero(is_labelled)
        }
        return cls(float(values[0]), by_class, values[1:] if len(values) > 1 else None)


@runtime_checkable
class Metric(Protocol):
    """One number that says how well an output fits the truth.

    A plugin's factory takes typed keyword-only options and returns an object with these two
    methods. Both receive the truth and the output after `align_output`: with the same clips and
    classes in the same order, and with nothing detected where a class is unannotated or unknown.
    A metric for which lower is better sets `lower_is_better = True`, and cannot select models.
    """

    def applies(self, truth: Truth, output: Output) -> bool:
        """Whether the inputs hold what the metric needs. If not, `evaluate` skips it."""

    def score(self, truth: Truth, output: Output, weights: Weights) -> Score:
        """The value under `weights[0]`, and as samples the values under the other rows.

        For counts `[clips, classes]`, `weights @ counts` gives every resample at once. A metric
        may ignore the weights and return `Score(value)`; it then has no interval.
        """


def average_ratio(
    truth: Truth, numerator: Floats, denominator: Floats, reference_counts: Floats, average: Average
) -> Score:
    """Average `[rows, classes]` ratios. The macro average skips classes without references."""
    per_class, is_labelled = safe_divide(numerator, denominator), reference_counts > 0
    if average == "micro":
        values = safe_divide(numerator.sum(axis=1), denominator.sum(axis=1))
    else:
        values = safe_divide((per_class * is_labelled).sum(axis=1), is_labelled.sum(axis=1))
    return Score.from_rows(values, truth.classes, per_class[0], is_labelled[0])


def check_range(metric: object, low: float, high: float, *options: str) -> None:
    """Raise `HarnessError` unless each attribute in `options` is from `low` to `high`."""
    for option in options:
        value = getattr(metric, option)
        if not low <= value <= high:
            raise HarnessError(f"{option} must be from {low:g} to {high:g}, not {value:g}.")


@dataclass(frozen=True, kw_only=True)
class AveragedMetric:
    """Base of the metrics that score events and offer a macro or a micro average."""

    average: Average = "macro"

    def __post_init__(self) -> None:
        if self.average not in ("macro", "micro"):
            raise HarnessError(f"average must be macro or micro, not '{self.average}'.")

    def applies(self, truth: Truth, output: Output) -> bool:
        return truth.has_times and output.has_events
