"""frame_mn10's front end and its MobileNetV3, with batch normalization folded into the weights."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from harness.contracts import ModelFile
from harness_plugins.encoders.pretrained_network import PretrainedNetwork
from harness_plugins.features.mel import build_kaldi_filters, compute_modulus

WEIGHTS = ModelFile(
    "frame_mn10_strong_1.pt",
    "https://github.com/fschmid56/PretrainedSED/releases/download/v0.0.1/frame_mn10_strong_1.pt",
    "4a0fe320d5369987b772394c51881fb20a602967e6842f72f3e5c8181065ece7",
)
SAMPLE_RATE, MEL_HOP, MEL_BINS, MAX_HZ = 16000, 160, 128, 7000.0
WINDOW_SAMPLES, FFT_SIZE, PRE_EMPHASIS = 400, 512, 0.97
STRIDE = 4
"""Mel frames per output frame, from block 2 on."""
CLASS_COUNT, LAST_BLOCK, FIRST_HARDSWISH_BLOCK = 447, 16, 7
BOTTLENECKS = (
    # kernel size, expanded channels, squeezed channels, output channels, (time, frequency) stride
    (3, 16, 0, 16, (1, 1)),
    (3, 64, 0, 24, (2, 2)),
    (3, 72, 0, 24, (1, 2)),
    (5, 72, 24, 40, (1, 1)),
    (5, 120, 32, 40, (1, 1)),
    (5, 120, 32, 40, (1, 2)),
    (3, 240, 0, 80, (1, 1)),
    (3, 200, 0, 80, (1, 2)),
    (3, 184, 0, 80, (1, 1)),
    (3, 184, 0, 80, (1, 1)),
    (3, 480, 120, 112, (1, 2)),
    (3, 672, 168, 112, (1, 1)),
    (5, 672, 168, 160, (1, 1)),
    (5, 960, 240, 160, (1, 1)),
    (5, 960, 240, 160, (1, 2)),
)
"""Blocks 1 to 15. Block 0 is a strided convolution, and block 16 a pointwise one."""
STEM_CHANNELS, EMBEDDING_SIZE = 16, 960
BATCH_NORM_EPSILON = 1e-3


class MelFrontEnd(nn.Module):
    """Maps audio [B, samples] to the network's input [B, T, 128]."""

    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        margin = (FFT_SIZE - WINDOW_SAMPLES) // 2
        window = pad(torch.hann_window(WINDOW_SAMPLES, periodic=False), (margin, margin))
        self.register_buffer("window", window, persistent=False)
        filters = build_kaldi_filters(SAMPLE_RATE, FFT_SIZE, MEL_BINS, 0.0, MAX_HZ)
        self.register_buffer("filters", filters, persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        emphasized = audio[:, 1:] - PRE_EMPHASIS * audio[:, :-1]
        padded = pad(emphasized, (FFT_SIZE // 2, FFT_SIZE // 2), mode="reflect")
        spectrum = torch.fft.rfft(padded.unfold(-1, FFT_SIZE, MEL_HOP) * self.window)
        power = compute_modulus(spectrum).square() @ self.filters
        return (power.clamp(min=1e-7).log() + 4.5) / 5


class SqueezeExcitation(nn.Sequential):
    """Scales each channel by a function of the channels' means over the whole input."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__(nn.Linear(channels, squeezed), nn.ReLU(), nn.Linear(squeezed, channels))

    def forward(self, image: Tensor) -> Tensor:
        means = image.permute(0, 2, 3, 1).flatten(1, 2).mean(dim=1)
        return image * super().forward(means).sigmoid()[:, :, None, None]


class Bottleneck(nn.Sequential):
    """An inverted residual block."""

    def __init__(self, index: int, inputs: int) -> None:
        kernel, expanded, squeezed, outputs, stride = BOTTLENECKS[index - 1]
        activation = (nn.ReLU if index < FIRST_HARDSWISH_BLOCK else nn.Hardswish)(inplace=True)
        layers = [nn.Conv2d(inputs, expanded, 1), activation] if expanded != inputs else []
        layers += [nn.Conv2d(expanded, expanded, kernel, stride, kernel // 2, groups=expanded)]
        layers += [activation, SqueezeExcitation(expanded, squeezed)] if squeezed else [activation]
        super().__init__(*layers, nn.Conv2d(expanded, outputs, 1))
        self.is_residual = stride == (1, 1) and inputs == outputs

    def forward(self, image: Tensor) -> Tensor:
        output = super().forward(image)
        return output.add_(image) if self.is_residual else output


class FrameMN10(PretrainedNetwork):
    """The published network. It was trained on inputs of 10 s."""

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Sequential(nn.Conv2d(1, STEM_CHANNELS, 3, 2, 1), nn.Hardswish(inplace=True))
        self.blocks = nn.ModuleList([stem])
        channels, band_count = STEM_CHANNELS, MEL_BINS // 2
        self.sizes = [channels * band_count]
        """The number of values in a frame, by block."""
        for index, (*_, outputs, stride) in enumerate(BOTTLENECKS, start=1):
            self.blocks.append(Bottleneck(index, channels))
            channels, band_count = outputs, band_count // stride[1]
            self.sizes.append(channels * band_count)
        self.blocks.append(nn.Sequential(nn.Conv2d(channels, EMBEDDING_SIZE, 1), nn.Hardswish()))
        self.sizes.append(EMBEDDING_SIZE)
        self.blocks.to(memory_format=torch.channels_last)
        self.classifier = nn.Linear(EMBEDDING_SIZE, CLASS_COUNT)

    def read_weights(self) -> Iterator[Tensor]:
        state = torch.load(WEIGHTS.fetch(), map_location="cpu", weights_only=True)
        for key, value in state.items():
            if value.dim() == 4:
                norm = key.removesuffix("0.weight") + "1."
                deviation = (state[norm + "running_var"] + BATCH_NORM_EPSILON).sqrt()
                scale = state[norm + "weight"] / deviation
                yield value.transpose(2, 3) * scale[:, None, None, None]  # time before frequency
                yield state[norm + "bias"] - scale * state[norm + "running_mean"]
            elif ".fc" in key or key.startswith("strong_head"):
                yield value

    def forward(self, log_mel: Tensor, block_indices: Sequence[int]) -> Tensor:
        """Map `log_mel` [B, T, 128] to the blocks' concatenated outputs [B, T / 4, values]."""
        if not self.has_weights:
            self.ensure_weights()
        image = log_mel[:, :, :, None].permute(0, 3, 1, 2)
        outputs = {}
        for index in range(max(block_indices) + 1):
            image = self.blocks[index](image)
            outputs[index] = image.permute(0, 2, 3, 1).flatten(2)
        return torch.cat([outputs[index] for index in block_indices], dim=-1)
