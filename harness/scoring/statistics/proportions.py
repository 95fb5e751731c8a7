"""Confidence bounds of proportions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def compute_lower_bound(successes: ArrayLike, trials: ArrayLike, tail_probability: float) -> Any:
    """Return the Clopper-Pearson lower bound, which fails with at most `tail_probability`."""
    from scipy.special import betaincinv

    counts = np.asarray(successes, np.float64)
    bounds = betaincinv(counts, np.asarray(trials) - counts + 1, tail_probability)
    return np.where(counts > 0, bounds, 0.0)
