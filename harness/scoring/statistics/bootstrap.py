"""Bootstrap resampling of a test set, expressed as a weight per clip."""

import numpy as np
from numpy.typing import ArrayLike

from harness.errors import HarnessError
from harness.scoring.arrays import Floats
from harness.scoring.ground_truth import Truth

MAX_RESAMPLES = 100_000

_MAX_BIAS_FACTOR = 1 / (2**0.5 - 1)
"""A resample has twice the test set's variance. A bias that grows with the variance doubles, so
the bootstrap estimates it exactly. One that grows with the standard deviation, as that of PSDS does
when all classes are equally hard, grows only by sqrt(2) and is underestimated by this factor."""


def sample_weights(truth: Truth, resamples: int, seed: int) -> Floats:
    """Return `[1 + resamples, clips]`: how often each clip occurs in each resample.

    Row 0 is the test set itself (all ones). Clips that share a group are sampled together,
    unless all are in one group.
    """
    if not 0 <= resamples <= MAX_RESAMPLES or seed < 0:
        raise HarnessError(
            f"resamples must be from 0 to {MAX_RESAMPLES:,} and seed must be non-negative; "
            f"got resamples={resamples}, seed={seed}."
        )
    weights = np.ones((1 + resamples, len(truth.clips)))
    if resamples:
        # Units are numbered by name, so the order of the clips does not change the samples.
        groups = list((truth.groups or {}).values())
        names = groups if len(set(groups)) > 1 else truth.clips
        units, unit_of_clip = np.unique(names, return_inverse=True)
        generator = np.random.default_rng(seed)
        for row in weights[1:]:
            sampled_units = generator.integers(len(units), size=len(units))
            row[:] = np.bincount(sampled_units, minlength=len(units))[unit_of_clip]
    return weights


def compute_interval(samples: ArrayLike, value: float) -> tuple[float, float]:
    """Return the bias-corrected 95% confidence interval of `value` from its bootstrap `samples`.

    A metric can be biased on a finite test set: PSDS subtracts the standard deviation over classes,
    which sampling noise inflates. Resampling adds that noise again, so `mean(samples) - value`
    estimates the bias. The interval is the central 95% of the samples around the corrected value,
    extended over the range of plausible corrections.
    """
    values = np.asarray(samples, dtype=np.float64)
    bias = values.mean() - value
    corrected = value - bias, value - bias * _MAX_BIAS_FACTOR
    lower_margin, upper_margin = np.quantile(values, (0.025, 0.975)) - values.mean()
    low, high = min(min(corrected) + lower_margin, value), max(max(corrected) + upper_margin, value)
    # The interval crosses 0 or 1 only if a sample does, so it contains no impossible score.
    for bound in (0.0, 1.0):
        if min(values.min(), value) >= bound:
            low = max(low, bound)
        if max(values.max(), value) <= bound:
            high = min(high, bound)
    return float(low), float(high)
