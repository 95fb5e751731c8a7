from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from harness import Augmentation, Batch

Factor = Annotated[float, Field(ge=1, le=4)]


class Stretch(Augmentation):
    """Rescales each clip's axes by random factors of at most `time` and `frequency`.

    The result starts at a random frame, and wraps around at the end of the clip.
    """

    configured_options: ClassVar = {"time_stretch": "time"}
    domains = ("magnitudes",)

    def __init__(self, *, time: Factor = 1.25, frequency: Factor = 1.1) -> None:
        self.time, self.frequency = time, frequency

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        batch_size, _, bins = batch.features.shape
        device, frame_count = generator.device, batch.valid.shape[1]
        uniform_samples = torch.rand(3, batch_size, 1, generator=generator, device=device)
        # Any frame may hold the tagged event, so a tagged clip is never slowed and truncated.
        exponent = torch.where(
            batch.has_tags[:, None], uniform_samples[0], 2 * uniform_samples[0] - 1
        )
        speed, rows = self.time**exponent, torch.arange(batch_size, device=device)[:, None]

        def resample_time(values: Tensor, stride: int = 1) -> Tensor:
            times = (torch.arange(values.shape[1], device=device) + 0.5) / stride
            sources = (times * speed + uniform_samples[1] * frame_count) * stride
            return values[rows, sources.long() % (frame_count * stride)]

        bin_indices = torch.arange(bins, device=device)
        sources = (bin_indices * self.frequency ** (2 * uniform_samples[2] - 1)).clamp(max=bins - 1)
        weights = (1 - (bin_indices[:, None] - sources[:, None]).abs()).clamp(min=0)
        return batch.replace(
            features=resample_time(batch.features, batch.stride) @ weights,
            frames=resample_time(batch.frames),
            valid=resample_time(batch.valid),
            unknown=resample_time(batch.unknown),
            extras={name: resample_time(values) for name, values in batch.extras.items()},
        )
