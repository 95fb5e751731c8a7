"""Fits one class's linear classifier from a few spans, and unlabelled frames as weak negatives."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Frames = NDArray[np.float32]
"""Embeddings [frames, size]."""

MAX_FRAMES_PER_SPAN = 24
PROTOTYPE_NORM = 8.0
"""The norm of the prior's mean, which points from the background to the mean positive span."""
PRIOR_PRECISION = 0.15
NEWTON_STEPS = 12


def sample_frames(frames: Frames) -> Frames:
    """Return at most `MAX_FRAMES_PER_SPAN` evenly spaced rows of `frames`."""
    count = min(len(frames), MAX_FRAMES_PER_SPAN)
    return frames[(2 * np.arange(count) + 1) * len(frames) // (2 * count)]


def fit_classifier(
    positives: Sequence[Frames], negatives: Sequence[Frames], background: Frames
) -> NDArray[np.float64]:
    """Return the weights [size + 1] of a logistic regression, with the bias last.

    Each span weighs as much as all of `background`, which may hold the class. The weights have a
    Gaussian prior around the class's prototype, which ranks well before there are any negatives.
    """
    spans = [*positives, *negatives, background]
    lengths = np.array([len(span) for span in spans])
    inputs = np.pad(np.concatenate(spans), ((0, 0), (0, 1)), constant_values=1)
    targets = np.repeat(np.arange(len(spans)) < len(positives), lengths)
    row_weights = np.repeat(1 / lengths, lengths)
    prototype = np.mean([span.mean(axis=0) for span in positives], axis=0) - background.mean(axis=0)
    prior_mean = np.append(PROTOTYPE_NORM * prototype / (np.linalg.norm(prototype) + 1e-9), 0)
    prior_precision = np.append(np.full(len(prototype), PRIOR_PRECISION), 1e-3)

    weights = np.zeros(len(prior_mean))
    for _ in range(NEWTON_STEPS):
        probabilities = expit(inputs @ weights.astype(np.float32))
        errors = (row_weights * (probabilities - targets)).astype(np.float32)
        gradient = errors @ inputs + prior_precision * (weights - prior_mean)
        curvature = (row_weights * probabilities * (1 - probabilities)).astype(np.float32)
        scaled = inputs * np.sqrt(curvature)[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(prior_precision), gradient)
        weights -= step
        if np.abs(step).max() < 1e-2:
            break
    return weights
