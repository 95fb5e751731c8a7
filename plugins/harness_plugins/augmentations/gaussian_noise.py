from typing import Annotated

import torch
from pydantic import Field

from harness import Augmentation, Batch


class GaussianNoise(Augmentation):
    """Adds white noise to the features, `snr_db` below each clip's root mean square."""

    moves_targets = False

    def __init__(
        self,
        *,
        snr_db: Annotated[float, Field(ge=-100, le=200)] = 30.0,
        before_finish: bool = False,
    ) -> None:
        self.noise_ratio, self.before_finish = 10 ** (-snr_db / 20), before_finish

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        features = batch.features
        # Magnitudes differ by orders of magnitude between bins, so each bin has its own RMS.
        axes = (1,) if self.before_finish else (1, 2)
        rms = features.square().mean(dim=axes, keepdim=True).sqrt()
        noise = torch.randn(features.shape, generator=generator, device=features.device)
        return batch.replace(features=features.addcmul(noise, self.noise_ratio * rms))
