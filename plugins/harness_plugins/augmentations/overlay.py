from typing import ClassVar

import torch
from pydantic import NonNegativeFloat

from harness import Augmentation, Batch
from harness_plugins.augmentations.mixing import (
    compute_pair_weights,
    mix_frames,
    sample_pair_indices,
)
from harness_plugins.augmentations.spectrum import compute_level_gain, compute_mean_log_power
from harness_plugins.options import Fraction


class Overlay(Augmentation):
    """Mixes each clip with another in the power domain, and takes the union of their targets.

    The other clip is scaled to the level of the first, within ±`gain_db`, so that a loud clip does
    not mask the events of a quiet one.
    """

    configured_options: ClassVar = {"overlay_probability": "probability"}
    before_finish = True
    domains = ("magnitudes",)

    def __init__(self, *, probability: Fraction = 0.5, gain_db: NonNegativeFloat = 6.0) -> None:
        self.probability, self.gain_db = probability, gain_db

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        order_samples, mix_samples, gain_samples = torch.rand(
            3, len(batch.features), generator=generator, device=generator.device
        )
        pair_indices = sample_pair_indices(batch, order_samples, mix_samples < self.probability)
        pair = batch.map(lambda values: values[pair_indices])
        power = batch.features.square()
        log_power = compute_mean_log_power(power)
        pair_gain = compute_level_gain(log_power, log_power[pair_indices])
        pair_weight = 1 / (1 + 10 ** (self.gain_db * (1 - 2 * gain_samples) / 10))
        pair_power = power[pair_indices] * pair_gain[:, None, None]
        tags = torch.maximum(batch.tags, pair.tags)
        weights = compute_pair_weights(batch, pair_indices, pair_weight)
        extra_weights = compute_pair_weights(batch, pair_indices, torch.full_like(pair_weight, 0.5))
        return batch.replace(
            features=mix_frames(power, pair_power, weights).sqrt_(),
            frames=torch.maximum(batch.frames, pair.frames),
            tags=tags,
            valid=batch.valid | pair.valid,
            annotated=(batch.annotated & pair.annotated) | (tags > 0),
            unknown=batch.unknown | pair.unknown,
            extras={
                name: mix_frames(value, pair.extras[name], extra_weights)
                for name, value in batch.extras.items()
            },
        )
