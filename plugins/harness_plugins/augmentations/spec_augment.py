from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from harness import Augmentation, Batch
from harness_plugins.options import Fraction

MaskCount = Annotated[int, Field(ge=0, le=100)]


class SpecAugment(Augmentation):
    """Zeroes random ranges of frames and bins (SpecAugment).

    `time_share` and `frequency_share` are the maximum width of one mask, as a fraction of its axis.
    """

    configured_options: ClassVar = {"frequency_mask_count": "frequency_masks"}
    moves_targets = False

    def __init__(
        self,
        *,
        time_masks: MaskCount = 2,
        time_share: Fraction = 0.02,
        frequency_masks: MaskCount = 2,
        frequency_share: Fraction = 0.1,
    ) -> None:
        self.time = time_masks, time_share
        self.frequency = frequency_masks, frequency_share

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        batch_size, frames, bins = batch.features.shape
        time_mask = _sample_masks(batch_size, frames, *self.time, generator)
        frequency_mask = _sample_masks(batch_size, bins, *self.frequency, generator)
        masked = time_mask[:, :, None] | frequency_mask[:, None, :]
        return batch.replace(features=batch.features.masked_fill(masked, 0))


def _sample_masks(
    batch_size: int, length: int, mask_count: int, max_fraction: float, generator: torch.Generator
) -> Tensor:
    """Return a bool tensor [batch_size, length] that is true inside any masked range."""
    uniform_samples = torch.rand(
        2, batch_size, mask_count, 1, generator=generator, device=generator.device
    )
    widths = uniform_samples[0] * max_fraction * length
    starts = uniform_samples[1] * (length - widths)
    centres = torch.arange(length, device=generator.device) + 0.5
    return ((centres >= starts) & (centres < starts + widths)).any(dim=1)
