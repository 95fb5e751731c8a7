"""Simulated test sets, and a simulated detector whose scores are smooth like a real one's."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from harness.scoring import Events, FrameScores, Truth

FRAMES, FRAME_SECONDS, CLIP_SECONDS = 156, 0.064, 10.0
_CLIPS_PER_BLOCK = 200


def simulate_truth(generator: np.random.Generator, clips: int, classes: int) -> Truth:
    """Independent clips with about 3.6 events each, as in DESED, in classes of unequal size."""
    clip = np.repeat(np.arange(clips), generator.poisson(3.6, clips))
    class_weights = np.linspace(1, 3, classes)
    label = generator.choice(classes, len(clip), p=class_weights / class_weights.sum())
    length = generator.lognormal(0, 0.8, len(clip)).clip(0.25, CLIP_SECONDS)
    onset = generator.uniform(0, CLIP_SECONDS - length)
    names = tuple(f"clip{i}.wav" for i in range(clips))
    class_names = tuple(f"class{i}" for i in range(classes))
    events = Events(names, class_names, clip, label, onset.round(3), (onset + length).round(3))
    return Truth(events, dict.fromkeys(names, CLIP_SECONDS))


def simulate_scores(
    generator: np.random.Generator, truth: Truth, spread: float = 0.0
) -> FrameScores:
    """float32 probabilities: blurred labels of varying strength, confusions, and smooth noise.

    The mean logit of an event is up to `spread` higher for some classes, and lower for others.
    """
    events, classes = truth.events, len(truth.classes)
    values = np.zeros((len(truth.clips), FRAMES, classes), dtype=np.float32)
    ends = np.stack((events.onset, events.offset)) + generator.normal(0, 0.08, (2, len(events)))
    first, last = np.rint(ends / FRAME_SECONDS).astype(int).clip(0, FRAMES)
    strength = generator.normal(6 + np.linspace(spread, -spread, classes)[events.label], 2)
    for clip, label, start, stop, height in zip(
        events.clip, events.label, first, last, strength, strict=True
    ):
        values[clip, start:stop, label] += height
        values[clip, start:stop, (label + 1) % classes] += height / 4
    for start in range(0, len(values), _CLIPS_PER_BLOCK):
        block = values[start : start + _CLIPS_PER_BLOCK]
        noise = generator.standard_normal(block.shape, dtype=np.float32)
        bias = generator.standard_normal((len(block), 1, classes), dtype=np.float32)
        block[:] = expit(_smooth_frames(block, 1) + 3 * _smooth_frames(noise, 3) + bias - 4.5)
    return FrameScores.from_array(truth.clips, truth.classes, values, FRAME_SECONDS)


def _smooth_frames(values: NDArray[np.float32], frames: float) -> NDArray[np.float32]:
    return gaussian_filter1d(values, frames, axis=1)
