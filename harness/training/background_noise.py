"""Windows of quiet noise, as examples of audio without events.

A data set of short clips seldom has any, and its model would report its most noise-like class.
"""

from collections.abc import Mapping

import numpy as np
import torch

from harness.contracts import Batch
from harness.data.windows.extraction import Extractor
from harness.data.windows.window_dataset import MAIN_FEATURES

WINDOW_COUNT = 24
LEVEL_RANGE_DB = (-90, -50)
"""The root mean square, relative to full scale."""
MAX_SLOPE = 1.2
"""The magnitudes fall as frequency ** -slope: 0 is white noise, and 1 is brown noise."""


class BackgroundNoise:
    """Replaces each clip of a batch by noise with `probability`."""

    def __init__(self, extractors: Mapping[str, Extractor], probability: float, seed: int) -> None:
        self.probability, self.seed = probability, seed
        sample_count = extractors[MAIN_FEATURES].grid.window_samples
        generator, windows = np.random.default_rng(seed), []
        frequencies = np.fft.rfftfreq(sample_count)
        for level_db in np.linspace(*LEVEL_RANGE_DB, WINDOW_COUNT):
            corner, slope = 10 ** generator.uniform(-3, -1), generator.uniform(0, MAX_SLOPE)
            spectrum = np.fft.rfft(generator.standard_normal(sample_count))
            noise = np.fft.irfft(spectrum / (frequencies + corner) ** slope, sample_count)
            windows.append((noise * 10 ** (level_db / 20) / noise.std()).astype(np.float32))
        self.features = {
            name: torch.stack([extractor(window) for window in windows]).float()
            for name, extractor in extractors.items()
        }

    def insert_windows(self, batch: Batch, step: int) -> None:
        """Modify `batch` in place. A replaced clip keeps its kind of targets, all negative."""
        generator = np.random.default_rng([self.seed, step])
        for row in np.flatnonzero(generator.random(len(batch.features)) < self.probability):
            index = generator.integers(WINDOW_COUNT)
            for name, values in {MAIN_FEATURES: batch.features, **batch.extras}.items():
                values[row] = self.features[name][index]
            batch.frames[row] = batch.tags[row] = 0
            batch.valid[row] = batch.annotated[row] = True
            batch.unknown[row] = False
