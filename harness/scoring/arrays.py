"""Array type aliases and run-length operations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def expand_ranges(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Return every pair `(i, k)` with `starts[i] <= k < stops[i]`, in order, as two arrays."""
    counts = stops - starts
    range_indices = np.repeat(np.arange(len(counts)), counts)
    return range_indices, np.arange(len(range_indices)) + (stops - np.cumsum(counts))[range_indices]


def find_run_starts(keys: NDArray[Any]) -> Indices:
    """Return the first index of each run of equal keys."""
    return np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))


def find_run_ends(keys: NDArray[Any]) -> Indices:
    """Return the last index of each run of equal keys."""
    return np.flatnonzero(np.append(keys[1:] != keys[:-1], len(keys) > 0))


def safe_divide(numerator: Any, denominator: Any) -> Floats:
    """Divide elementwise, returning 0 where `denominator` is 0."""
    zeros = np.zeros(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)))
    return np.divide(numerator, denominator, out=zeros, where=denominator != 0)
