"""An event's frequency band and level, measured in the audio at its original sample rate."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness.audio import AudioFile, Samples

FRAME_SECONDS = 0.032
"""The FFT spans at most this long, and at most half of the event."""
MIN_FFT_SIZE = 64
CONTEXT_SECONDS = 1.5
"""The audio on each side of an event from which its background is estimated."""
BACKGROUND_QUANTILE = 0.25
"""A low quantile of the context's frames ignores the neighbouring events."""
MIN_CONTEXT_FRAMES = 8
EXCLUDED_ENERGY = 0.025
"""The fraction of the event's energy that lies below its band, and also above it."""
SMOOTHING_BINS = 5


class Measurements(NamedTuple):
    """Frequencies in Hz, and levels in dB relative to a sample value of 1. None in silence."""

    low_frequency: float | None = None
    high_frequency: float | None = None
    peak_frequency: float | None = None
    peak_level: float | None = None
    equivalent_level: float | None = None


def measure_event(audio: AudioFile, sample_rate: int, onset: float, offset: float) -> Measurements:
    """Measure from `onset` to `offset` seconds of `audio`, in memory independent of the length."""
    frame_seconds = min(FRAME_SECONDS, (offset - onset) / 2)
    fft_size = 2 ** int(math.log2(max(MIN_FFT_SIZE, frame_seconds * sample_rate)))
    power, frame_count = np.zeros(fft_size // 2 + 1), 0
    sample_count, total, square_total, minimum, maximum = 0, 0.0, 0.0, math.inf, -math.inf
    for block in filter(len, audio.span(onset, offset - onset).blocks(sample_rate)):
        spectra = _compute_spectra(block, fft_size)
        power, frame_count = power + spectra.sum(axis=0), frame_count + len(spectra)
        samples = block.astype(np.float64)
        sample_count, total = sample_count + len(samples), total + float(samples.sum())
        square_total += float(samples @ samples)
        minimum, maximum = min(minimum, samples.min()), max(maximum, samples.max())
    if minimum >= maximum:
        return Measurements()
    mean = total / sample_count  # a DC offset is no sound
    peak_level = round(20 * math.log10(max(maximum - mean, mean - minimum)), 2)
    equivalent_level = round(10 * math.log10(max(square_total / sample_count - mean**2, 1e-30)), 2)
    if not power.any():
        return Measurements(peak_level=peak_level, equivalent_level=equivalent_level)
    start = max(0.0, onset - CONTEXT_SECONDS)
    context = audio.span(start, onset - start), audio.span(offset, CONTEXT_SECONDS)
    context_blocks = chain.from_iterable(s.blocks(sample_rate) for s in context if s.duration > 0)
    excess = _subtract_background(power / frame_count, frame_count, context_blocks)
    low, high, peak = (round(x * sample_rate / fft_size, 1) for x in _locate_band(excess))
    return Measurements(low, high, peak, peak_level, equivalent_level)


def _compute_spectra(samples: Samples, fft_size: int) -> NDArray[np.float64]:
    """Return the power [frames, bins] of Hann windows that overlap by half."""
    if len(samples) < fft_size:
        return np.zeros((0, fft_size // 2 + 1))
    frames = sliding_window_view(samples, fft_size)[:: fft_size // 2]
    centered = frames - frames.mean(axis=1, keepdims=True)
    return np.abs(np.fft.rfft(centered * np.hanning(fft_size))) ** 2


def _subtract_background(
    power: NDArray[np.float64], frame_count: int, context_blocks: Iterable[Samples]
) -> NDArray[np.float64]:
    """Return the significant excess of `power` [bins] over the background, or else `power`."""
    fft_size = 2 * (len(power) - 1)
    spectra = [_compute_spectra(block, fft_size) for block in context_blocks]
    context_count = sum(map(len, spectra))
    if context_count < MIN_CONTEXT_FRAMES:
        return power
    # The power of noise in one bin is exponentially distributed.
    background = np.quantile(np.concatenate(spectra), BACKGROUND_QUANTILE, axis=0)
    background /= -math.log(1 - BACKGROUND_QUANTILE)
    relative_error = math.sqrt(1 / frame_count + 4 / context_count)
    smoothed_power, smoothed_background = (
        np.convolve(values, np.ones(SMOOTHING_BINS), "same") for values in (power, background)
    )
    is_significant = smoothed_power > smoothed_background * (1.5 + 4 * relative_error)
    excess = np.where(is_significant, np.maximum(power - background, 0), 0)
    return excess if excess.any() else power


def _locate_band(power: NDArray[np.float64]) -> tuple[float, float, float]:
    """Return the low, high and peak frequency of `power` [bins], as fractional bin indices."""
    edges = np.clip(np.arange(len(power) + 1) - 0.5, 0, len(power) - 1)
    cumulative = np.append(0, power.cumsum()) / power.sum()
    low, high = np.interp([EXCLUDED_ENERGY, 1 - EXCLUDED_ENERGY], cumulative, edges)
    # The centroid of the strongest bin and its neighbours resolves a tone between two bins.
    peak_index = int(power.argmax())
    indices = np.arange(max(0, peak_index - 2), min(len(power), peak_index + 3))
    return float(low), float(high), float(np.average(indices, weights=power[indices]))
