from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat

from harness import Augmentation, Batch


class FilterAugment(Augmentation):
    """Applies a random piecewise-linear filter to each clip (FilterAugment, arXiv 2110.03282).

    The gain at each edge of the `bands` frequency bands is uniform within ±`gain_db`, and is
    interpolated in dB between the edges. A gain within ±`level_db` is added to all bins.
    """

    before_finish = True
    domains = ("magnitudes",)
    moves_targets = False

    def __init__(
        self,
        *,
        bands: Annotated[int, Field(ge=1, le=128)] = 4,
        gain_db: NonNegativeFloat = 6.0,
        level_db: NonNegativeFloat = 0.0,
    ) -> None:
        self.bands, self.gain_db, self.level_db = bands, gain_db, level_db

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        batch_size, _, bins = batch.features.shape

        def sample_uniform(count: int) -> torch.Tensor:
            return torch.rand(batch_size, count, generator=generator, device=generator.device)

        widths = 0.25 + sample_uniform(self.bands)
        widths = (widths / widths.sum(dim=1, keepdim=True))[:, :, None]
        gains = self.gain_db * (2 * sample_uniform(self.bands + 1) - 1)
        positions = torch.linspace(0, 1, bins, device=generator.device)
        band_progress = ((positions - widths.cumsum(dim=1)) / widths + 1).clamp(0, 1)
        decibels = gains[:, :1] + (band_progress * gains.diff()[:, :, None]).sum(dim=1)
        decibels += self.level_db * (2 * sample_uniform(1) - 1)
        return batch.replace(features=batch.features * 10 ** (decibels[:, None] / 20))
