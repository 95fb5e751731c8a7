"""The network in Table 1 of the DCASE 2021 noisy-student report."""

from math import prod
from typing import Any, ClassVar

from torch import Tensor, nn

from harness import Dimensions, Model, Prediction
from harness.layers import (
    CBAM,
    GLU,
    AttentionHead,
    BiGRU,
    Dropout,
    Fused,
    Residual,
    ToImage,
    ToSequence,
    pooling_sizes,
)
from harness_plugins.models.initialization import SHORT_TRAINING, prepare_quick_start
from harness_plugins.options import (
    DropoutProbability,
    KernelSize,
    Size,
    Strides,
    Widths,
)


def build_stem_block(
    in_channels: int, width: int, kernel: int, dropout: float, pooling: tuple[int, int]
) -> Fused:
    return Fused(
        nn.Conv2d(in_channels, width, kernel, padding=kernel // 2),
        GLU(width),
        nn.BatchNorm2d(width),
        nn.Dropout(dropout),
        nn.AvgPool2d(pooling),
    )


def build_residual_block(
    in_channels: int, width: int, dropout: float, pooling: tuple[int, int]
) -> Fused:
    return Fused(
        Residual(
            in_channels,
            width,
            nn.Conv2d(in_channels, width, 3, padding=1),
            nn.ReLU(),
            nn.BatchNorm2d(width),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.BatchNorm2d(width),
        ),
        CBAM(width),
        nn.Dropout(dropout),
        nn.AvgPool2d(pooling),
    )


class RCRNN(Model):
    """The DCASE 2021 report's network: a gated stem, residual blocks with CBAM, and two BiGRUs."""

    replayable = True
    scale_defaults: ClassVar[dict[str, Any]] = {
        "demo": {
            "stem_widths": (8, 16),
            "widths": (32, 32, 32),
            "gru_size": 32,
            **SHORT_TRAINING,
        },
        "small": {
            "stem_widths": (8, 16),
            "widths": (32, 32, 64, 64),
            "gru_size": 64,
            **SHORT_TRAINING,
        },
    }

    def __init__(
        self,
        dimensions: Dimensions,
        *,
        stem_widths: Widths = (16, 32),
        widths: Widths = (64, 128, 128, 128, 128),
        stem_kernel: KernelSize = 7,
        gru_size: Size = 128,
        dropout: DropoutProbability = 0.5,
        time_pooling: Strides = (2, 2),
        quick_start: bool = False,
    ) -> None:
        super().__init__()
        self.stride = prod(time_pooling)
        out_channels = (*stem_widths, *widths)
        pooling = pooling_sizes(dimensions.bins, len(out_channels), time_pooling)
        sizes = list(zip((1, *out_channels), out_channels, pooling, strict=False))
        stem, residual = sizes[: len(stem_widths)], sizes[len(stem_widths) :]

        self.blocks = nn.Sequential(
            ToImage(),
            *(
                build_stem_block(in_channels, width, stem_kernel, dropout, pool)
                for in_channels, width, pool in stem
            ),
            *(
                build_residual_block(in_channels, width, dropout, pool)
                for in_channels, width, pool in residual
            ),
        )
        self.recurrent = nn.Sequential(
            ToSequence(),
            BiGRU(widths[-1], gru_size),
            nn.ReLU(),
            BiGRU(2 * gru_size, gru_size),
            nn.ReLU(),
            Dropout(dropout),
        )
        self.head = AttentionHead(2 * gru_size, dimensions.classes)

        for name, parameter in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)
            elif parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)
        if quick_start:
            prepare_quick_start(self)

    def forward(self, features: Tensor, valid: Tensor) -> Prediction:
        return self.head(self.recurrent(self.blocks(features)), valid)
