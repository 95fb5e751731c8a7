"""The contract of `features` plugins."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Literal

from torch import Tensor, nn

Domain = Literal["magnitudes", "embeddings", "waveform"]
"""What `Features.extract` returns: linear spectral magnitudes, any other vectors, or samples."""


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
    finish_options: ClassVar[tuple[str, ...]] = ()
    """Names of the options that `extract` does not read. They are not in the feature cache key."""
    files_digest: str = ""
    """Hex digest of the external files that `extract` reads, such as pretrained weights. Part of
    the feature cache key; empty if there are none."""

    @abstractmethod
    def extract(self, audio: Tensor) -> Tensor:
        """Return features [B, T, F] for mono float32 `audio` [B, samples].

        It runs once for each window, and the result is cached in the dtype that it returns.
        """

    def finish(self, extracted: Tensor) -> Tensor:
        """Normalize float32 `extracted` [B, T, F], keeping its shape. It runs on every batch."""
        return extracted

    def fit(self, frames: Iterable[Tensor]) -> None:
        """Estimate buffers from `frames`, blocks [N, F] of the training clips' `extract` output."""
