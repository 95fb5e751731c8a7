"""Recurrent branches of one network, which train separately and predict together."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from harness import Dimensions, Prediction
from harness.layers import AttentionHead, BiGRU, Dropout

_EPSILON = 1e-7


def build_branch(
    dimensions: Dimensions, width: int, gru_size: int, gru_layers: int, dropout: float
) -> nn.ModuleDict:
    """Return the layers after convolutions of `width` channels. Projections are in name order."""
    projections = nn.ModuleList(
        nn.Sequential(Dropout(dropout), nn.Linear(bins, width))
        for _, bins in sorted(dimensions.extras.items())
    )
    recurrent = nn.Sequential(
        BiGRU(width * (1 + len(projections)), gru_size),
        *(BiGRU(2 * gru_size, gru_size) for _ in range(gru_layers - 1)),
        Dropout(dropout),
    )
    head = AttentionHead(2 * gru_size, dimensions.classes)
    return nn.ModuleDict({"projections": projections, "recurrent": recurrent, "head": head})


def run_branch(
    branch: Any,
    sequence: Tensor,
    extras: Sequence[Tensor],
    valid: Tensor,
    adjust_logits: Callable[[Tensor], Tensor] | None,
) -> Prediction:
    """Classify `sequence` [B, K, width]. `branch` has the attributes that `build_branch` gives."""
    projected = (project(extra) for project, extra in zip(branch.projections, extras, strict=True))
    return branch.head(
        branch.recurrent(torch.cat([sequence, *projected], dim=-1)), valid, adjust_logits
    )


def sample_predictions(predictions: Sequence[Prediction]) -> Prediction:
    """Take each output value from one of `predictions`, drawn uniformly.

    The expected loss is then the mean of the branches' own losses. Each branch is therefore a
    detector by itself, as a member of an ensemble is.
    """

    def sample(values: Sequence[Tensor]) -> Tensor:
        indices = torch.randint(len(values), (1, *values[0].shape), device=values[0].device)
        return torch.stack(list(values)).gather(0, indices)[0]

    return Prediction(*map(sample, zip(*predictions, strict=True)))


def average_predictions(predictions: Sequence[Prediction]) -> Prediction:
    """Average the frame probabilities and the clip probabilities of `predictions`."""
    logits, clip_probabilities = map(torch.stack, zip(*predictions, strict=True))
    frame_probabilities = logits.sigmoid().mean(dim=0)
    return Prediction(frame_probabilities.logit(eps=_EPSILON), clip_probabilities.mean(dim=0))
