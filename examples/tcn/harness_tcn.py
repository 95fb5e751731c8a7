"""A model for sed-harness that takes its context from dilated convolutions, not from a GRU."""

from typing import Any, ClassVar

from pydantic import PositiveInt
from torch import Tensor, nn

from harness import Dimensions, Model, Prediction, hookimpl
from harness.layers import GLU, AttentionHead, Fused, ToImage, ToSequence


class TCN(Model):
    """Three gated blocks over the spectrogram, then dilated convolutions over time."""

    stride = 4
    replayable = True
    scale_defaults: ClassVar[dict[str, Any]] = {"demo": {"width": 32}, "small": {"width": 64}}

    def __init__(
        self, dimensions: Dimensions, *, width: PositiveInt = 128, layers: PositiveInt = 4
    ) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            ToImage(),
            build_block(1, 16, pooling=(2, 2)),
            build_block(16, 32, pooling=(2, 4)),
            build_block(32, width, pooling=(1, dimensions.bins // 8)),
            ToSequence(),
        )
        self.context = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding="same", dilation=2**layer) for layer in range(layers)
        )
        self.head = AttentionHead(width, dimensions.classes)

    def forward(self, features: Tensor, valid: Tensor) -> Prediction:
        frames = self.blocks(features).transpose(1, 2)
        for convolution in self.context:
            frames = frames + convolution(frames).relu()
        return self.head(frames.transpose(1, 2), valid)


def build_block(in_channels: int, width: int, pooling: tuple[int, int]) -> Fused:
    convolution = nn.Conv2d(in_channels, width, 3, padding=1)
    return Fused(convolution, nn.BatchNorm2d(width), GLU(width), nn.AvgPool2d(pooling))


@hookimpl
def register_models() -> dict[str, type[Model]]:
    return {"tcn": TCN}
