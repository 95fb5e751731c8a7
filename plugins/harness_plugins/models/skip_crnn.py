"""The network of the DCASE 2020 report on the semi-supervised loss, as its text describes it."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from harness import Dimensions, Model, Prediction
from harness.layers import CBAM, AttentionHead, BiLSTM, Dropout, Fused, ToImage, ToSequence
from harness_plugins.models.initialization import SHORT_TRAINING, prepare_quick_start
from harness_plugins.options import DropoutProbability, Size


def build_block(in_channels: int, width: int, *output_layers: nn.Module) -> Fused:
    return Fused(
        nn.Conv2d(in_channels, width, 3, padding=1),
        nn.ReLU(),
        nn.BatchNorm2d(width),
        nn.Conv2d(width, width, 3, padding=1),
        nn.ReLU(),
        nn.BatchNorm2d(width),
        *output_layers,
    )


class SkipCRNN(Model):
    """The DCASE 2020 report's network: skip-connected convolutions with CBAM, and two BLSTMs."""

    stride = 4
    replayable = True
    scale_defaults: ClassVar[dict[str, Any]] = {
        "demo": {"stem_widths": (8, 16), "width": 16, "lstm_size": 32, **SHORT_TRAINING},
        "small": {"stem_widths": (8, 16), "width": 32, "lstm_size": 64, **SHORT_TRAINING},
    }

    def __init__(
        self,
        dimensions: Dimensions,
        *,
        stem_widths: tuple[Size, Size] = (16, 32),
        width: Size = 64,
        lstm_size: Size = 128,
        dropout: DropoutProbability = 0.3,
        quick_start: bool = False,
    ) -> None:
        super().__init__()
        first, second = stem_widths
        # The frequency axis is halved twice after the stem, unless it has too few bins.
        frequency_pooling = (1, 2 if dimensions.bins >= 16 else 1)

        self.stem = nn.Sequential(
            ToImage(),
            build_block(1, first, nn.Dropout(dropout), nn.AvgPool2d(2)),
            build_block(first, second, nn.Dropout(dropout), nn.AvgPool2d(2)),
        )
        self.upper1 = build_block(second, width, nn.Dropout(dropout))
        self.upper2 = build_block(width, width, nn.Dropout(dropout))
        self.upper3 = build_block(width, width, CBAM(width), nn.Dropout(dropout))
        self.lower1 = build_block(
            2 * width, width, CBAM(width), nn.Dropout(dropout), nn.AvgPool2d(frequency_pooling)
        )
        self.long_skip = Fused(nn.AvgPool2d(frequency_pooling))
        self.lower2 = build_block(
            2 * width,
            2 * width,
            CBAM(2 * width),
            nn.Dropout(dropout),
            nn.AvgPool2d(frequency_pooling),
        )
        self.recurrent = nn.Sequential(
            ToSequence(),
            BiLSTM(2 * width, lstm_size),
            BiLSTM(2 * lstm_size, lstm_size),
            Dropout(dropout),
        )
        self.head = AttentionHead(2 * lstm_size, dimensions.classes)
        if quick_start:
            prepare_quick_start(self)

    def forward(self, features: Tensor, valid: Tensor) -> Prediction:
        first = self.upper1(self.stem(features))
        second = self.upper2(first)
        image = self.lower1(torch.cat([self.upper3(second), second], dim=1))
        image = self.lower2(torch.cat([image, self.long_skip(first)], dim=1))
        return self.head(self.recurrent(image), valid)
