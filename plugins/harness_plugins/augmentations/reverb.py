from typing import Annotated

import torch
from pydantic import Field

from harness import Augmentation, Batch
from harness_plugins.options import Fraction


class Reverb(Augmentation):
    """Simulates reverberation by adding an exponentially decaying tail. Targets are unchanged.

    The tail decays by 60 dB in at most `frames` feature frames, and has at most `strength` times
    the power of the direct sound.
    """

    before_finish = True
    domains = ("magnitudes",)
    moves_targets = False

    def __init__(
        self,
        *,
        probability: Fraction = 0.5,
        frames: Annotated[int, Field(ge=2, le=1024)] = 32,
        strength: Fraction = 0.7,
    ) -> None:
        self.probability, self.frames, self.strength = probability, frames, strength

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        power = batch.features.square()
        uniform_samples = torch.rand(
            3, len(power), 1, 1, generator=generator, device=generator.device
        )
        decay = 1e-6 ** (1 / (self.frames * (0.25 + 0.75 * uniform_samples[0])))
        tail, lag = power.clone(), 1
        while lag < min(self.frames, power.shape[1]):
            tail[:, lag:] += decay**lag * tail[:, :-lag]
            lag *= 2
        weight = (
            self.strength
            * uniform_samples[1]
            * (uniform_samples[2] < self.probability)
            * (1 - decay)
        )
        power[:, 1:] += weight * tail[:, :-1]
        return batch.replace(features=power.sqrt_())
