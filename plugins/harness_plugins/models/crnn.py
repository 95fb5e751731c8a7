"""The network of the DCASE 2021 Task 4 baseline."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from math import prod
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from harness import Batch, Dimensions, Model, Prediction
from harness.contracts import SCORES_SUFFIX
from harness.layers import GLU, Fused, ToImage, ToSequence, pooling_sizes
from harness_plugins.models.branches import (
    average_predictions,
    build_branch,
    run_branch,
    sample_predictions,
)
from harness_plugins.models.class_prior import ClassPrior
from harness_plugins.models.initialization import SHORT_TRAINING, prepare_quick_start
from harness_plugins.options import DropoutProbability, Fraction, Size, Strides, Widths


def build_static_convolution(block: int, in_channels: int, width: int) -> nn.Module:
    return nn.Conv2d(in_channels, width, 3, padding=1)


def build_gated_block(
    conv: nn.Module, width: int, momentum: float, dropout: float, pooling: tuple[int, int]
) -> Fused:
    return Fused(
        conv,
        nn.BatchNorm2d(width, eps=1e-3, momentum=momentum),
        GLU(width),
        nn.Dropout(dropout),
        nn.AvgPool2d(pooling),
    )


class CRNN(Model):
    """The DCASE 2021 baseline: gated convolutions, two BiGRUs and attention pooling.

    A stage's `extra_features` are concatenated with the convolutions' output, before the GRUs.
    If one has class scores, each class starts from the scores that match its labels best.

    With several `recurrent_branches`, all layers after the convolutions exist that many times. They
    train separately, and prediction averages their probabilities.

    In training, `auxiliary_fraction` of the frame logits, drawn at random, come from a linear
    classifier on the convolutions' output. That is deep supervision with any loss: the convolutions
    learn to detect events without the GRUs' context.
    """

    configured_options: ClassVar = {
        "auxiliary_fraction": "auxiliary_fraction",
        "branch_count": "recurrent_branches",
    }
    replayable = True
    scale_defaults: ClassVar[dict[str, Any]] = {
        "demo": {"widths": (16, 16, 32, 32, 32), "gru_size": 32, **SHORT_TRAINING},
        "small": {"widths": (8, 16, 32, 64, 64, 64), "gru_size": 64, **SHORT_TRAINING},
    }

    def __init__(
        self,
        dimensions: Dimensions,
        convolution: Callable[[int, int, int], nn.Module] = build_static_convolution,
        *,
        widths: Widths = (16, 32, 64, 128, 128, 128, 128),
        gru_size: Size = 128,
        gru_layers: Annotated[int, Field(ge=1, le=8)] = 2,
        dropout: DropoutProbability = 0.5,
        time_pooling: Strides = (2, 2),
        norm_momentum: Fraction = 0.99,
        quick_start: bool = False,
        auxiliary_fraction: DropoutProbability = 0.0,
        recurrent_branches: Annotated[int, Field(ge=1, le=16)] = 1,
    ) -> None:
        super().__init__()
        self.stride = prod(time_pooling)
        in_channels = (1, *widths)
        pooling = pooling_sizes(dimensions.bins, len(widths), time_pooling)

        self.blocks = nn.Sequential(
            ToImage(),
            *(
                build_gated_block(
                    convolution(block, in_channels[block], width),
                    width,
                    norm_momentum,
                    dropout,
                    pooling[block],
                )
                for block, width in enumerate(widths)
            ),
        )
        self.to_sequence = ToSequence()
        self.extras = tuple(sorted(dimensions.extras))
        self.score_names = [name for name in self.extras if name.endswith(SCORES_SUFFIX)]
        sizes = dict(dimensions.extras)
        score_count = sum(sizes.pop(name) for name in self.score_names)
        self.prior = ClassPrior(score_count, dimensions.classes) if score_count else None
        dimensions = dimensions._replace(extras=sizes)
        first_branch, *other_branches = (
            build_branch(dimensions, widths[-1], gru_size, gru_layers, dropout)
            for _ in range(recurrent_branches)
        )
        self.projections, self.recurrent, self.head = first_branch.values()
        self.other_branches = nn.ModuleList(other_branches)
        if quick_start:
            prepare_quick_start(self)
        self.auxiliary_fraction = auxiliary_fraction
        if auxiliary_fraction:
            self.auxiliary_head = nn.Linear(widths[-1], dimensions.classes)
            self.auxiliary_head.bias.data.copy_(self.head.get_parameter("frames.bias"))

    def _get_scores(self, extras: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([extras[name] for name in self.score_names], dim=-1)

    def fit(self, batches: Iterable[Batch]) -> None:
        if self.prior:
            self.prior.fit((self._get_scores(batch.extras), batch) for batch in batches)

    def forward(self, features: Tensor, valid: Tensor, **extras: Tensor) -> Prediction:
        sequence = self.to_sequence(self.blocks(features))
        ordered_extras = [extras[name] for name in self.extras if name not in self.score_names]
        add_prior = partial(self.prior, self._get_scores(extras)) if self.prior else None
        prediction, *others = (
            run_branch(branch, sequence, ordered_extras, valid, add_prior)
            for branch in (self, *self.other_branches)
        )
        if others:
            combine = sample_predictions if self.training else average_predictions
            prediction = combine([prediction, *others])
        if not (self.training and self.auxiliary_fraction):
            return prediction
        logits = prediction.frame_logits
        is_auxiliary = torch.rand_like(logits) < self.auxiliary_fraction
        auxiliary_logits = self.auxiliary_head(sequence).to(logits.dtype)
        return prediction._replace(frame_logits=torch.where(is_auxiliary, auxiliary_logits, logits))
