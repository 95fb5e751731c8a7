"""The shapes that a spectrogram takes on its way through a convolutional network."""

from collections.abc import Sequence
from math import prod

from torch import Tensor, nn


class ToImage(nn.Module):
    """Features [B, T, F] -> an image with one channel, [B, 1, T, F]."""

    def forward(self, features: Tensor) -> Tensor:
        return features[:, :, :, None].permute(0, 3, 1, 2)


class ToSequence(nn.Module):
    """An image [B, C, K, F] -> a sequence [B, K, C], averaging the bins that are left."""

    def forward(self, image: Tensor) -> Tensor:
        pixels = image.permute(0, 2, 3, 1)
        return pixels.squeeze(2) if pixels.shape[2] == 1 else pixels.mean(2)


def pooling_sizes(bins: int, blocks: int, time_pooling: Sequence[int]) -> list[tuple[int, int]]:
    """Each block's pooling over (time, frequency). Frequency halves until one bin is left.

    The first blocks pool time as given. If there are too few, the last does what remains.
    """
    times = [*time_pooling, *[1] * blocks]
    times[blocks - 1 :] = [prod(times[blocks - 1 :])]
    return [(time, 2 if bins >> block > 1 else 1) for block, time in enumerate(times)]
