from collections.abc import Iterable
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from harness.contracts import normalize_level
from harness_plugins.features.mel import MelFeatures
from harness_plugins.options import SampleCount, SampleRate, Size

FLOOR_DB, CEILING_DB = -50.0, 80.0


class LogMel(MelFeatures):
    """Mel magnitudes in dB, scaled by the training clips' statistics or by each clip's range.

    `normalise_level` first brings each window to one level, whatever a recorder's gain.
    """

    domain = "magnitudes"
    finish_options = ("normalise",)

    def __init__(
        self,
        *,
        sample_rate: SampleRate = 16000,
        n_fft: SampleCount = 2048,
        hop: SampleCount = 256,
        mels: Size = 128,
        f_min: NonNegativeFloat = 0.0,
        f_max: PositiveFloat | None = None,
        normalise: Literal["global", "clip_range"] = "global",
        normalise_level: bool = False,
    ) -> None:
        super().__init__(sample_rate, n_fft, hop, mels, f_min, f_max)
        self.normalise, self.normalise_level = normalise, normalise_level

    def extract(self, audio: Tensor) -> Tensor:
        if self.normalise_level:
            audio = normalize_level(audio, self.sample_rate)
        # float16 halves the cache size, and is accurate to 0.005 dB from -84 to 96 dB.
        return self.compute_magnitudes(audio).clamp_(max=torch.finfo(torch.float16).max).half()

    def finish(self, extracted: Tensor) -> Tensor:
        decibels = _to_decibels(extracted)
        if self.normalise == "global":
            return self.standardize(decibels)
        minimum = decibels.amin(dim=(1, 2), keepdim=True)
        maximum = decibels.amax(dim=(1, 2), keepdim=True)
        return (decibels - minimum) * (2 / (maximum - minimum + 1e-8)) - 1

    def fit(self, frames: Iterable[Tensor]) -> None:
        if self.normalise == "global":
            self.fit_statistics(map(_to_decibels, frames), min_std=1)


def _to_decibels(magnitudes: Tensor) -> Tensor:
    return 20 * magnitudes.clamp(10 ** (FLOOR_DB / 20), 10 ** (CEILING_DB / 20)).log10()
