import math
from typing import Annotated, ClassVar

import torch
from pydantic import Field

from harness import Augmentation, Batch
from harness_plugins.augmentations.spectrum import compute_level_gain, compute_mean_log_power
from harness_plugins.options import Fraction

FLUCTUATION_DB = 2.0
"""The standard deviation of the noise's level in each frame and bin."""

Decibels = Annotated[float, Field(ge=-100, le=100)]


class StationaryNoise(Augmentation):
    """Adds noise that has the average spectrum of another clip. Targets are unchanged.

    The noise's level is uniform within `level_db` ± `spread_db`, relative to the clip's own. Both
    levels are geometric means, so they follow the background more than the events.
    """

    configured_options: ClassVar = {"noise_probability": "probability"}
    before_finish = True
    domains = ("magnitudes",)
    moves_targets = False

    def __init__(
        self, *, probability: Fraction = 0.5, level_db: Decibels = -5.0, spread_db: Decibels = 10.0
    ) -> None:
        self.probability, self.level_db, self.spread_db = probability, level_db, spread_db

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        if not self.probability:
            return batch
        power = batch.features.square()
        level_samples, apply_samples = torch.rand(
            2, len(power), generator=generator, device=generator.device
        )
        log_power = compute_mean_log_power(power)
        other_log_power = log_power.roll(1, dims=0)
        gain = compute_level_gain(log_power, other_log_power) * (apply_samples < self.probability)
        gain *= 10 ** ((self.level_db + self.spread_db * (2 * level_samples - 1)) / 10)
        noise = torch.empty_like(power).log_normal_(
            0, FLUCTUATION_DB * math.log(10) / 10, generator=generator
        )
        noise *= (gain[:, None] * other_log_power.exp())[:, None]
        # Digital silence, such as the padding of a short clip, is silent in prediction too.
        return batch.replace(features=power.addcmul_(noise, power > 0).sqrt_())
