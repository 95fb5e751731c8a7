"""frame_mn10's input spectrogram, and its frozen embeddings."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from harness.contracts import Encoder, Features
from harness_plugins.encoders.frame_mn10 import network
from harness_plugins.features.mel import build_kaldi_filters, compute_modulus

WINDOW_SAMPLES, FFT_SIZE, MAX_HZ, PRE_EMPHASIS = 400, 512, 7000.0, 0.97

BlockIndex = Annotated[int, Field(ge=2, le=network.LAST_BLOCK)]
"""The blocks that have a frame every 40 ms."""


class FrameMN10Mel(Features):
    """The input of the model `frame_mn10`: 128 log-mel bands every 10 ms."""

    external_data, licence = True, network.LICENCE
    sample_rate, hop, bins = network.SAMPLE_RATE, network.MEL_HOP, network.MEL_BINS
    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        margin = (FFT_SIZE - WINDOW_SAMPLES) // 2
        window = pad(torch.hann_window(WINDOW_SAMPLES, periodic=False), (margin, margin))
        self.register_buffer("window", window, persistent=False)
        filters = build_kaldi_filters(self.sample_rate, FFT_SIZE, self.bins, 0.0, MAX_HZ)
        self.register_buffer("filters", filters, persistent=False)

    def extract(self, audio: Tensor) -> Tensor:
        emphasized = audio[:, 1:] - PRE_EMPHASIS * audio[:, :-1]
        padded = pad(emphasized, (FFT_SIZE // 2, FFT_SIZE // 2), mode="reflect")
        spectrum = torch.fft.rfft(padded.unfold(-1, FFT_SIZE, self.hop) * self.window)
        return (compute_modulus(spectrum).square() @ self.filters).sqrt()

    def finish(self, extracted: Tensor) -> Tensor:
        return (extracted.square().clamp(min=1e-7).log() + 4.5) / 5


class FrameMN10Embeddings(Encoder):
    """Frozen embeddings from frame_mn10, which is trained on AudioSet, every 40 ms.

    They are the signed square roots of the outputs of `blocks`, with their frequency axes.
    `class_scores` appends those of its 447 class probabilities. A saved detector holds
    the network's weights.
    """

    files, licence = (network.WEIGHTS,), network.LICENCE
    min_std = 0.1
    batch_size = 1  # larger batches overflow a CPU's caches
    sample_rate, hop = network.SAMPLE_RATE, network.MEL_HOP * network.STRIDE

    def __init__(
        self,
        *,
        blocks: Annotated[tuple[BlockIndex, ...], Field(min_length=1, max_length=15)] = (6, 12, 16),
        class_scores: bool = False,
    ) -> None:
        mobilenet = network.FrameMN10()
        bins = sum(mobilenet.sizes[index] for index in blocks)
        score_count = network.CLASS_COUNT * class_scores
        super().__init__(bins + score_count)
        self.block_indices, self.score_count = blocks, score_count
        self.mel, self.network = FrameMN10Mel(), mobilenet

    def embed(self, audio: Tensor) -> Tensor:
        log_mel = self.mel.finish(self.mel.extract(audio))
        *outputs, last_output = self.network(log_mel, [*self.block_indices, network.LAST_BLOCK])
        if self.score_count:
            outputs.append(self.network.head(last_output).sigmoid())
        values = torch.cat(outputs, dim=-1)
        return values.sign() * values.abs().sqrt()
