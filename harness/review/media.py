"""A candidate's surroundings, as a spectrogram image and as audio that a browser can play."""

import io
import math

import numpy as np
import scipy.fft
import soundfile
import soxr
from PIL import Image

from harness.audio import Samples

MAX_VIEW_SECONDS = 30
CONTEXT_SECONDS = (1.5, 3)
"""The limits of the audio shown on each side. Above `PLAYBACK_RATE`, the first shrinks in step."""
PLAYBACK_RATE = 48_000
PLAYBACK_PEAK = 0.7
MAX_COLUMNS = 1200
MAX_FFT_SIZE = 4096
LEVELS_PER_DB = 2.2


def choose_view(onset: float, offset: float, duration: float, rate: int) -> tuple[float, float]:
    """Return the start and end in seconds of the audio to show with an event."""
    shortest, longest = CONTEXT_SECONDS
    context = min(max(offset - onset, shortest * min(1, PLAYBACK_RATE / rate)), longest)
    start = max(0, onset - context)
    return start, min(duration, offset + context, start + MAX_VIEW_SECONDS)


def render_spectrogram(samples: Samples, rate: int, low_hz: float, high_hz: float) -> bytes:
    """Return a greyscale PNG of that band, whose levels are linear in dB below the maximum."""
    band_rate = min(rate, 2.2 * high_hz)  # the resampler attenuates the top 5% of its band
    samples = soxr.resample(samples, rate, band_rate)
    fft_size = min(MAX_FFT_SIZE, 2 ** round(math.log2(256 * band_rate / (high_hz - low_hz))))
    # Frames overlap by at least half, so that no click falls between two.
    group_size = max(1, math.ceil(len(samples) / MAX_COLUMNS / (fft_size / 2)))
    centres = np.linspace(0, len(samples), MAX_COLUMNS * group_size, endpoint=False).astype(int)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, fft_size // 2), fft_size)
    spectra = scipy.fft.rfft(frames[centres] * np.hanning(fft_size).astype(np.float32))
    first, last = (round(hertz * fft_size / band_rate) for hertz in (low_hz, high_hz))
    magnitudes = (
        np.abs(spectra[:, first : last + 1]).reshape(MAX_COLUMNS, group_size, -1).max(axis=1)
    )
    decibels = 20 * np.log10(np.maximum(magnitudes / (magnitudes.max() + 1e-12), 1e-9))
    levels = (255 + LEVELS_PER_DB * decibels).clip(0, 255).astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(levels.T[::-1]).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def encode_audio(samples: Samples, rate: int, slowdown: int) -> bytes:
    """Return a WAV file at a fixed peak level, which plays `slowdown` times as slowly."""
    output_rate = round(min(max(rate / slowdown, 8000), PLAYBACK_RATE))
    samples = soxr.resample(samples, rate / slowdown, output_rate)
    gain = PLAYBACK_PEAK / max(float(np.abs(samples).max(initial=0)), 1e-3)
    buffer = io.BytesIO()
    soundfile.write(buffer, samples * gain, output_rate, "PCM_16", format="WAV")
    return buffer.getvalue()
