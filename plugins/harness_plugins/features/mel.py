"""The mel spectrogram, shared by `log_mel` and `pcen`."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from harness import HarnessError
from harness.contracts import StandardizedFeatures
from harness.layers import runs_fast

BANDS_PER_PRODUCT = 16


def mel_filters(sample_rate: int, n_fft: int, mels: int, f_min: float, f_max: float) -> Tensor:
    """Return [FFT bins, mels] triangular filters of height 1, uniform on the HTK mel scale."""
    low, high = (math.log10(1 + frequency_hz / 700) for frequency_hz in (f_min, f_max))
    edges_hz = 700 * (torch.logspace(low, high, mels + 2, dtype=torch.float64) - 1)
    frequency_hz = torch.fft.rfftfreq(n_fft, 1 / sample_rate, dtype=torch.float64)[:, None]
    rising = (frequency_hz - edges_hz[:-2]) / (edges_hz[1:-1] - edges_hz[:-2])
    falling = (edges_hz[2:] - frequency_hz) / (edges_hz[2:] - edges_hz[1:-1])
    return torch.minimum(rising, falling).clamp(min=0).float()


def build_kaldi_filters(
    sample_rate: int, n_fft: int, mels: int, f_min: float, f_max: float
) -> Tensor:
    """Like `mel_filters`, with triangles that are linear in mel, not in Hz."""
    min_mel, max_mel = _to_mel(torch.tensor([f_min, f_max])).tolist()
    edges = torch.linspace(min_mel, max_mel, mels + 2)
    fft_mels = _to_mel(torch.fft.rfftfreq(n_fft, 1 / sample_rate))
    distances = (fft_mels[:, None] - edges[1:-1]).abs() / (edges[1] - edges[0])
    return (1 - distances).clamp(min=0)


def _to_mel(frequency_hz: Tensor) -> Tensor:
    return 1127 * (frequency_hz / 700).log1p()


def compute_modulus(spectrum: Tensor) -> Tensor:
    """Return the absolute values of a complex64 tensor."""
    components = torch.view_as_real(spectrum)
    if runs_fast(components) and not spectrum.requires_grad:
        return torch.from_numpy(np.abs(spectrum.numpy()))  # much faster than torch
    return components.square().sum(-1).sqrt()


class MelFeatures(StandardizedFeatures):
    """Base class of mel features: centred frames with a symmetric Hamming window."""

    window: Tensor
    filters: Tensor
    scale_defaults: ClassVar[dict[str, Any]] = {"demo": {"mels": 32}, "small": {"mels": 64}}

    def __init__(
        self, sample_rate: int, n_fft: int, hop: int, mels: int, f_min: float, f_max: float | None
    ) -> None:
        super().__init__(mels)
        f_max = sample_rate / 2 if f_max is None else f_max
        if not f_min < f_max <= sample_rate / 2:
            raise HarnessError(
                f"f_max must be greater than f_min ({f_min:g} Hz) and at most half of sample_rate "
                f"({sample_rate / 2:g} Hz); got {f_max:g} Hz."
            )
        self.sample_rate, self.hop = sample_rate, hop
        self.register_buffer("window", torch.hamming_window(n_fft, periodic=False))
        self.register_buffer("filters", mel_filters(sample_rate, n_fft, mels, f_min, f_max))
        # Each filter covers few FFT bins, so block-wise matrix products skip most of the zeros.
        self.blocks = []
        for start in range(0, mels, BANDS_PER_PRODUCT):
            bands = slice(start, start + BANDS_PER_PRODUCT)
            fft_bins = self.filters[:, bands].any(dim=1).nonzero().flatten().tolist() or [0]
            self.blocks.append((slice(fft_bins[0], fft_bins[-1] + 1), bands))

    def compute_magnitudes(self, audio: Tensor) -> Tensor:
        """Return the mel magnitudes [B, T, mels] of `audio` [B, samples]."""
        n_fft = len(self.window)
        padded = torch.nn.functional.pad(audio, (n_fft // 2, n_fft // 2), mode="reflect")
        spectrum = torch.fft.rfft(padded.unfold(-1, n_fft, self.hop) * self.window)
        magnitudes = compute_modulus(spectrum)
        products = [
            magnitudes[..., bins] @ self.filters[bins, bands] for bins, bands in self.blocks
        ]
        return torch.cat(products, dim=-1)
