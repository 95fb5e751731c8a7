"""The contract of `losses` plugins."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from harness.contracts.batch import Batch
from harness.contracts.models import Prediction


class Loss(ABC):
    """A supervised loss."""

    @abstractmethod
    def __call__(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        """Return named float32 scalars, which the trainer sums. A term without targets is zero."""


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `values` where the broadcast bool `mask` is true, or zero if nowhere."""
    mask = mask.expand_as(values)
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)
