"""`harness score` on a saved model, and on what `harness predict` writes."""

import json
import shutil

import numpy as np
import pytest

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
