"""Training from a directory of the user's own recordings, for each kind of labels."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import harness
from harness.data.sources.loading import load_dataset
from harness.data.windows.sampling import build_samplers
from harness.data.windows.time_grid import TimeGrid
from harness.data.windows.window_dataset import WindowDataset
from harness.scoring import Events, Output, evaluate, load_scored
from harness.tables import Event
from tests import tiny

STAGES = {"a": {**tiny.SUPERVISED, "epochs": 80}}
GRID = TimeGrid(8000, 512, 16000, 31)


class ZeroFeatureCache:
    def read(self, indices):
        return torch.zeros(len(indices), 124, 1)


def make_window_dataset(split, classes=("high", "low")):
    return WindowDataset(split, classes, GRID, {"main": ZeroFeatureCache()})


@pytest.fixture
def field_dataset(tmp_path):
    """Recordings from 1 to 23 s with Audacity tracks. One has no event, and one no track."""
    for index, seconds in enumerate([23, 9, 7, 12, 5, 6, 8, 1.2, 4, 4]):
        onsets = np.arange(0.2, seconds - 0.9, 1.9) if index < 8 else []
        events = [(t, t + 0.8, ["high", "low"][(i + index) % 2]) for i, t in enumerate(onsets)]
        tiny.write_audio(
            tmp_path / f"field/r{index}.flac", tiny.synthesize_clip(seconds, events, index)
        )
        if index < 9:
            track = "".join(f"{on:.2f}\t{off:.2f}\t{label}\n" for on, off, label in events)
            (tmp_path / f"field/r{index}.txt").write_text(track)
    (tmp_path / "field/README.txt").write_text("Recorded in spring.")
    return tmp_path / "field"


def test_run_trains_on_long_and_short_strongly_labelled_recordings(field_dataset, run_cli, run):
    assert run_cli("data", "init", field_dataset)[0] is None
    data, _ = load_dataset(field_dataset)
    by_name = {r.name: (split.name, r) for split in data.splits for r in split}
    assert sum(map(len, data.splits)) == len(by_name) == 10
    assert by_name["r8.flac"][1].events == ()
    assert by_name["r9.flac"][0] == "unlabeled"
    assert run(STAGES, {"window_seconds": 2}, data=field_dataset)["rows"][0]["event_f1"] > 0.8
    assert "exists already" in run_cli("data", "init", field_dataset)[0]


def test_run_on_class_directories_gives_tagging_scores(tmp_path, run_cli, run):
    for index in range(24):
        label = ["high", "low"][index % 2]
        audio = tiny.synthesize_clip(1, [(0.1, 0.9, label)], index)
        tiny.write_audio(tmp_path / f"bank/{label}/{index}.wav", audio)
    options = ["--class-directories", "--out", tmp_path / "x/b.yaml"]
    assert run_cli("data", "init", tmp_path / "bank", *options)[0] is None
    (row,) = run(STAGES, data=tmp_path / "x/b.yaml")["rows"]
    assert row["tag_map"] > 0.9
    assert "event_f1" not in row


def test_init_assigns_tables_to_splits(dataset_copy, run_cli):
    (dataset_copy / "dataset.yaml").unlink()
    (dataset_copy / "weak.tsv").write_text("filename,event_labels\nweak_00000.wav,low\n")
    (dataset_copy / "durations.tsv").write_text("filename\tduration\ntest_00000.wav\t2\n")
    assert run_cli("data", "init", dataset_copy)[0] is None
    assert yaml.safe_load((dataset_copy / "dataset.yaml").read_text())["test"]["audio"] == "test"
    sizes = {split.name: len(split) for split in load_dataset(dataset_copy)[0].splits}
    assert sizes == {"strong": 16, "weak": 1, "unlabeled": 11, "select": 8, "test": 8}


def test_annotated_spans_and_classes_mask_loss_and_scores(field_dataset, data, run, tmp_path):
    events = [(2.1, 2.9, "low"), (3.2, 4, "high"), (5.9, 6.7, "low"), (9, 10, "low")]
    tiny.write_audio(field_dataset / "r0.flac", tiny.synthesize_clip(23, events))
    (field_dataset / "r0.txt").write_text("2.1\t2.9\tlow\n5.9\t6.7\tlow\n21.1\t21.9\tlow\n")
    for track in field_dataset.glob("r[1-9].*"):
        track.unlink()
    (field_dataset / "spans.csv").write_text("filename,onset,offset\nr0,2,4\nr0,5,6.5\n")
    partial = {
        "audio": "field",
        "labels": "field",
        "annotated_spans": "field/spans.csv",
        "annotated_classes": ["low"],
    }
    strong = {"audio": str(data / "strong"), "labels": str(data / "strong.tsv")}
    path = tiny.write_yaml(tmp_path / "partial.yaml", {"strong": strong, "test": partial})
    test = load_dataset(path)[0].tests["test"]
    assert [r.events for r in test] == [(Event(0.1, 0.9, "low"),), (Event(0.9, 1.5, "low"),)]
    batch = make_window_dataset(test).load_batch([0, 1])
    assert batch.frame_mask.sum(dim=1).tolist() == [[0, 31], [0, 23]]

    results = run(STAGES, data=path)
    truth, output = load_scored(Path(results["out"]) / results["rows"][0]["scored"][0])
    assert sum(truth.durations.values()) == 3.5
    assert "high" in output.events.to_frame().event_label.tolist()
    assert results["rows"][0]["per_class"]["event_f1"] == {"low": 1}


def test_samplers_oversample_windows_with_events(field_dataset, run_cli):
    tiny.write_audio(field_dataset / "r0.flac", tiny.synthesize_noise(600))
    source = {"audio": ".", "labels": "."}
    tiny.write_yaml(field_dataset / "dataset.yaml", {"strong": source})
    split = load_dataset(field_dataset)[0].training["strong"]
    windows = make_window_dataset(split)
    samplers = build_samplers(windows, range(len(windows.window_indices)), 6)
    assert np.mean([windows.has_events(i) for i in range(len(windows.window_indices))]) < 0.15
    for step in range(30):
        indices = [index for sampler in samplers for index in sampler.get_indices((0,), step)]
        assert windows.load_batch(indices).frames.any(dim=(1, 2)).sum() == 3


def test_fine_tuning_keeps_weights_and_known_class_outputs(dataset_copy, models, run):
    for table in dataset_copy.glob("*.tsv"):
        table.write_text(table.read_text().replace("high", "whistle"))
    frozen_stages = {"a": {"model": "rcrnn", "trainer": {"name": "supervised", "lr": 1e-12}}}
    results = run(frozen_stages, data=dataset_copy, start=models[0], max_steps=1)
    tuned = harness.load_model(Path(results["out"]) / results["rows"][0]["model"], "cpu")
    assert tuned.classes == ["low", "whistle"]
    assert results["rows"][0]["external_data"]
    parent = harness.load_model(models[0], "cpu").networks[0]
    pairs = zip(parent.named_parameters(), tuned.networks[0].parameters(), strict=True)
    for (name, old), new in pairs:
        if ".head." in name:
            torch.testing.assert_close(new[0], old[1])
            assert not torch.allclose(new[1], old[0])
        else:
            torch.testing.assert_close(new, old)


@pytest.mark.parametrize("name", ["log_mel", "pcen"])
def test_run_detects_50_ms_calls_above_8_khz(tmp_path, run_cli, run, name):
    for index in range(24):
        label, hertz = [("bat", 20000), ("cricket", 12000)][index % 2]
        call = np.pad(tiny.synthesize_tone(hertz + 20 * index, 0.05, 48000), 4800)
        tiny.write_audio(tmp_path / f"bank/{label}/{index}.wav", call, 48000)
    options = ["--clips", 48, "--seconds", 1, 1, "--rate", 48000, "--snr-db", 5, 15]
    tiny.write_audio(tmp_path / "wind/w.wav", tiny.synthesize_noise(20, rate=48000), 48000)
    options += ["--backgrounds", tmp_path / "wind"]
    assert run_cli("data", "synth", tmp_path / "bank", tmp_path / "mixed", *options)[0] is None
    top = {
        "features": {"name": name, "sample_rate": 48000, "n_fft": 512, "hop": 240, "mels": 16},
        "decoder": {"name": "median_filter", "frames": 3},
        "metrics": {"tight_f1": {"name": "event_f1", "collar": 0.02}},
    }
    top["features"]["f_min"] = 9000
    stage = {**STAGES["a"], "epochs": 120, "model": {**tiny.MODEL, "time_pooling": [2]}}
    assert run({"a": stage}, top, data=tmp_path / "mixed")["rows"][0]["tight_f1"] > 0.8


def test_synth_writes_exact_labels_and_disjoint_splits(tmp_path, run_cli):
    for index in range(12):
        samples = np.pad(tiny.synthesize_tone(300 + 250 * index, 0.5), 4000)
        tiny.write_audio(tmp_path / f"bank/{'ab'[index % 2]}/{index}.wav", samples)
    tiny.write_audio(tmp_path / "wind/w.wav", tiny.synthesize_noise(30))
    options = ["--clips", 40, "--seconds", 2, 3, "--events", 1, 1, "--snr-db", 30, 30]
    options += ["--rate", 8000, "--backgrounds", tmp_path / "wind"]
    error, output = run_cli("data", "synth", tmp_path / "bank", tmp_path / "mixed", *options)
    assert error is None
    assert "test: all events of these classes come from one source" in output
    pitches = []
    for split in load_dataset(tmp_path / "mixed")[0].splits:
        pitches.append(set())
        for recording in (r for r in split if r.events):
            audio, ((onset, offset, _),) = recording.audio.read(8000), recording.events
            active_times = np.flatnonzero(np.abs(audio) > 0.3 * np.abs(audio).max()) / 8000
            assert (active_times[0], active_times[-1]) == pytest.approx((onset, offset), abs=0.01)
            hertz = np.abs(np.fft.rfft(audio)).argmax() / recording.audio.duration
            pitches[-1].add(round((hertz - 300) / 250))
    assert sum(map(len, pitches)) == len(set.union(*pitches)) > 8
    assert "not empty" in run_cli("data", "synth", tmp_path / "bank", tmp_path / "mixed")[0]


def test_unnamed_stretch_counts_in_no_loss_or_score(field_dataset, data, tmp_path):
    (field_dataset / "r0.txt").write_text("0\t0.512\tlow\n1.024\t1.536\t\n")
    strong = {"audio": str(data / "strong"), "labels": str(data / "strong.tsv")}
    config = {"strong": strong, "test": {"audio": "field", "labels": "field/r0.txt"}}
    test = load_dataset(tiny.write_yaml(tmp_path / "unnamed.yaml", config))[0].tests["test"]
    masked_frames = ~make_window_dataset(test).load_batch([0]).frame_mask[0]
    assert masked_frames.all(dim=1).nonzero().flatten().tolist() == list(range(16, 24))
    detections = Events.from_clips({"r0.flac": [(0, 0.512, "low"), (1.1, 1.5, "low")]})
    scores = evaluate(test.get_ground_truth(["low"]), Output(events=detections), resamples=0)
    assert scores["event_f1"].value == 1
