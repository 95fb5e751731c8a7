import torch
from pydantic import PositiveFloat
from torch import Tensor

from harness import Augmentation, Batch
from harness_plugins.options import Fraction


def sample_pair_indices(batch: Batch, uniform_samples: Tensor, is_mixed: Tensor) -> Tensor:
    """Return [B] indices that pair each clip with a random clip of the same label type.

    `uniform_samples` [B] in [0, 1) sets the permutation. A clip for which `is_mixed` [B] is false
    is paired with itself.
    """
    label_kinds = batch.has_frames + 2 * batch.has_tags + 4 * batch.is_pseudo
    pair_indices = torch.empty_like(label_kinds)
    pair_indices[label_kinds.argsort(stable=True)] = (2 * label_kinds + uniform_samples).argsort(
        stable=True
    )
    return torch.where(
        is_mixed, pair_indices, torch.arange(len(label_kinds), device=label_kinds.device)
    )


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

        def interpolate(values: Tensor) -> Tensor:
            return torch.lerp(values, values[pair_indices], ratio)

        # The clip itself always has the larger weight, so its `valid` mask is kept.
        return batch.replace(
            features=interpolate(batch.features),
            frames=interpolate(batch.frames),
            tags=interpolate(batch.tags),
            annotated=batch.annotated & batch.annotated[pair_indices],
            unknown=batch.unknown | batch.unknown[pair_indices],
            extras={name: interpolate(values) for name, values in batch.extras.items()},
        )
