"""YAMNet's input spectrogram, and its frozen embeddings."""

from collections.abc import Iterable
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from harness import Features
from harness.contracts import Encoder
from harness_plugins.encoders.yamnet.network import (
    EMBEDDING_BLOCKS,
    LICENCE,
    MEL_BINS,
    MEL_HOP,
    SAMPLE_RATE,
    WEIGHTS,
    WIDTHS,
    YAMNet,
)
from harness_plugins.features.mel import build_kaldi_filters, compute_modulus

WINDOW_SAMPLES, FFT_SIZE = 400, 512
MIN_HZ, MAX_HZ = 125.0, 7500.0
LOG_OFFSET = 0.001
MIN_EMBEDDING_STD = 0.01
INTERPOLATED_STRIDE = 2
"""Mel frames per extracted embedding. Averaging these onto a model's frames keeps their timing."""

BlockIndex = Annotated[int, Field(ge=4, le=13)]
"""The blocks whose time step is 80 ms or longer."""


class YAMNetMel(Features):
    """YAMNet's input: 64 log-mel bands every 10 ms, for the models `yamnet` and `yamnet_gru`."""

    domain = "magnitudes"
    external_data, licence = True, LICENCE
    sample_rate, hop, bins = SAMPLE_RATE, MEL_HOP, MEL_BINS
    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        filters = build_kaldi_filters(SAMPLE_RATE, FFT_SIZE, MEL_BINS, MIN_HZ, MAX_HZ)
        self.register_buffer("filters", filters)
        self.register_buffer("window", torch.hann_window(WINDOW_SAMPLES))

    def extract(self, audio: Tensor) -> Tensor:
        padded = pad(audio, (WINDOW_SAMPLES // 2, WINDOW_SAMPLES // 2))
        frames = padded.unfold(-1, WINDOW_SAMPLES, MEL_HOP) * self.window
        spectrum = torch.fft.rfft(pad(frames, (0, FFT_SIZE - WINDOW_SAMPLES)))
        return compute_modulus(spectrum) @ self.filters

    def finish(self, extracted: Tensor) -> Tensor:
        return (extracted + LOG_OFFSET).log()


class YAMNetEmbeddings(Encoder):
    """Frozen embeddings from YAMNet, which is trained on AudioSet, interpolated to 20 ms.

    The outputs of `blocks` are averaged over frequency and concatenated. Their square roots are
    centred, and all channels share one scale, so that a rarely active channel is not amplified. A
    saved detector holds YAMNet's weights.
    """

    files, licence = (WEIGHTS,), LICENCE
    batch_size, normalise_level = 1, False

    def __init__(
        self,
        *,
        blocks: Annotated[tuple[BlockIndex, ...], Field(min_length=1, max_length=10)] = (
            EMBEDDING_BLOCKS
        ),
    ) -> None:
        super().__init__(sum(WIDTHS[index] for index in blocks), shared_deviation=True)
        self.block_indices = blocks
        self.mel, self.network = YAMNetMel(), YAMNet()
        self.sample_rate, self.hop = SAMPLE_RATE, MEL_HOP * INTERPOLATED_STRIDE

    def embed(self, audio: Tensor) -> Tensor:
        log_mel = self.mel.finish(self.mel.extract(audio))
        return self.network(log_mel, self.block_indices, INTERPOLATED_STRIDE)

    def finish(self, extracted: Tensor) -> Tensor:
        return self.standardize(extracted.clamp(min=0).sqrt_())  # added noise can be negative

    def fit(self, frames: Iterable[Tensor]) -> None:
        self.fit_statistics(map(Tensor.sqrt, frames), MIN_EMBEDDING_STD)
