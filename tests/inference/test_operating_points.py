import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from benchmarks.precision_promise import simulate_draws
from harness.inference.operating_points import SavedCurves, choose_operating_point
from harness.scoring import EventF1, Events, Output, Truth, evaluate, read_scores
from harness.tables import read_events
from tests import tiny

EVENTS = [(0.3, 1.0, "low"), (1.1, 1.8, "high")]
DEFAULTS = {"bark": 0.5, "meow": 0.4}
CURVES = SavedCurves(
    criterion="collars",
    thresholds=np.array([0.2, 0.4, 0.6, 0.8]),
    true_positives=np.array([[90, 80, 60, 30], [40, 20, 10, 0]]),
    detections=np.array([[300, 100, 100, 32], [200, 50, 20, 0]]),
    references=np.array([100, 50]),
)


@pytest.mark.parametrize(
    ("threshold", "min_precision", "classes", "expected", "unreachable"),
    [
        (None, None, None, DEFAULTS, ()),
        (0.7, None, None, {"bark": 0.7, "meow": 0.7}, ()),
        ({"meow": 0}, None, None, {"bark": 0.5, "meow": 0}, ()),
        (None, None, ["meow"], {"meow": 0.4}, ()),
        (None, 0.29, None, {"bark": 0.4, "meow": 0.4}, ()),
        (None, 0.35, None, {"bark": 0.4, "meow": 1}, ("meow",)),
        (None, 0.7, None, {"bark": 0.4, "meow": 1}, ("meow",)),
        (None, 0.75, ["bark"], {"bark": 0.8}, ()),
        (None, 0.85, ["bark"], {"bark": 1}, ("bark",)),
        ({"meow": 0.3}, 0.7, None, {"bark": 0.4, "meow": 0.3}, ()),
    ],
)
def test_choose_operating_point(threshold, min_precision, classes, expected, unreachable):
    point = choose_operating_point(DEFAULTS, CURVES, threshold, min_precision, classes)
    assert (point.thresholds, point.unreachable_classes) == (expected, unreachable)


@pytest.mark.parametrize(
    ("threshold", "min_precision", "classes", "message"),
    [
        (70, None, None, "from 0 to 1; got 70"),
        (float("nan"), None, None, "from 0 to 1; got nan"),
        (None, 70, None, "from 0 to 1; got 70"),
        (0.5, 0.7, None, "not both"),
        ({"Bark": 0.5}, None, None, "Did you mean 'bark'"),
        (None, None, ["miow"], "Did you mean 'meow'"),
        (None, None, [], "at least one class"),
    ],
)
def test_choose_operating_point_rejects_invalid_values(threshold, min_precision, classes, message):
    with pytest.raises(harness.HarnessError, match=message):
        choose_operating_point(DEFAULTS, CURVES, threshold, min_precision, classes)


@given(st.integers(0, 999), st.floats(0, 1))
def test_find_threshold_meets_min_precision(seed, min_precision):
    rng = np.random.default_rng(seed)
    detections = rng.integers(0, 30, (1, 8))
    true_positives = rng.integers(0, detections + 1)
    curves = SavedCurves("", np.arange(1, 9) / 10, true_positives, detections, np.array([30]))
    threshold = curves.find_threshold(0, min_precision)
    if threshold is not None:
        (precision,) = curves.to_frame(["a"]).query("threshold == @threshold")["precision"]
        assert precision >= min_precision


def test_find_threshold_distrusts_few_detections():
    true_positives, detections = np.array([[2], [40], [20]]), np.array([[2], [40], [200]])
    curves = SavedCurves("", np.array([0.5]), true_positives, detections, np.full(3, 50))
    assert [curves.find_threshold(index, 0.7) for index in range(3)] == [None, 0.5, None]


@pytest.mark.parametrize(("count", "min_precision"), [(1, 0.99), (1, 0.5), (8, 0.9), (100, 0.99)])
def test_find_threshold_rejects_perfect_but_small_sample(count, min_precision):
    counts = np.array([[count]])
    curves = SavedCurves("", np.array([0.5]), counts, counts, np.array([200]))
    assert curves.find_threshold(0, min_precision) is None


@pytest.mark.parametrize("event_count", [20, 100])
def test_true_precision_reaches_min_precision(event_count):
    detected_count, kept_count = simulate_draws(10, event_count, 0.7, draw_count=30)
    assert kept_count >= 0.8 * detected_count > 0


def test_saved_curves_match_predictions_on_select(models, data):
    detector = harness.load_model(models[1])
    labels = read_events(data / "select.tsv")
    curves = detector.get_precision_recall()
    for threshold in 0.2, 0.9:
        frames = {
            clip: detector(data / "select" / clip, threshold=threshold) for clip in labels.clips
        }
        spans = {clip: frame.iloc[:, :3].to_numpy().tolist() for clip, frame in frames.items()}
        output = Output(events=Events.from_clips(spans, detector.classes))
        expected = evaluate(Truth(labels), output, {"f1": EventF1()})["f1"].per_class
        rows = curves[curves["threshold"] == threshold].set_index("event_label")
        actual = 2 * rows["true_positives"] / (rows["detections"] + rows["references"])
        assert actual.to_dict() == pytest.approx(expected)


def test_predict_applies_class_and_threshold_options(run_cli, tmp_path):
    path = tiny.write_audio(tmp_path / "a.wav", tiny.synthesize_clip(2, EVENTS))

    def predict_labels(*options):
        error, text = run_cli("predict", tiny.SAVED_MODEL, path, "--format", "json", *options)
        return error or [event["event_label"] for event in json.loads(text)["files"]["a.wav"]]

    assert predict_labels() == ["low", "high"]
    assert predict_labels("--threshold", "low=1") == ["high"]
    assert predict_labels("--threshold", "low=0.5", "--threshold", 1) == ["low"]
    assert predict_labels("--class", "high", "--scores", tmp_path / "scores") == ["high"]
    assert read_scores(tmp_path / "scores").classes == ("high",)
    assert "number or CLASS=NUMBER" in predict_labels("--threshold", "low")
    assert "without precision-recall curves" in predict_labels("--min-precision", 0.7)
    assert harness.load_model(tiny.SAVED_MODEL)(path, classes="low").event_label.tolist() == ["low"]


def test_min_precision_names_and_disables_unreachable_classes(run_cli, tmp_path, monkeypatch):
    model = Path(shutil.copytree(tiny.SAVED_MODEL, tmp_path / "model"))
    config = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps({**config, "curves": CURVES.to_json()}))
    path = tiny.write_audio(tmp_path / "a.wav", tiny.synthesize_clip(2, EVENTS))
    with pytest.warns(UserWarning, match="for 'low'"):
        assert harness.load_model(model)(path, min_precision=0.7).event_label.tolist() == ["high"]
    monkeypatch.setattr(sys, "stderr", stderr := io.StringIO())
    _, text = run_cli("predict", model, path, "--min-precision", 0.7)
    assert [line.split("\t")[3] for line in text.splitlines()[1:]] == ["high"]
    assert "for 'low'" in stderr.getvalue()
    assert (
        "threshold 0.4, 80 of 100 validation detections correct, recall 0.80" in stderr.getvalue()
    )
