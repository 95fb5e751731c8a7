"""frame_mn10's front end and its MobileNetV3, with batch normalization folded into the weights."""

import json
from collections.abc import Iterator, Sequence
from importlib.resources import files

import torch
from torch import Tensor, nn

from harness.contracts import ModelFile
from harness_plugins.encoders.pretrained_network import PretrainedNetwork, SqueezeExcitation

WEIGHTS = ModelFile(
    "frame_mn10_strong_1.pt",
    "https://github.com/fschmid56/PretrainedSED/releases/download/v0.0.1/frame_mn10_strong_1.pt",
    "4a0fe320d5369987b772394c51881fb20a602967e6842f72f3e5c8181065ece7",
)
LICENCE = "MIT"
SAMPLE_RATE, MEL_HOP, MEL_BINS = 16000, 160, 128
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
NEW_CLASS_LOGIT = -3.0


def read_class_names() -> list[str]:
    """Return the 447 AudioSet class names, in the order of the classifier's outputs."""
    return json.loads(files(__package__).joinpath("classes.json").read_text("utf-8"))


class Bottleneck(nn.Sequential):
    """An inverted residual block."""

    def __init__(self, index: int, inputs: int) -> None:
        kernel, expanded, squeezed, outputs, stride = BOTTLENECKS[index - 1]
        activation = (nn.ReLU if index < FIRST_HARDSWISH_BLOCK else nn.Hardswish)(inplace=True)
        layers: list[nn.Module]
        layers = [nn.Conv2d(inputs, expanded, 1), activation] if expanded != inputs else []
        layers += [nn.Conv2d(expanded, expanded, kernel, stride, kernel // 2, groups=expanded)]
        layers += [activation]
        layers += [SqueezeExcitation(expanded, squeezed, nn.ReLU())] if squeezed else []
        super().__init__(*layers, nn.Conv2d(expanded, outputs, 1))
        self.is_residual = stride == (1, 1) and inputs == outputs

    def forward(self, image: Tensor) -> Tensor:
        output = super().forward(image)
        return output.add_(image) if self.is_residual else output


class FrameMN10(PretrainedNetwork):
    """The published network. It was trained on inputs of 10 s."""

    def __init__(self, class_count: int = CLASS_COUNT) -> None:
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
        self.blocks.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self.head = nn.Linear(EMBEDDING_SIZE, class_count)

    def read_weights(self) -> Iterator[Tensor]:
        state = torch.load(WEIGHTS.fetch(), map_location="cpu", weights_only=True)
        for key, value in state.items():
            if value.dim() == 4:
                norm = key.removesuffix("0.weight") + "1."
                deviation = (state[norm + "running_var"] + BATCH_NORM_EPSILON).sqrt()
                scale = state[norm + "weight"] / deviation
                yield value.transpose(2, 3) * scale[:, None, None, None]  # time before frequency
                yield state[norm + "bias"] - scale * state[norm + "running_mean"]
            elif ".fc" in key:
                yield value
        if self.head.out_features == CLASS_COUNT:
            yield from (state["strong_head.weight"], state["strong_head.bias"])
        else:
            yield from (self.head.weight, torch.full_like(self.head.bias, NEW_CLASS_LOGIT))

    def forward(self, log_mel: Tensor, block_indices: Sequence[int]) -> list[Tensor]:
        """Map `log_mel` [B, T, 128] to the blocks' outputs, each [B, T / 4, values]."""
        if not self.has_weights:
            self.ensure_weights()
        image = log_mel[:, :, :, None].permute(0, 3, 1, 2)
        outputs = {}
        for index in range(max(block_indices) + 1):
            image = self.blocks[index](image)
            if index in block_indices:
                outputs[index] = image.permute(0, 2, 3, 1).flatten(2)
        return [outputs[index] for index in block_indices]
