import torch
from pydantic import PositiveFloat
from torch import Tensor

from harness import Augmentation, Batch
from harness_plugins.augmentations.mixing import (
    compute_pair_weights,
    mix_frames,
    sample_pair_indices,
)
from harness_plugins.options import Fraction


class Mixup(Augmentation):
    """Interpolates each clip and its targets with another clip of the same label type.

    A batch is augmented with `probability`, using one ratio from Beta(`alpha`, `alpha`). Clips
    without targets are unchanged.
    """

    def __init__(
        self,
        *,
        alpha: PositiveFloat = 0.2,
        probability: Fraction = 0.5,
        before_finish: bool = False,
    ) -> None:
        self.alpha, self.probability, self.before_finish = alpha, probability, before_finish

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        device = batch.features.device
        # torch.distributions.Beta takes no generator; this is what it calls.
        alphas = torch.full((2,), self.alpha, dtype=torch.float32, device=device)
        ratio = torch._sample_dirichlet(alphas, generator=generator).min()
        uniform_samples = torch.rand(len(batch.features) + 1, generator=generator, device=device)
        is_mixed = (batch.has_frames | batch.has_tags) & (uniform_samples[0] < self.probability)
        pair_indices = sample_pair_indices(batch, uniform_samples[1:], is_mixed)
        weights = compute_pair_weights(batch, pair_indices, ratio)

        def interpolate(values: Tensor) -> Tensor:
            return mix_frames(values, values[pair_indices], weights)

        return batch.replace(
            features=interpolate(batch.features),
            frames=interpolate(batch.frames),
            tags=torch.lerp(batch.tags, batch.tags[pair_indices], ratio),
            valid=batch.valid | batch.valid[pair_indices],
            annotated=batch.annotated & batch.annotated[pair_indices],
            unknown=batch.unknown | batch.unknown[pair_indices],
            extras={name: interpolate(values) for name, values in batch.extras.items()},
        )
