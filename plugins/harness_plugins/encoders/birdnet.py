"""BirdNET V2.4 (Kahl et al.; CC BY-NC-SA 4.0): its two spectrograms and its EfficientNet."""

import logging
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d, pad

from harness.contracts import ModelFile
from harness_plugins.encoders.pretrained_network import PretrainedNetwork, SqueezeExcitation
from harness_plugins.encoders.tflite_weights import TFLiteWeights

WEIGHTS = ModelFile(
    "BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite",
    "https://zenodo.org/records/15050749/files/BirdNET_v2.4_tflite.zip",
    "55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c",
    archive_member="audio-model.tflite",
)
LICENCE = "CC BY-NC-SA 4.0, for non-commercial use only (https://zenodo.org/records/15050749)"
SAMPLE_RATE, CHUNK_SAMPLES, MEL_BINS, STEM_CHANNELS, EMBEDDING_SIZE = 48000, 144000, 96, 24, 1024
SPECTROGRAMS = ((2048, 278), (1024, 280))
"""The FFT size and the hop of the low and the high band. Both give 511 frames."""
STAGES = ((3, 72, 0, 36), (4, 288, 18, 72), (5, 864, 27, 108), (4, 1536, 48, 192))
"""Block count, and expanded, squeezed and output channels. Each stage halves both axes."""
SPECTROGRAM_TENSORS = (129, 166, 165, 126, 168, 167)
"""In the file: the window, the mel filters and the exponent of each spectrogram."""
AFFINE_TENSORS = (163, 162, 161, 160)
"""In the file: the scale and the offset of the input's and the output's batch normalization."""


class Spectrogram(nn.Module):
    """Compressed mel bands of the real part of the spectrum, [B, 96, frames], highest first."""

    def __init__(self, n_fft: int, hop: int) -> None:
        super().__init__()
        self.hop = hop
        self.window = nn.Parameter(torch.empty(n_fft))
        self.filters = nn.Parameter(torch.empty(MEL_BINS, n_fft // 2 + 1))
        self.exponent = nn.Parameter(torch.empty(()))

    def forward(self, audio: Tensor) -> Tensor:
        frames = audio.unfold(-1, len(self.window), self.hop) * self.window
        mel = torch.view_as_real(torch.fft.rfft(frames))[..., 0] @ self.filters.T
        return mel.square().pow(self.exponent).flip(2).mT


class Block(nn.Sequential):
    """An inverted residual block. It is strided if it changes the number of channels."""

    def __init__(self, inputs: int, expanded: int, squeezed: int, outputs: int) -> None:
        self.is_residual = inputs == outputs
        stride, activation = 1 if self.is_residual else 2, nn.SiLU(inplace=True)
        layers = [nn.Conv2d(inputs, expanded, 1), activation]
        layers += [nn.Conv2d(expanded, expanded, 3, stride, 1, groups=expanded), activation]
        layers += [SqueezeExcitation(expanded, squeezed, nn.SiLU())] if squeezed else []
        super().__init__(*layers, nn.Conv2d(expanded, outputs, 1))

    def forward(self, image: Tensor) -> Tensor:
        output = super().forward(image)
        return output.add_(image) if self.is_residual else output


class BirdNET(PretrainedNetwork):
    """The published network up to its embedding, without the classifier."""

    def __init__(self) -> None:
        super().__init__()
        sizes = [len(SPECTROGRAMS)] * 2 + [STAGES[-1][-1]] * 2
        self.affine = nn.ParameterList(torch.empty(size, 1, 1) for size in sizes)
        self.spectrograms = nn.ModuleList(Spectrogram(*sizes) for sizes in SPECTROGRAMS)
        self.stem = nn.Conv2d(len(SPECTROGRAMS), STEM_CHANNELS, (4, 8), 2)
        self.pooling_projection = nn.Conv2d(2 * STEM_CHANNELS, STEM_CHANNELS, 1)
        self.stages, inputs = nn.ModuleList(), STEM_CHANNELS
        for block_count, *widths in STAGES:
            blocks = [
                Block(widths[-1] if index else inputs, *widths) for index in range(block_count)
            ]
            self.stages.append(nn.Sequential(*blocks))
            inputs = widths[-1]
        self.embedding = nn.Conv2d(inputs, EMBEDDING_SIZE, 3)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]

    def read_weights(self) -> list[Tensor]:
        _print_licence()
        weights = TFLiteWeights(WEIGHTS.fetch())
        constants = map(weights.read_tensor, AFFINE_TENSORS + SPECTROGRAM_TENSORS)
        return [*constants, *weights.read_layers()[:-2]]

    def forward(self, audio: Tensor) -> list[Tensor]:
        """Map `audio` [B, 144000] to the outputs of the four stages and the embedding.

        Each is [B, channels, bands, frames], with 64, 32, 16, 8 and 6 frames.
        """
        if not self.has_weights:
            self.ensure_weights()
        input_scale, input_offset, output_scale, output_offset = self.affine
        audio = audio - audio.amin(dim=1, keepdim=True)
        audio = 2 * (audio / (audio.amax(dim=1, keepdim=True) + 1e-6) - 0.5)
        image = torch.stack([spectrogram(audio) for spectrogram in self.spectrograms], dim=-1)
        image = image.permute(0, 3, 1, 2) * input_scale + input_offset
        image = self.stem(pad(image, (3, 4, 1, 1))).relu_()
        pooled = torch.cat([max_pool2d(image, (1, 2)), avg_pool2d(image, (1, 2))], dim=1)
        outputs = [self.pooling_projection(pooled)]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        embedding = self.embedding((outputs[-1] * output_scale + output_offset).relu_()).relu_()
        return [*outputs[1:], embedding]


@cache
def _print_licence() -> None:
    logging.getLogger(__name__).warning(
        f"BirdNET's weights are licensed under {LICENCE}. A model trained on them contains them."
    )
