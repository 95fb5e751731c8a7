"""Mixes sounds and backgrounds into clips whose labels are exact."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from harness.audio import Samples
from harness.errors import HarnessError
from harness.tables import Event

Soundbank = Mapping[str, Sequence[Samples]]
"""Sounds by class, without silence around them."""

LEVEL_FRAME_SECONDS = 0.01
MIN_RELATIVE_LEVEL = 0.05
"""Minimum level of an event relative to the recording's loudest frame (-26 dB)."""
PAUSE_SECONDS = 0.25
"""A longer silence separates two events."""
MIN_EVENT_SECONDS = 0.05
FADE_SECONDS = 0.005
NOISE_DB = (-55, -25)
"""The level of generated backgrounds, relative to full scale."""
MAX_AMPLITUDE = 0.95


@dataclass(frozen=True)
class MixtureConfig:
    """The options of `harness data synth`. Pairs are (minimum, maximum); times are seconds."""

    sample_rate: int = 16000
    seconds: tuple[float, float] = (10.0, 10.0)
    events: tuple[int, int] = (1, 4)
    snr_db: tuple[float, float] = (3.0, 25.0)
    longest_event: float = 5.0
    empty_share: float = 0.05

    def __post_init__(self) -> None:
        limits = {"seconds": (0.05, 3600), "events": (0, 10_000), "snr_db": (-100, 100)}
        for name, (minimum, maximum) in limits.items():
            low, high = getattr(self, name)
            if not minimum <= low <= high <= maximum:
                raise HarnessError(f"{name} needs {minimum} <= MIN <= MAX <= {maximum}.")


def compute_rms(samples: Samples) -> float:
    return float(np.sqrt(np.mean(np.square(samples, dtype=np.float64)))) + 1e-12


def split_at_pauses(samples: Samples, sample_rate: int) -> list[Samples]:
    """Return the sounds between a recording's pauses, so that no label covers silence."""
    hop = max(1, round(LEVEL_FRAME_SECONDS * sample_rate))
    levels = samples[: len(samples) // hop * hop].reshape(-1, hop).std(axis=1)
    if not levels.any():
        return []
    # The threshold also exceeds the noise floor, if there are quiet frames to estimate it from.
    noise = 2 * float(np.quantile(levels, 0.1))
    active_frames = np.flatnonzero(
        levels > max(MIN_RELATIVE_LEVEL * levels.max(), noise * (noise < levels.max() / 4))
    )
    runs = np.split(
        active_frames,
        np.flatnonzero(np.diff(active_frames) * LEVEL_FRAME_SECONDS > PAUSE_SECONDS) + 1,
    )
    sounds = (samples[run[0] * hop : (run[-1] + 1) * hop] for run in runs)
    return [sound for sound in sounds if len(sound) >= MIN_EVENT_SECONDS * sample_rate]


def generate_coloured_noise(length: int, exponent: float, rng: np.random.Generator) -> Samples:
    """Return `length` samples of noise with an amplitude spectrum of frequency ** `exponent`."""
    size = 1 << (length - 1).bit_length()
    spectrum = np.fft.rfft(rng.standard_normal(size, np.float32))
    slope = np.linspace(0, 1, len(spectrum), dtype=np.float32).clip(min=0.005) ** exponent
    return np.fft.irfft(spectrum * slope)[:length].astype(np.float32)


def _sample_background(
    backgrounds: Sequence[Samples], length: int, rng: np.random.Generator
) -> Samples:
    if not backgrounds:
        noise = generate_coloured_noise(length, rng.uniform(-1, 0), rng)
        return noise * np.float32(10 ** (rng.uniform(*NOISE_DB) / 20) / compute_rms(noise))
    background = backgrounds[int(rng.integers(len(backgrounds)))]
    start = rng.integers(max(1, len(background) - length))
    gain = np.float32(10 ** (rng.uniform(-6, 6) / 20))
    return gain * np.resize(background[start : start + length], length)


def mix_clip(
    soundbank: Soundbank,
    backgrounds: Sequence[Samples],
    config: MixtureConfig,
    rng: np.random.Generator,
) -> tuple[Samples, list[Event]]:
    """Return one mixture and its events. Without `backgrounds`, coloured noise is used."""
    sample_rate = config.sample_rate
    length = round(rng.uniform(*config.seconds) * sample_rate)
    audio = _sample_background(backgrounds, length, rng)
    background_level = max(compute_rms(audio), 1e-4)  # keeps the gain positive over digital silence
    events: list[Event] = []
    is_empty = rng.random() < config.empty_share
    event_count = 0 if is_empty else rng.integers(*config.events, endpoint=True)
    max_length = min(length, round(config.longest_event * sample_rate))
    for _ in range(event_count):
        label = sorted(soundbank)[rng.integers(len(soundbank))]
        sound = soundbank[label][int(rng.integers(len(soundbank[label])))]
        if len(sound) > max_length:
            sound = _crop_loud_segment(sound, round(max_length * rng.uniform(0.5, 1)), rng)
        start = int(rng.integers(length - len(sound) + 1))
        onset, offset = round(start / sample_rate, 3), round((start + len(sound)) / sample_rate, 3)
        same_class = [event for event in events if event.event_label == label]
        if all(
            onset > other.offset + PAUSE_SECONDS or offset < other.onset - PAUSE_SECONDS
            for other in same_class
        ):
            ramp = np.arange(1, len(sound) + 1, dtype=np.float32) / (FADE_SECONDS * sample_rate)
            gain = background_level * 10 ** (rng.uniform(*config.snr_db) / 20) / compute_rms(sound)
            audio[start : start + len(sound)] += (
                gain * sound * np.minimum(ramp, ramp[::-1]).clip(max=1)
            )
            events.append(Event(onset, offset, label))
    return audio / max(float(np.abs(audio).max()) / MAX_AMPLITUDE, 1), sorted(events)


def _crop_loud_segment(sound: Samples, length: int, rng: np.random.Generator) -> Samples:
    """Return the loudest of four random crops of `length` samples, to avoid a quiet one."""
    starts = rng.integers(len(sound) - length + 1, size=4)
    return max((sound[start : start + length] for start in starts), key=compute_rms)


def write_clips(
    directory: Path,
    clip_count: int,
    soundbank: Soundbank,
    backgrounds: Sequence[Samples],
    config: MixtureConfig,
    seed: Sequence[int],
) -> dict[str, list[Event]]:
    """Write `clip_count` mixtures as WAV files, and return their events by filename."""
    directory.mkdir(parents=True, exist_ok=True)
    labels = {}
    for index in range(clip_count):
        name = f"{directory.name}_{index:05d}.wav"
        audio, labels[name] = mix_clip(
            soundbank, backgrounds, config, np.random.default_rng([*seed, index])
        )
        # Encode in memory, since libsndfile reports a full disk only as a "system error".
        content = io.BytesIO()
        soundfile.write(content, audio, config.sample_rate, "PCM_16", format="WAV")
        (directory / name).write_bytes(content.getbuffer())
    return labels
