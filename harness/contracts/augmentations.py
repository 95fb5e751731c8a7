"""The contract of `augmentations` plugins."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch

from harness.contracts.batch import Batch
from harness.contracts.features import Domain


class Augmentation(ABC):
    """A random transformation of a training batch."""

    before_finish: bool = False
    """True to run before `Features.finish`, for example on magnitudes before the logarithm."""
    domains: ClassVar[tuple[Domain, ...]] = ("magnitudes", "embeddings", "waveform")
    """The domains of the stage's main features that it accepts. Any other is a planning error."""
    moves_targets: ClassVar[bool] = True
    """False if only the features change. Only then may it be `student_noise` or `teacher_noise`."""

    @abstractmethod
    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        """Return a new batch, whose targets and masks are transformed along with its features.

        Every random number must be drawn from `generator`, which is on the batch's device.
        """
