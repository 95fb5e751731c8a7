"""soxr's resampling as a convolution, which ONNX can express."""

import math

import numpy as np
import soxr
import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, pad

from harness.errors import HarnessError

FILTER_RADIUS = 128
"""The one-sided length of soxr's default impulse response, in samples of the lower rate."""
MAX_PHASE_PAIRS = 1_000_000


class Resampler(nn.Module):
    """A polyphase filter whose taps are soxr's impulse responses, so that both agree."""

    kernels: Tensor

    def __init__(self, source_rate: int, target_rate: int) -> None:
        super().__init__()
        divisor = math.gcd(source_rate, target_rate)
        self.source_period, self.target_period = source_rate // divisor, target_rate // divisor
        if self.source_period * self.target_period > MAX_PHASE_PAIRS:
            raise HarnessError(
                f"Cannot export resampling from {source_rate} Hz to {target_rate} Hz: the ratio "
                f"{self.source_period}/{self.target_period} needs too large a filter."
            )
        context_periods = math.ceil(FILTER_RADIUS / min(self.source_period, self.target_period))
        self.context = context_periods * self.source_period
        period_count = 2 * context_periods + 1
        # One channel per phase of the input: an impulse in the middle one of the periods.
        impulses = np.zeros((period_count, self.source_period, self.source_period), np.float32)
        impulses[context_periods] = np.eye(self.source_period)
        responses = soxr.resample(
            impulses.reshape(-1, self.source_period), source_rate, target_rate
        )
        by_period = torch.from_numpy(responses).unflatten(0, (period_count, self.target_period))
        self.register_buffer("kernels", by_period.flip(0).transpose(0, 1).flatten(1)[:, None])

    def forward(self, audio: Tensor) -> Tensor:
        """Map [samples] at the source rate to [samples] at the target rate."""
        padded = pad(audio, (self.context, self.context + self.source_period))
        phases = conv1d(padded[None, None], self.kernels, stride=self.source_period)[0]
        sample_count = int(audio.shape[0] * self.target_period / self.source_period + 0.5)
        return phases.T.flatten()[:sample_count]
