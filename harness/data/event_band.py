"""Estimates the frequency band in which labelled events exceed their background."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness.audio import AudioFile

BAND_EDGES_HZ = np.array([0, *125 * 2 ** (np.arange(37) / 3)]).round()
"""One band below 125 Hz, then third octaves up to 512 kHz."""
HOP_SECONDS = 0.016
CONTEXT_SECONDS = 1.0
"""The audio that is read before an event's onset. Twice as much is read after the onset."""
BACKGROUND_FRACTION = 0.25
"""The quietest frames of an excerpt, which represent its background."""
DYNAMIC_RANGE_DB = 70
"""Levels further below an event's strongest band are attributed to spectral leakage."""
MIN_CONTRAST_DB = 3.0
MIN_CONTRAST_FRACTION = 0.25
"""Of the highest contrast in dB over all bands."""


class AudioEvent(NamedTuple):
    """An event's times in `audio`, in seconds."""

    audio: AudioFile
    onset: float
    offset: float


def estimate_band(events: Sequence[AudioEvent]) -> tuple[float, float] | None:
    """Return the lowest and the highest frequency in Hz at which `events` exceed the background.

    Return None if they exceed it nowhere, as for a stationary sound that fills its recordings.
    """
    if not events:
        return None
    # The upper quartile includes bands that only some call types of a class occupy.
    contrast_db = np.quantile([_compute_contrast_db(event) for event in events], 0.75, axis=0)
    if contrast_db.max() < 2 * MIN_CONTRAST_DB:
        return None
    threshold_db = max(MIN_CONTRAST_DB, MIN_CONTRAST_FRACTION * contrast_db.max())
    band_indices = np.flatnonzero(contrast_db >= threshold_db)
    nyquist_hz = max(event.audio.sample_rate for event in events) / 2
    high_hz = min(BAND_EDGES_HZ[band_indices[-1] + 1], nyquist_hz)
    return float(BAND_EDGES_HZ[band_indices[0]]), float(high_hz)


def _compute_contrast_db(event: AudioEvent) -> NDArray[np.float64]:
    """Return each band's ratio of the event's power to that of the background around it."""
    start = max(0.0, event.onset - CONTEXT_SECONDS)
    power = _compute_band_power(event.audio.span(start, 3 * CONTEXT_SECONDS))
    onset_frame, offset_frame = (
        max(0, round((time - start) / HOP_SECONDS) - 1) for time in event[1:]
    )
    event_power = power[min(onset_frame, len(power) - 1) : offset_frame + 1].mean(axis=0)
    floor = event_power.max() * 10 ** (-DYNAMIC_RANGE_DB / 10) + 1e-20
    # Digital silence is padding, not background.
    audible = power[power.any(axis=1)] if power.any() else power
    quietest_first = np.log(audible + floor).mean(axis=1).argsort()
    background = audible[quietest_first[: max(1, int(BACKGROUND_FRACTION * len(audible)))]]
    return 10 * np.log10((event_power + floor) / (background.mean(axis=0) + floor))


def _compute_band_power(audio: AudioFile) -> NDArray[np.float64]:
    """Return [frames, bands]. Frame k starts at k times `HOP_SECONDS`."""
    sample_rate = round(audio.sample_rate)
    hop = max(2, round(HOP_SECONDS * sample_rate))
    samples = audio.read(sample_rate)
    samples = np.pad(samples, (0, max(0, 2 * hop - len(samples))))
    frames = sliding_window_view(samples, 2 * hop)[::hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(2 * hop))) ** 2
    frequencies_hz = np.fft.rfftfreq(2 * hop, 1 / sample_rate)[:, None]
    return power @ ((frequencies_hz >= BAND_EDGES_HZ[:-1]) & (frequencies_hz < BAND_EDGES_HZ[1:]))
