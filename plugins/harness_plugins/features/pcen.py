import math
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import pad

from harness_plugins.features.mel import MelFeatures
from harness_plugins.options import Fraction, SampleCount, SampleRate, Size


class PCEN(MelFeatures):
    """Per-channel energy normalisation: each mel band divided by its recent level, compressed.

    It suppresses gain differences and stationary noise (Wang et al., arXiv 1607.05666).
    """

    domain = "embeddings"

    def __init__(
        self,
        *,
        sample_rate: SampleRate = 16000,
        n_fft: SampleCount = 2048,
        hop: SampleCount = 256,
        mels: Size = 128,
        f_min: NonNegativeFloat = 0.0,
        f_max: PositiveFloat | None = None,
        smoothing_seconds: PositiveFloat = 0.4,
        gain: Fraction = 0.98,
        bias: PositiveFloat = 2.0,
        power: Annotated[float, Field(gt=0, le=1)] = 0.5,
    ) -> None:
        super().__init__(sample_rate, n_fft, hop, mels, f_min, f_max)
        self.decay = math.exp(-hop / sample_rate / smoothing_seconds)
        self.gain, self.bias, self.power = gain, bias, power

    def extract(self, audio: Tensor) -> Tensor:
        magnitudes = self.compute_magnitudes(audio)
        relative = magnitudes / (1e-6 + self._smooth(magnitudes)) ** self.gain
        return ((relative + self.bias) ** self.power - self.bias**self.power).half()

    def _smooth(self, values: Tensor) -> Tensor:
        """Return m[t] = decay·m[t-1] + (1-decay)·x[t], with m[0] = x[0], in log(T) passes."""
        level = (1 - self.decay) * values + pad(
            self.decay * values[:, :1], (0, 0, 0, values.shape[1] - 1)
        )
        lag = 1
        while lag < values.shape[1]:
            level = level + self.decay**lag * pad(level[:, :-lag], (0, 0, lag, 0))
            lag *= 2
        return level

    def finish(self, extracted: Tensor) -> Tensor:
        return self.standardize(extracted)

    def fit(self, frames: Iterable[Tensor]) -> None:
        self.fit_statistics(frames, min_std=0.02)
