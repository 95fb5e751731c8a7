"""The pairing and weighting of clips, shared by the augmentations that mix two."""

import torch
from torch import Tensor

from harness import Batch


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


def mix_frames(values: Tensor, pair_values: Tensor, weights: Tensor) -> Tensor:
    """Interpolate `values` [B, T or K, F] towards `pair_values` by `weights` [B, K]."""
    frame_count = weights.shape[1]
    frame_indices = torch.arange(values.shape[1], device=values.device)
    frame_indices = (frame_indices // (values.shape[1] // frame_count)).clamp(max=frame_count - 1)
    return torch.lerp(values, pair_values, weights[:, frame_indices, None])


def compute_pair_weights(batch: Batch, pair_indices: Tensor, weight: Tensor) -> Tensor:
    """Return [B, K] the weight of each clip's pair: `weight` [B] where both clips hold audio.

    Padding mirrors its clip's events without their targets, so it is never mixed into audio.
    """
    return torch.where(batch.valid, weight.view(-1, 1), 1) * batch.valid[pair_indices]
