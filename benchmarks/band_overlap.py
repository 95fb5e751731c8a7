"""The overlap of measured and true frequency bands, on mixtures of noise bands and sweeps.

python -m benchmarks.band_overlap
"""

import tempfile
from pathlib import Path

import numpy as np
import soundfile

from harness.audio import AudioFile
from harness.survey.measurements import measure_event

SAMPLE_RATE = 32000
SNR_DB = 10


def filter_samples(samples, gains):
    frequencies = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    return np.fft.irfft(np.fft.rfft(samples) * gains(frequencies), len(samples))


def measure_overlap(path: Path, seed: int, is_in_band: bool) -> float:
    """Return the intersection over union. The SNR is within the band, or over all frequencies."""
    rng = np.random.default_rng(seed)
    low = np.exp(rng.uniform(np.log(200), np.log(6000)))
    high, seconds = low * rng.uniform(1.3, 2.5), np.exp(rng.uniform(np.log(0.1), np.log(2)))
    exponent = rng.choice([0, 0.5, 1])  # white, pink or brown noise
    white = rng.standard_normal(6 * SAMPLE_RATE)
    background = filter_samples(white, lambda hertz: np.maximum(hertz, 50.0) ** -exponent)

    def select_band(hertz):
        return (hertz >= low) & (hertz <= high)

    times = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    sweep = np.sin(2 * np.pi * (low + (high - low) * times / seconds / 2) * times)
    event = sweep if seed % 2 else filter_samples(rng.standard_normal(len(times)), select_band)
    reference = filter_samples(background, select_band) if is_in_band else background
    gain = 10 ** (SNR_DB / 20) * reference.std() / event.std()
    background[2 * SAMPLE_RATE :][: len(event)] += gain * event
    soundfile.write(path, 0.5 * background / np.abs(background).max(), SAMPLE_RATE)
    measured = measure_event(AudioFile.open(path), SAMPLE_RATE, 2, 2 + seconds)
    intersection = min(high, measured.high_frequency) - max(low, measured.low_frequency)
    union = max(high, measured.high_frequency) - min(low, measured.low_frequency)
    return max(0, intersection) / union


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for is_in_band in False, True:
            overlaps = [
                measure_overlap(Path(directory, "a.wav"), s, is_in_band) for s in range(200)
            ]
            median, decile = np.quantile(overlaps, [0.5, 0.1])
            print(f"SNR in band {is_in_band}: median {median:.2f}, lowest decile {decile:.2f}")
