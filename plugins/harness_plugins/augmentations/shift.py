from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from harness import Augmentation, Batch


class Shift(Augmentation):
    """Rolls each clip in time and frequency by Gaussian offsets, in feature frames and bins.

    The time offset is rounded to whole output frames, so that the targets follow exactly.
    """

    # The same fraction of the spectrum, as these scales have fewer mel bands.
    scale_defaults: ClassVar[dict[str, Any]] = {"demo": {"bins": 1}, "small": {"bins": 2}}

    def __init__(self, *, frames: NonNegativeFloat = 32, bins: NonNegativeFloat = 4) -> None:
        self.frames, self.bins = frames, bins

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        features = batch.features
        noise = torch.randn(2, len(features), generator=generator, device=features.device)
        frame_offsets = (noise[0] * self.frames / batch.stride).round().long()
        bins = (noise[1] * self.bins).round().long()
        # Feature frames after the last output frame are not rolled: they would misalign targets.
        aligned_length = batch.frames.shape[1] * batch.stride
        rolled = _roll(features[:, :aligned_length], frame_offsets * batch.stride, dim=1)
        return batch.replace(
            features=_roll(torch.cat([rolled, features[:, aligned_length:]], dim=1), bins, dim=2),
            frames=_roll(batch.frames, frame_offsets, dim=1),
            valid=_roll(batch.valid, frame_offsets, dim=1),
            unknown=_roll(batch.unknown, frame_offsets, dim=1),
            extras={
                name: _roll(values, frame_offsets, dim=1) for name, values in batch.extras.items()
            },
        )


def _roll(values: Tensor, offsets: Tensor, dim: int) -> Tensor:
    """Like `torch.roll`, with an offset for each clip."""
    length = values.shape[dim]
    source_indices = (torch.arange(length, device=values.device) - offsets[:, None]) % length
    shape = [len(values)] + [length if axis == dim else 1 for axis in range(1, values.dim())]
    return values.gather(dim, source_indices.view(shape).expand_as(values))
