"""The demo data set: synthetic sounds in noise. Its scores say nothing about real audio."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.data.synthesis.mixing import MixtureConfig, Soundbank
from harness.data.synthesis.soundbank import SplitConfig, write_dataset

MIXTURE = MixtureConfig(snr_db=(0.0, 18.0), events=(2, 4))
CLIP_COUNTS = {"strong": 120, "weak": 40, "unlabeled": 80, "select": 48, "test": 96}
SOUNDS_PER_CLASS = 24

Signal = NDArray[np.floating]


def _synthesize_tone(frequencies: Signal, harmonic_count: int) -> Signal:
    phase = 2 * np.pi * np.cumsum(frequencies) / MIXTURE.sample_rate
    return np.sum([np.sin(order * phase) / order for order in range(1, harmonic_count + 1)], axis=0)


def _synthesize_band_noise(
    times: Signal, low_hz: float, high_hz: float, rng: np.random.Generator
) -> Signal:
    frequencies = np.fft.rfftfreq(len(times), 1 / MIXTURE.sample_rate)
    spectrum = np.fft.rfft(rng.normal(size=len(times))) * (
        (low_hz < frequencies) & (frequencies < high_hz)
    )
    return np.fft.irfft(spectrum, len(times))


_SYNTHESIZERS: dict[str, Callable[[Signal, np.random.Generator], Signal]] = {
    "Demo_beep": lambda t, rng: _synthesize_tone(np.full_like(t, rng.uniform(1800, 2800)), 1),
    "Demo_hiss": lambda t, rng: _synthesize_band_noise(t, rng.uniform(3500, 4500), 7500, rng),
    "Demo_hum": lambda t, rng: _synthesize_tone(np.full_like(t, rng.uniform(110, 220)), 5),
    "Demo_rattle": lambda t, rng: (
        _synthesize_band_noise(t, 300, 6000, rng) * np.exp(-6 * (t * rng.uniform(9, 14) % 1))
    ),
    "Demo_siren": lambda t, rng: _synthesize_tone(rng.uniform(800, 1100) + 200 * np.sin(25 * t), 1),
}


def _build_soundbank(rng: np.random.Generator) -> Soundbank:
    def sample_times() -> Signal:
        return np.arange(0, rng.uniform(0.6, 3), 1 / MIXTURE.sample_rate)

    return {
        label: [synthesize(sample_times(), rng).astype(np.float32) for _ in range(SOUNDS_PER_CLASS)]
        for label, synthesize in _SYNTHESIZERS.items()
    }


def write_demo(directory: Path) -> None:
    """Write the demo data set into `directory`. Each split has its own soundbank."""
    splits = {
        name: SplitConfig(clip_count, _build_soundbank(np.random.default_rng(seed)))
        for seed, (name, clip_count) in enumerate(CLIP_COUNTS.items())
    }
    write_dataset(directory, "demo data", splits, MIXTURE)
