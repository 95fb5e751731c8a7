import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.tables import Events, read_events, write_events
from tests import tiny

EVENTS = [(0.3, 1.0, "low"), (1.1, 1.8, "high")]


def assert_events_close(frame, expected):
    assert frame.event_label.tolist() == [label for *_, label in expected]
    np.testing.assert_allclose(frame[["onset", "offset"]], [e[:2] for e in expected], atol=0.3)


@pytest.mark.parametrize("row", [0, 1])
def test_predict_and_score_reproduce_results_table(
    completed_run, models, data, run_cli, tmp_path, row
):
    outputs = ["--out", tmp_path / "e.tsv", "--scores", tmp_path / "scores"]
    assert run_cli("predict", models[row], data / "test", *outputs)[0] is None
    truth = ["score", "--truth", data / "test.tsv", "--json"]
    from_events = json.loads(run_cli(*truth, "--events", tmp_path / "e.tsv")[1])
    (tmp_path / "d.tsv").write_text(
        "filename\tduration\n" + "".join(f"{p.name}\t2\n" for p in (data / "test").iterdir())
    )
    scores = ["--scores", tmp_path / "scores", "--durations", tmp_path / "d.tsv"]
    from_scores = json.loads(run_cli(*truth, *scores)[1])
    expected = completed_run["rows"][row]
    assert from_events["event_f1"] == expected["event_f1"] > 0.5
    for key in completed_run["metrics"]:
        assert from_scores[key] == pytest.approx(expected[key], abs=1e-9)


def test_detector_accepts_path_and_array(tmp_path):
    model = harness.load_model(tiny.SAVED_MODEL)
    samples = tiny.synthesize_clip(2, EVENTS)
    assert_events_close(model(tiny.write_audio(tmp_path / "a.flac", samples)), EVENTS)
    events = model(np.tile(tiny.synthesize_clip(2, EVENTS, rate=44100), (2, 1)), 44100)
    assert_events_close(events, EVENTS)
    assert events.confidence.between(0.5, 1).all()
    assert (
        model(tiny.synthesize_noise(0.01), tiny.SAMPLE_RATE).columns.tolist()
        == events.columns.tolist()
    )
    with pytest.raises(harness.HarnessError, match="needs its sample rate"):
        model(samples)


def test_detector_keeps_events_across_window_boundaries():
    events = [(t, t + 0.9, ["low", "high"][i % 2]) for i, t in enumerate(np.arange(0.4, 98, 1.37))]
    assert_events_close(
        harness.load_model(tiny.SAVED_MODEL)(tiny.synthesize_clip(100, events), tiny.SAMPLE_RATE),
        events,
    )


def test_predict_writes_relative_names_and_rows_for_empty_files(run_cli, tmp_path):
    tiny.write_audio(tmp_path / "in/site/a.wav", tiny.synthesize_clip(2, EVENTS))
    tiny.write_audio(tmp_path / "in/quiet.ogg", tiny.synthesize_noise(2))
    error, text = run_cli("predict", tiny.SAVED_MODEL, tmp_path / "in")
    header, quiet, *rows = text.splitlines()
    assert (error, header, quiet) == (
        None,
        "filename\tonset\toffset\tevent_label\tconfidence",
        "quiet.ogg\t\t\t\t",
    )
    assert [row.split("\t")[0] for row in rows] == ["site/a.wav"] * 2
    tiny.write_audio(tmp_path / "in/site/a.flac", tiny.synthesize_noise(1))
    assert (
        "share a name"
        in run_cli("predict", tiny.SAVED_MODEL, tmp_path / "in", "--scores", tmp_path)[0]
    )


def test_predict_formats_agree(run_cli, tmp_path):
    tiny.write_audio(tmp_path / "in/$a$.wav", tiny.synthesize_clip(2, EVENTS))
    (tmp_path / "in/$a$.txt").write_text("user labels")
    predict = ["predict", tiny.SAVED_MODEL, tmp_path / "in"]
    run_cli(*predict, "--out", tmp_path / "e.tsv", "--plot", tmp_path / "plots")
    run_cli(*predict, "--out", tmp_path / "e.json")
    for form in ("audacity", "raven"):
        run_cli(*predict, "--format", form, "--out", tmp_path / "in")
    expected = read_events(tmp_path / "e.tsv").by_clip()
    (json_events,) = json.loads((tmp_path / "e.json").read_text())["files"].values()
    assert [tuple(event.values())[:3] for event in json_events] == expected["$a$.wav"] != []
    for name in ("$a$.detections.txt", "$a$.detections.selections.txt"):
        assert read_events(tmp_path / "in" / name).by_clip() == {"$a$": expected["$a$.wav"]}
    assert (tmp_path / "in/$a$.txt").read_text() == "user labels"
    assert (tmp_path / "plots/$a$.png").read_bytes().startswith(b"\x89PNG")


