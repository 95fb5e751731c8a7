"""The recipe `best` from end to end, and training on long tagged recordings."""

from pathlib import Path

import pytest

import harness
from tests import tiny


def test_best_trains_single_model_and_ensemble(data, tmp_path):
    results = harness.run("best", data=data, out=tmp_path, max_steps=3, device="cpu", quiet=True)
    single, ensemble = (harness.load_model(tmp_path / row["model"]) for row in results["rows"])
    assert (len(single.networks), len(ensemble.networks)) == (1, 3)
    assert (single.grid.sample_rate, single.grid.window_samples) == (8000, 16000)


def test_tag_of_long_recording_is_localized(run, tmp_path):
    """At most two of each recording's 41 windows hold the tagged tone."""
    for label_index, label in enumerate(tiny.PITCHES):
        for index in range(5):
            onset = 5 + 10 * index
            clip = tiny.synthesize_clip(60, [(onset, onset + 1, label)], 10 * label_index + index)
            tiny.write_audio(tmp_path / "long" / label / f"{index}.wav", clip)
    config = tiny.write_yaml(
        tmp_path / "long.yaml", {"weak": {"audio": "long", "labels": "folders"}}
    )
    stage = {
        "model": {**tiny.MODEL, "widths": [8] * 4, "norm_momentum": 0.1},
        "trainer": {"name": "supervised", "lr": 0.02, "rampup_epochs": 0, "cooldown": 0.5},
        "loss": {"name": "bce", "linear_softmax_weight": 1, "sparsity_weight": 1},
        "augment": {"name": "shift", "bins": 0},
        "epochs": 120,
        "check_epochs": 120,
    }
    results = run({"a": stage}, {"window_seconds": 2}, data=config)
    detector = harness.load_model(Path(results["out"]) / results["rows"][0]["model"])
    clip = tiny.synthesize_clip(20, [(5, 6, "low"), (14, 15, "high")], seed=99)
    events = detector(clip, tiny.SAMPLE_RATE)
    assert events.event_label.tolist() == ["low", "high"]
    assert events.onset.tolist() == pytest.approx([5, 14], abs=0.5)
    assert events.offset.tolist() == pytest.approx([6, 15], abs=0.5)


def test_saved_model_reports_nothing_in_digital_silence():
    detector, clip = harness.load_model(tiny.SAVED_MODEL), tiny.synthesize_clip(6, [(1, 2, "low")])
    assert detector(0 * clip, tiny.SAMPLE_RATE).empty
    clip[20000:28000] = 0
    events = detector(clip, tiny.SAMPLE_RATE)
    assert events[["onset", "offset"]].values.tolist() == [pytest.approx([1, 2], abs=0.15)]


def test_best_detects_events_at_any_level_and_none_in_quiet_noise(data, tmp_path):
    changes = {"table": [{"name": "a", "stage": "teacher"}], "resamples": 0}
    options = {"max_steps": 100, "device": "cpu", "quiet": True, "changes": changes}
    (row,) = harness.run("best", data=data, out=tmp_path, **options)["rows"]
    detector = harness.load_model(tmp_path / row["model"])
    clip = tiny.synthesize_clip(6, [(1, 2, "low"), (4, 5.5, "high")])
    clip[20000:28000] = 0
    for gain in (2, 1, 1 / 16, 1 / 100):
        events = detector(gain * clip, tiny.SAMPLE_RATE)
        assert events.event_label.tolist() == ["low", "high"]
        assert events.onset.tolist() == pytest.approx([1, 4], abs=0.2)
        assert detector(gain * tiny.synthesize_noise(4), tiny.SAMPLE_RATE).empty
