"""Frequency dynamic convolution, with its partial and multi-dilated forms (arXiv 2406.13312)."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from harness import Dimensions, HarnessError
from harness_plugins.models.crnn import CRNN, build_static_convolution
from harness_plugins.options import DropoutProbability, Fraction, Size, Strides, Widths


class DynamicBranch(nn.Module):
    """Basis kernels, mixed for each clip and frequency band. Each has its dilation in frequency."""

    def __init__(self, in_channels: int, width: int, dilations: Sequence[int], temperature: float):
        super().__init__()
        self.width, self.temperature = width, temperature
        # Kernels of one dilation run as one convolution.
        self.kernels = nn.ModuleList(
            nn.Conv2d(
                in_channels,
                width * dilations.count(d),
                3,
                padding=(1, d),
                dilation=(1, d),
                bias=False,
            )
            for d in sorted(set(dilations))
        )
        hidden = max(in_channels // 4, 4)
        self.attention = nn.Sequential(
            nn.Conv1d(in_channels, hidden, 3, padding=1, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Conv1d(hidden, len(dilations), 1),
        )

    def forward(self, image: Tensor, spectrum: Tensor) -> Tensor:
        """`spectrum` [B, C, F] is the image's mean over time."""
        weights = (self.attention(spectrum) / self.temperature).softmax(dim=1)
        outputs = [part for conv in self.kernels for part in conv(image).split(self.width, dim=1)]
        kernel_weights = weights.to(outputs[0].dtype)[:, :, None, None].unbind(dim=1)
        mixed = outputs[0] * kernel_weights[0]
        for output, weight in zip(outputs[1:], kernel_weights[1:], strict=True):
            mixed = mixed.addcmul(output, weight)
        return mixed


class DynamicConvolution(nn.Module):
    """Parallel dynamic branches, and a static convolution for the remaining channels."""

    def __init__(self, in_channels: int, width: int, branches: Sequence[DynamicBranch]) -> None:
        super().__init__()
        static_width = width - sum(branch.width for branch in branches)
        if static_width < 0:
            raise HarnessError(
                f"The {len(branches)} branches exceed {width} channels. "
                "Reduce `share` or the number of `branches`."
            )
        self.branches = nn.ModuleList(branches)
        self.static = (
            nn.Conv2d(in_channels, static_width, 3, padding=1, bias=False) if static_width else None
        )

    def forward(self, image: Tensor) -> Tensor:
        spectrum = image.mean(dim=2)
        parts = [branch(image, spectrum) for branch in self.branches]
        return torch.cat([*parts, self.static(image)] if self.static else parts, dim=1)


class FrequencyDynamicCRNN(CRNN):
    """The CRNN with frequency dynamic convolutions in all blocks but the first.

    Each of `branches` lists its basis kernels' dilations, and outputs the fraction `share` of a
    block's channels.
    """

    replayable = True

    def __init__(
        self,
        dimensions: Dimensions,
        *,
        branches: Annotated[tuple[Widths, ...], Field(min_length=1)] = ((1, 1, 1, 1),),
        share: Annotated[float, Field(gt=0, le=1)] = 1.0,
        temperature: PositiveFloat = 31.0,
        widths: Widths = (32, 64, 128, 256, 256, 256, 256),
        gru_size: Size = 256,
        dropout: DropoutProbability = 0.5,
        time_pooling: Strides = (2, 2),
        norm_momentum: Fraction = 0.99,
        quick_start: bool = False,
    ) -> None:
        def build_convolution(block: int, in_channels: int, width: int) -> nn.Module:
            if block == 0:
                return build_static_convolution(block, in_channels, width)
            branch_width = max(1, int(share * width))
            dynamic = [
                DynamicBranch(in_channels, branch_width, kernels, temperature)
                for kernels in branches
            ]
            return DynamicConvolution(in_channels, width, dynamic)

        super().__init__(
            dimensions,
            build_convolution,
            widths=widths,
            gru_size=gru_size,
            dropout=dropout,
            time_pooling=time_pooling,
            norm_momentum=norm_momentum,
            quick_start=quick_start,
        )
