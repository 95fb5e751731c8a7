"""The contract of `features` plugins."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

Domain = Literal["magnitudes", "embeddings", "waveform"]
"""What `Features.extract` returns: linear spectral magnitudes, any other vectors, or samples."""
SCORES_SUFFIX = ".scores"
"""Follows the name of one of the `extra_features`, in the name of its class scores."""


class Features(nn.Module, ABC):
    """A feature extractor: the cached `extract`, then per-batch normalization in `finish`.

    The features of a clip must not depend on the other clips of its batch.
    """

    sample_rate: int
    """The sample rate in Hz of the audio that `extract` receives."""
    hop: int
    """The number of samples from one feature frame to the next."""
    bins: int
    """F, the number of values in a feature frame."""
    domain: ClassVar[Domain] = "magnitudes"
    """The kind of values that `extract` returns, checked against `Augmentation.domains`."""
    external_data: ClassVar[bool] = False
    """True if it is pretrained. Result tables mark the rows that use it, and the configurator
    `rules` adapts the training of a stage that has it among its `extra_features`."""
    licence: ClassVar[str] = ""
    """The terms of its pretrained weights. A saved model and an ONNX file record them."""
    score_count: int = 0
    """How many of a frame's last values are square roots of a classifier's probabilities. If it is
    among the `extra_features`, the model also gets those probabilities, as `NAME.scores`."""
    batch_size: ClassVar[int] = 1
    """The most windows that `extract` receives at once. Each CPU thread gets its own batch."""
    finish_options: ClassVar[tuple[str, ...]] = ()
    """Names of the options that `extract` does not read. They are not in the feature cache key."""
    files_digest: str = ""
    """Hex digest of the external files that `extract` reads, such as pretrained weights. Part of
    the feature cache key; empty if there are none."""

    @abstractmethod
    def extract(self, audio: Tensor) -> Tensor:
        """Return features [B, T, F] for mono float32 `audio` [B, samples].

        It runs once for each window, and the result is cached in the dtype that it returns. A
        frame of zeros marks digital silence, in which a detector reports no event.
        """

    def finish(self, extracted: Tensor) -> Tensor:
        """Normalize float32 `extracted` [B, T, F], keeping its shape. It runs on every batch."""
        return extracted

    def fit(self, frames: Iterable[Tensor]) -> None:
        """Estimate buffers from `frames`, blocks [N, F] of the training clips' `extract` output."""


class StandardizedFeatures(Features):
    """Features that store each bin's mean and standard deviation over the training clips.

    With `shared_deviation`, there is one deviation: the root mean square of those of the bins.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, bins: int, shared_deviation: bool = False) -> None:
        super().__init__()
        self.bins = bins
        self.register_buffer("mean", torch.zeros(bins))
        self.register_buffer("deviation", torch.ones(1 if shared_deviation else bins))

    def standardize(self, values: Tensor) -> Tensor:
        return (values - self.mean).div_(self.deviation)

    def fit_statistics(self, blocks: Iterable[Tensor], min_std: float) -> None:
        """Set `mean` and `deviation` from `blocks` of shape [frames, bins].

        `min_std` bounds the standardized value of a bin that is constant in the training clips.
        """
        frame_count, moments = 0, torch.zeros(2, self.bins, dtype=torch.float64)
        for block in map(Tensor.double, blocks):
            frame_count += len(block)
            moments += torch.stack([block.sum(dim=0), block.square().sum(dim=0)])
        mean, mean_square = moments / frame_count
        self.mean.copy_(mean)
        variance = (mean_square - mean**2).clamp(min=min_std**2)
        self.deviation.copy_(variance.view(len(self.deviation), -1).mean(dim=1).sqrt())
