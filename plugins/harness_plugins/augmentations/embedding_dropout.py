import torch

from harness import Augmentation, Batch
from harness.contracts import SCORES_SUFFIX
from harness_plugins.options import DropoutProbability, Fraction


class EmbeddingDropout(Augmentation):
    """Zeroes channels of the `extra_features` for a whole clip, or all of its channels at once.

    Each channel is dropped with `channel_probability`, and the others are rescaled. A clip loses
    all channels with `clip_probability`, so that the model also learns from its main features.
    """

    moves_targets = False

    def __init__(
        self, *, channel_probability: DropoutProbability = 0.5, clip_probability: Fraction = 0.2
    ) -> None:
        self.channel_probability, self.clip_probability = channel_probability, clip_probability

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        extras = dict(batch.extras)
        for name, values in batch.extras.items():
            if name.endswith(SCORES_SUFFIX):
                continue
            clip_count, _, channel_count = values.shape
            uniform_samples = torch.rand(
                clip_count, 1, channel_count + 1, generator=generator, device=generator.device
            )
            keep_clip = uniform_samples[..., :1] >= self.clip_probability
            keep_channel = uniform_samples[..., 1:] >= self.channel_probability
            extras[name] = values * ((keep_clip & keep_channel) / (1 - self.channel_probability))
        return batch.replace(extras=extras)
