"""`harness score` on a saved model, and on what `harness predict` writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.scoring import Events, Output, Truth, evaluate
from harness.scoring.seen_spans import mask_seen_audio
from tests import tiny


@pytest.fixture
def score_json(run_command):
    return lambda *arguments: json.loads(run_command("score", *arguments, "--json").out)


def test_score_model_matches_its_run(score_json, data):
    """The fixture's model and scores were saved by a run on the same generated data."""
    expected = score_json(f"{tiny.FORMAT_1_DIRECTORY}:1", "--metric", "event_f1")
    assert expected["event_f1"] > 0.5
    options = ("--metric", "event_f1", "--device", "cpu")
    assert score_json(tiny.SAVED_MODEL, "--data", data, *options) == expected
    labelled_audio = ("--audio", data / "test", "--truth", data / "test.tsv")
    assert score_json(tiny.SAVED_MODEL, *labelled_audio, *options) == expected
    with pytest.raises(SystemExit, match="no file for 8 of the 8 labelled clips"):
        score_json(tiny.SAVED_MODEL, "--audio", data / "select", "--truth", data / "test.tsv")


def test_score_rejects_keep_overlaps_only_if_run_lost_labels(score_json, tmp_path):
    run = shutil.copytree(tiny.FORMAT_1_DIRECTORY, tmp_path / "run")
    assert score_json(run, "--keep-overlaps") == score_json(run)
    for path in (run / "scored").iterdir():
        arrays = dict(np.load(path))
        contents = json.loads(arrays["contents"].tobytes()) | {"merges": 1}
        np.savez(
            path, **arrays | {"contents": np.frombuffer(json.dumps(contents).encode(), np.uint8)}
        )
    with pytest.raises(SystemExit, match="only the merged labels"):
        score_json(run, "--keep-overlaps")


@pytest.mark.parametrize(
    "output_options",
    [
        ("--out", "out.json"),
        ("--format", "raven", "--out", "out"),
        ("--format", "audacity", "--out", "out"),
    ],
)
def test_score_reads_predict_output(
    score_json, run_command, data, tmp_path, monkeypatch, output_options
):
    monkeypatch.chdir(tmp_path)
    model = tiny.SAVED_MODEL
    threshold = ("--threshold", 0.9, "--device", "cpu")
    run_command("predict", model, data / "test", *output_options, "--scores", "scores", *threshold)
    labels = ("--truth", data / "test.tsv", "--metric", "segment_f1:seconds=0.05")
    expected = score_json(model, "--audio", data / "test", *labels, *threshold)
    assert score_json(*labels, "--events", output_options[-1]) == expected
    assert score_json(*labels, "--scores", "scores") == expected
    assert score_json(*labels, "--scores", "scores", "--threshold", 0.5) != expected


def test_score_leaves_out_audio_that_the_model_or_its_start_saw(
    run, run_command, score_json, data, dataset_copy, tmp_path
):
    def train(name, **options):
        results = run({"a": tiny.SUPERVISED}, out=tmp_path / name, max_steps=1, **options)
        return Path(results["out"]) / results["rows"][0]["model"]

    parent = train("parent")
    assert ".wav" not in (parent / "model.json").read_text()
    sources = {"strong": {"audio": "weak", "labels": "weak.tsv"}}
    sources["test"] = [{"audio": name, "labels": f"{name}.tsv"} for name in ("test", "select")]
    other_data = tiny.write_yaml(dataset_copy / "other.yaml", sources)
    model = train("child", data=other_data, start=parent)
    assert len(harness.load_model(model, "cpu").seen_audio) == 16 + 8 + 6
    options = ("--metric", "segment_f1", "--threshold", 0)
    result = run_command("score", model, "--data", other_data, *options, "--json")
    assert "Left out 16.0 of 32.0 s, in 8 clips" in result.err
    assert json.loads(result.out) == score_json(model, "--data", data, *options)
    assert json.loads(result.out) == score_json(f"{tmp_path / 'child'}:1", *options)
    result = run_command("score", parent, "--data", data, "--split", "select", *options)
    assert "was selected on this split" in result.err
    labelled_audio = ("--audio", data / "strong", "--truth", data / "strong.tsv", *options)
    with pytest.raises(SystemExit, match="--include-seen"):
        score_json(model, *labelled_audio)
    assert score_json(model, *labelled_audio, "--include-seen")["segment_f1"] > 0


def test_mask_seen_audio_keeps_the_rest_of_a_recording():
    labels = Events.from_clips({"a": [(1, 2, "owl"), (9, 11, "owl"), (15, 16, "owl")]})
    truth = mask_seen_audio(Truth(labels, {"a": 20}), {"a": ("x", 100, 120)}, {"x": [(0, 110)]})
    detections = Events.from_clips({"a": [(4, 5, "owl"), (9, 11, "owl"), (15, 16, "owl")]})
    assert truth.events.by_clip() == {"a": [(15, 16, "owl")]}
    assert evaluate(truth, Output(events=detections), resamples=0)["event_f1"].value == 1
