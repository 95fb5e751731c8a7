"""The average spectrum of a clip, by which augmentations match levels."""

import torch
from torch import Tensor

SILENCE_RATIO = 1e-6
"""A frame with at most this fraction of its clip's mean power counts as silence."""
MIN_BIN_RATIO = 1e-7
"""For the average, each bin has at least this fraction of its frame's power."""


def compute_mean_log_power(power: Tensor) -> Tensor:
    """Return [B, F] the mean logarithm of `power` [B, T, F] over the frames that are not silent.

    It is -inf for a clip whose frames are all silent.
    """
    frame_power = power.sum(dim=2, keepdim=True)
    is_audible = frame_power > SILENCE_RATIO * frame_power.mean(dim=1, keepdim=True)
    log_power = (power + MIN_BIN_RATIO * frame_power).log_().masked_fill_(~is_audible, 0)
    return torch.where(
        is_audible.any(dim=1), log_power.sum(dim=1) / is_audible.sum(dim=1), -torch.inf
    )


def compute_level_gain(log_power: Tensor, other_log_power: Tensor) -> Tensor:
    """Return [B] the power gain that brings `other_log_power` [B, F] to the level of `log_power`.

    The level is the geometric mean, which a few loud bins, such as a hum's, do not dominate. The
    gain is 1 if either clip is silent.
    """
    return (log_power - other_log_power).mean(dim=1).nan_to_num(0, 0, 0).exp()
