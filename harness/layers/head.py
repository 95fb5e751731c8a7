"""The classifier head: a sequence of embeddings to frame and clip outputs."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from harness.contracts import Prediction

_MIN_WEIGHT = 1e-7


class AttentionHead(nn.Module):
    """Frame logits, and their probabilities averaged with attention. Never in reduced precision.

    The weights are a softmax over classes, renormalised over the valid frames.
    """

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.frames = nn.Linear(inputs, classes)
        self.attention = nn.Linear(inputs, classes)

    def start_at(self, probability: float) -> None:
        """Initialize the frame outputs to `probability`, the prior of a class in a frame."""
        nn.init.constant_(self.frames.bias, math.log(probability / (1 - probability)))

    def forward(
        self,
        sequence: Tensor,
        valid: Tensor,
        adjust_logits: Callable[[Tensor], Tensor] | None = None,
    ) -> Prediction:
        """Classify `sequence` [B, K, inputs]. Bool `valid` [B, K] is false on padding.

        `adjust_logits` transforms the frame logits before they are pooled.
        """
        with torch.autocast(sequence.device.type, enabled=False):
            sequence = sequence.to(self.frames.weight.dtype)
            logits, scores = self.frames(sequence), self.attention(sequence)
            logits = adjust_logits(logits) if adjust_logits else logits
            # A softmax over one class is constant, so a lone class competes with "nothing".
            weights = scores.softmax(-1) if self.frames.out_features > 1 else scores.sigmoid()
            weights = weights.clamp(min=_MIN_WEIGHT) * valid[:, :, None]
            clip_probabilities = (logits.sigmoid() * weights).sum(1) / weights.sum(1).clamp(
                min=_MIN_WEIGHT
            )
            return Prediction(logits, clip_probabilities.clamp(max=1))
