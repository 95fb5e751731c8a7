import numpy as np
import pandas as pd
import pytest

import harness
from benchmarks.band_overlap import measure_overlap
from harness.audio import AudioFile
from harness.survey.measurements import Measurements, measure_event
from harness.tables import read_events
from tests import tiny


@pytest.mark.parametrize("is_in_band", [False, True])
def test_measured_bands_overlap_true_bands(tmp_path, is_in_band):
    overlaps = [measure_overlap(tmp_path / "a.wav", seed, is_in_band) for seed in range(20)]
    assert np.median(overlaps) >= 0.7


@pytest.mark.parametrize(
    ("hertz", "rate", "decibels", "seconds"),
    [(997, 48000, -3, 1), (123, 8000, -40, 0.3), (41003, 250000, -20, 0.005), (997, 48000, -6, 30)],
)
def test_tone_has_its_frequency_and_levels(tmp_path, hertz, rate, decibels, seconds):
    tone = 10 ** (decibels / 20) * tiny.synthesize_tone(hertz, seconds, rate) / 0.3
    path = tiny.write_audio(tmp_path / "a.wav", np.pad(tone, rate) + 0.05, rate, subtype="PCM_24")
    measured = measure_event(AudioFile.open(path), rate, 1, 1 + seconds)
    assert measured.peak_level == pytest.approx(decibels, abs=0.1)
    assert measured.equivalent_level == pytest.approx(decibels - 3.01, abs=0.1)
    assert measured.peak_frequency == pytest.approx(hertz, rel=0.01)
    assert measured.low_frequency < hertz < measured.high_frequency


def test_digital_silence_has_no_measurements(tmp_path):
    audio = AudioFile.open(tiny.write_audio(tmp_path / "a.wav", np.zeros(8000)))
    assert measure_event(audio, 8000, 0, 1) == Measurements()


def test_predict_adds_measurements_calibration_and_audacity_bounds(tmp_path):
    audio = tiny.write_audio(tmp_path / "a.wav", tiny.synthesize_clip(4, [(1, 3, "high")]))
    tables = []
    for options in {}, {"measure": True}, {"calibration": 120}:
        harness.predict(tiny.SAVED_MODEL, audio, out=tmp_path / "e.csv", **options)
        tables.append(pd.read_csv(tmp_path / "e.csv").iloc[0])
    assert tables[1].peak_frequency == pytest.approx(2400, abs=5)
    assert tables[2].equivalent_level == pytest.approx(tables[1].equivalent_level + 120)
    out = tmp_path / "a.txt"
    harness.predict(tiny.SAVED_MODEL, audio, out=out, output_format="audacity", measure=True)
    bounds = f"\\\t{tables[1].low_frequency}\t{tables[1].high_frequency}"
    assert out.read_text().splitlines()[1] == bounds
    assert read_events(out).confidence.tolist() == [tables[1].confidence]
