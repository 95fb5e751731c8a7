import dataclasses

import numpy as np
import pytest

from harness.audio import AudioFile
from harness.contracts.configurators import find_resolution_problems
from harness.data.dataset import Dataset, Recording, Split
from harness.data.event_band import AudioEvent, estimate_band
from harness.data.profile import compute_profile
from harness.data.sources.loading import load_dataset
from harness.tables import Event
from tests import tiny


def write_tone(path, frequency_hz, sample_rate, spans):
    """Write 3 s of noise and loud hum, with a tone in each of `spans`."""
    samples = tiny.synthesize_noise(3, 0, sample_rate) + tiny.synthesize_tone(60, 3, sample_rate)
    for onset, offset in spans:
        tone = tiny.synthesize_tone(frequency_hz, offset - onset, sample_rate)
        samples[round(onset * sample_rate) :][: len(tone)] += tone * np.hanning(len(tone))
    return AudioFile.open(tiny.write_audio(path, samples, sample_rate))


@pytest.mark.parametrize(
    ("frequency_hz", "sample_rate"), [(450, 4000), (9000, 44100), (45000, 192000)]
)
def test_estimate_band_encloses_tone_and_excludes_hum(tmp_path, frequency_hz, sample_rate):
    spans = [(onset, onset + 0.2) for onset in (0, 0.7, 1.4, 2.1, 2.8)]
    audio = write_tone(tmp_path / "a.wav", frequency_hz, sample_rate, spans)
    low_hz, high_hz = estimate_band([AudioEvent(audio, *span) for span in spans])
    assert frequency_hz / 2 < low_hz < frequency_hz < high_hz < 2 * frequency_hz


@pytest.mark.parametrize("gain", [0, 1])
def test_estimate_band_is_none_without_contrast(tmp_path, gain):
    audio = AudioFile.open(tiny.write_audio(tmp_path / "a.wav", gain * tiny.synthesize_noise(3)))
    assert estimate_band([AudioEvent(audio, 0, 3)]) is None


@pytest.fixture
def profile(tmp_path):
    spans = [(1.0, 1.05), (1.06, 1.11), (1.12, 1.17)]
    audio = write_tone(tmp_path / "a.wav", 11000, 32000, spans)
    events = tuple(Event(*span, "chirp") for span in spans)
    strong = Split("strong", (Recording("a.wav", audio, "hash", events=events),))
    select = dataclasses.replace(strong, name="select")
    return compute_profile(Dataset("", ("chirp",), {"strong": strong}, select, {"test": select}))


def test_profile_summarizes_labels(profile):
    chirp = profile.classes["chirp"]
    assert (chirp.label_count, chirp.durations.median, chirp.gaps.median) == (3, 0.05, 0.01)
    assert (profile.sample_rates, profile.polyphony) == ((32000,), 1)
    assert profile.hours["strong"] == pytest.approx(3 / 3600, abs=1e-6)


def test_resolution_problems_name_frames_gaps_and_band(profile):
    too_short, too_close, out_of_band = find_resolution_problems(profile, 0.064, (0, 8000))
    assert "chirp (50 ms)" in too_short
    assert "chirp (10 ms)" in too_close
    assert "0 to 8,000 Hz" in out_of_band
    assert not find_resolution_problems(profile, 0.005, (0, 16000))


def test_profile_is_independent_of_test_split(data):
    dataset, _ = load_dataset(data)
    changed = dataclasses.replace(dataset, tests={"test": dataset.training["strong"]})
    assert compute_profile(changed) == compute_profile(dataset)
    assert compute_profile(dataset).polyphony > 1