def test_predict_reports_unreadable_files_and_continues(run_cli, tmp_path):
    directory = tmp_path / "in"
    tiny.write_audio(directory / "a.wav", tiny.synthesize_clip(2, EVENTS[:1]))
    (directory / "b.wav").write_text("not audio")
    tiny.write_audio(
        directory / "c.wav", np.append(tiny.synthesize_noise(90), np.nan), subtype="FLOAT"
    )
    tiny.write_audio(directory / "d.wav", tiny.synthesize_clip(2, EVENTS[1:]))
    error, _ = run_cli("predict", tiny.SAVED_MODEL, directory, "--out", tmp_path / "e.tsv")
    assert "b.wav cannot be read" in error
    assert "c.wav holds samples that are NaN" in error
    events = read_events(tmp_path / "e.tsv")
    assert events.clips == ("a.wav", "d.wav")
    assert_events_close(events.to_frame(), EVENTS)


def test_predict_rewrites_deleted_scores(run_cli, tmp_path):
    for name in "ab":
        tiny.write_audio(tmp_path / f"in/{name}.wav", tiny.synthesize_clip(2, EVENTS))
    scores = tmp_path / "scores"
    command = ["predict", tiny.SAVED_MODEL, tmp_path / "in", "--out", tmp_path / "e.tsv"]
    assert run_cli(*command, "--scores", scores)[0] is None
    shutil.rmtree(scores)
    assert run_cli(*command, "--scores", scores)[0] is None
    assert sorted(path.name for path in scores.glob("[!.]*")) == [
        "a.tsv",
        "b.tsv",
        "thresholds.json",
    ]


def test_score_uses_thresholds_saved_with_scores(run_cli, tmp_path):
    audio = tiny.write_audio(tmp_path / "a.wav", tiny.synthesize_clip(2, EVENTS))
    write_events(tmp_path / "truth.tsv", Events.from_clips({"a.wav": EVENTS}))
    run_cli("predict", tiny.SAVED_MODEL, audio, "--scores", tmp_path / "s", "--threshold", "low=1")
    inputs = ["--truth", tmp_path / "truth.tsv", "--scores", tmp_path / "s"]
    assert (
        json.loads(run_cli("score", *inputs, "--metric", "event_f1", "--json")[1])["event_f1"]
        == 0.5
    )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_predict_escapes_non_utf8_file_name(run_cli, tmp_path):
    for name in "ab":
        tiny.write_audio(tmp_path / f"in/{name}.wav", tiny.synthesize_clip(2, EVENTS))
    (tmp_path / "in/b.wav").rename(tmp_path / "in" / os.fsdecode(b"m\xe9sange.wav"))
    outputs = ["--out", tmp_path / "e.tsv", "--scores", tmp_path / "scores"]
    assert run_cli("predict", tiny.SAVED_MODEL, tmp_path / "in", *outputs)[0] is None
    events = read_events(tmp_path / "e.tsv").by_clip()
    assert events["m%E9sange.wav"] == events["a.wav"] != []
    assert (tmp_path / "scores/m%E9sange.tsv").exists()


def test_channel_selects_one_channel(run_cli, tmp_path):
    samples = np.stack([tiny.synthesize_clip(2, [event]) for event in EVENTS], axis=1)
    path = tiny.write_audio(tmp_path / "a.wav", samples)
    _, text = run_cli("predict", tiny.SAVED_MODEL, path, "--channel", 2)
    assert [line.split("\t")[3] for line in text.splitlines()[1:]] == ["high"]
    assert "no channel 3" in run_cli("predict", tiny.SAVED_MODEL, path, "--channel", 3)[0]
    model = harness.load_model(tiny.SAVED_MODEL)
    assert_events_close(model(samples, tiny.SAMPLE_RATE, channel=1), EVENTS[:1])


def test_scores_convert_to_data_frame():
    model = harness.load_model(tiny.SAVED_MODEL)
    frame = model.scores(tiny.synthesize_clip(2, EVENTS), tiny.SAMPLE_RATE).to_frame()
    assert frame.columns.tolist()[-4:] == ["onset", "offset", "high", "low"]
    assert 0.3 <= frame["onset"][frame["low"].idxmax()] < 1.0


def test_moved_run_directory_works_without_store(run, run_cli, tmp_path, data):
    run(store=tmp_path / "store", max_steps=2)
    shutil.rmtree(tmp_path / "store")
    moved = Path(shutil.move(tmp_path / "out", tmp_path / "moved"))
    model = json.loads((moved / "results.json").read_text())["rows"][1]["model"]
    assert run_cli("predict", moved / model, data / "test")[0] is None
    assert run_cli("compare", f"{moved}:1", f"{moved}:Pair")[0] is None
