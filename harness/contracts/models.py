"""The contract of `models` plugins."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from harness.contracts.batch import Batch


class Dimensions(NamedTuple):
    """The input and output sizes of a model: its factory's one positional parameter."""

    bins: int
    """F, the number of bins of the main features."""
    classes: int
    """C, the number of classes."""
    extras: Mapping[str, int] = {}
    """The number of bins of each of the stage's `extra_features`, by name. For one with a
    `score_count`, there is also the entry `NAME.scores`."""


class Prediction(NamedTuple):
    """The output of a model."""

    frame_logits: Tensor
    """[B, K, C] logits that each class is active in each output frame."""
    clip_probabilities: Tensor
    """[B, C] probabilities that each class occurs anywhere in the clip."""


class Model(nn.Module, ABC):
    """A network from features to frame-level and clip-level outputs."""

    stride: int
    """The number of feature frames in one output frame."""
    extras: tuple[str, ...] = ()
    """Names of the `extra_features` that `forward` takes as keywords, each [B, K, bins]."""
    required_features: ClassVar[str | None] = None
    """The name of the only features plugin whose output it accepts, as for a pretrained network."""
    handles_dropouts: ClassVar[bool] = False
    """True to keep its scores in frames of digital silence, unless the whole window is silent."""
    replayable: ClassVar[bool] = False
    """True if, in training, `forward` always runs the same operations, and never reads a tensor's
    values in Python. It can then be captured as a CUDA graph. Subclasses do not inherit it."""

    def fit(self, batches: Iterable[Batch]) -> None:
        """Initialize from normalized training `batches`, unless training starts from a model."""

    @abstractmethod
    def forward(self, features: Tensor, valid: Tensor) -> Prediction:
        """Classify normalized `features` [B, T, F]. Bool `valid` [B, K] is false on padding."""
