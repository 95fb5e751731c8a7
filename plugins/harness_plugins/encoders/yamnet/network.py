"""YAMNet's MobileNet v1, run over a log-mel spectrogram of any length."""

import zipfile
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from harness.contracts import ModelFile
from harness_plugins.encoders.pretrained_network import PretrainedNetwork, interpolate_frames
from harness_plugins.encoders.tflite_weights import TFLiteWeights

WEIGHTS = ModelFile(
    "yamnet_audio_classifier_with_metadata.tflite",
    "https://raw.githubusercontent.com/tensorflow/tflite-support/"
    "dd3362ea685bb7ab1f7268c81ec567d3b720ae57/tensorflow_lite_support/cc/test/testdata/task/audio/"
    "yamnet_audio_classifier_with_metadata.tflite",
    "10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de",
)
LICENCE = "Apache 2.0"
SAMPLE_RATE, MEL_HOP, MEL_BINS = 16000, 160, 64
CLASS_COUNT = 521
WIDTHS = (32, 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024)
"""Output channels by block. Block 0 is a convolution; 1 to 13 are depthwise-separable pairs."""
STRIDED_BLOCKS = (0, 2, 4, 6, 12)
LAST_BLOCK = 13
EMBEDDING_BLOCKS = (5, 8, 13)
EMBEDDING_STRIDE = 8
"""Mel frames per embedding."""

FIRST_PATCH_BLOCK = 9
ROW_STRIDE = 16
"""Mel frames per row (time step) of the input of `FIRST_PATCH_BLOCK`."""
PATCH_ROWS, PATCH_HOP_ROWS = 6, 2
PATCH_HOP = PATCH_HOP_ROWS * ROW_STRIDE
FIRST_PATCH_CENTRE = 23
"""The mel frame midway between rows 0 and 1, which are centred on frames 15 and 31."""


def read_class_names() -> list[str]:
    """Return the 521 AudioSet class names, in the order of the classifier's outputs."""
    with zipfile.ZipFile(WEIGHTS.fetch()) as archive:
        return archive.read("yamnet_label_list.txt").decode("utf-8").splitlines()


class BlockOutput(NamedTuple):
    """A block's output, averaged over frequency, with its time axis in mel frames."""

    values: Tensor
    """[B, steps, channels]"""
    first_centre: float
    hop: int

    def interpolate(self, times: Tensor) -> Tensor:
        """Return the values [B, frames, channels] at `times` [frames], interpolated linearly."""
        return interpolate_frames(self.values, (times - self.first_centre) / self.hop)


class YAMNet(PretrainedNetwork):
    """The published network. Blocks 0 to 8 run fully convolutionally over the whole input.

    The later blocks run on patches of 0.96 s, the published input length, every 0.32 s. They
    depend on the zero padding around a patch: without it, the classifier outputs "Music" for
    nearly every sound.
    """

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_build_block(index) for index in range(len(WIDTHS)))
        self.blocks.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self.classifier = nn.Linear(WIDTHS[LAST_BLOCK], CLASS_COUNT)

    def read_weights(self) -> list[Tensor]:
        return TFLiteWeights(WEIGHTS.fetch()).read_layers()[2:]  # after the mel filter bank

    def forward(self, log_mel: Tensor, block_indices: Sequence[int], stride: int) -> Tensor:
        """Map `log_mel` [B, T, 64] to the blocks' concatenated outputs [B, frames, channels].

        Output frame k is centred on mel frame (k + 1/2) * `stride`. There are T / `stride` frames,
        rounded to the nearest integer.
        """
        # With this offset, a block whose hop equals `stride` needs no interpolation.
        offset = stride // 2 - 1
        padded = pad(log_mel, (0, 0, offset, ROW_STRIDE), mode="replicate")
        outputs = self.run_blocks(padded, block_indices)
        frame_count = max(1, round(log_mel.shape[1] / stride))
        times = (torch.arange(frame_count, device=log_mel.device) + 0.5) * stride + offset
        return torch.cat([outputs[index].interpolate(times) for index in block_indices], dim=-1)

    def run_blocks(self, log_mel: Tensor, block_indices: Sequence[int]) -> dict[int, BlockOutput]:
        """Return the outputs of `block_indices` for `log_mel` [B, T, 64], by block index."""
        if not self.has_weights:
            self.ensure_weights()
        image = log_mel[:, :, :, None].permute(0, 3, 1, 2)
        outputs, hop = {}, 1
        for index in range(max(block_indices) + 1):
            if index == FIRST_PATCH_BLOCK:
                image = _extract_patches(image)
            image = self.blocks[index](image)
            hop *= 2 if index in STRIDED_BLOCKS else 1
            if index not in block_indices:
                continue
            values = image.permute(0, 2, 3, 1).mean(dim=2)
            if index < FIRST_PATCH_BLOCK:
                outputs[index] = BlockOutput(values, hop - 1, hop)
            else:
                patch_means = values.mean(dim=1).unflatten(0, (log_mel.shape[0], -1))
                outputs[index] = BlockOutput(patch_means, FIRST_PATCH_CENTRE, PATCH_HOP)
        return outputs


def _extract_patches(image: Tensor) -> Tensor:
    """Map [B, channels, rows, bins] to [B * patches, channels, PATCH_ROWS, bins].

    Patch m is centred on rows 2m and 2m + 1. The first and last rows are repeated as needed.
    """
    row_count = image.shape[2]
    starts = torch.arange(0, row_count, PATCH_HOP_ROWS, device=image.device)
    offsets = torch.arange(PATCH_ROWS, device=image.device) - (PATCH_ROWS - PATCH_HOP_ROWS) // 2
    rows = (starts[:, None] + offsets).clamp(0, row_count - 1)
    return image.permute(0, 2, 3, 1)[:, rows].flatten(0, 1).permute(0, 3, 1, 2)


def _build_block(index: int) -> nn.Sequential:
    channels, width = WIDTHS[index - 1] if index else 1, WIDTHS[index]
    outputs = channels if index else width
    layers: list[nn.Module]
    if index in STRIDED_BLOCKS:  # TensorFlow's "same" padding pads only the end of a strided axis
        layers = [nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(channels, outputs, 3, 2, groups=channels)]
    else:
        layers = [nn.Conv2d(channels, outputs, 3, padding=1, groups=channels)]
    if index:
        layers += [nn.ReLU6(inplace=True), nn.Conv2d(channels, width, 1)]
    return nn.Sequential(*layers, nn.ReLU6(inplace=True))
