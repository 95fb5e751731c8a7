"""The formats of `predict`, and the readers that load them."""

import csv
import errno
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import harness
from harness.errors import format_suggestion
from harness.inference import detections
from harness.scoring import read_scores
from harness.storage.files import atomic_write
from harness.tables import LabelOptions, read_detections
from tests import tiny

EVENTS = [(0.3, 1.0, "low"), (1.1, 1.8, "high")]
NAMES = ["=north/20240101_050000.wav", "south/20240101_050000.wav", "south/20240101_060000.wav"]


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, events) in enumerate(zip(NAMES, [EVENTS, EVENTS[:1], []], strict=True)):
        tiny.write_audio(Path("in", name), tiny.synthesize_clip(2, events, seed))


@pytest.mark.parametrize("out", ["e.tsv", "e.CSV", "e.xlsx", "e.json", "e.selections.txt", "raven"])
def test_predict_output_reads_back_with_extra_columns(out):
    options = {"output_format": "raven" if out == "raven" else None, "timezone": "Asia/Kolkata"}
    expected = harness.predict(
        tiny.SAVED_MODEL, "in", out=out, measure=True, recorder_timezone="UTC", **options
    )
    actual = read_detections(out, clips=NAMES).events.group_by_clip()
    for name in NAMES[:2]:
        events = actual.get(name) or actual[name.removesuffix(".wav")]
        assert [(*e, e.confidence, e.low_frequency, e.high_frequency) for e in events] == [
            (*e, e.confidence, e.low_frequency, e.high_frequency) for e in expected[name]
        ]
    rows = [f"{name}\t{a}\t{b}\t{label}\n" for name in NAMES for a, b, label in expected[name]]
    Path("truth.tsv").write_text(
        "".join(["filename\tonset\toffset\tevent_label\n", *rows, NAMES[2]])
    )
    (result,) = harness.score(truth="truth.tsv", events=out, metrics=["event_f1"])
    assert result.scores["event_f1"].value == 1
    summary = harness.summarize(out, "in", by="hour")
    assert summary.to_numpy().tolist() == [
        [10, "high", 1, 4],
        [10, "low", 2, 4],
        [11, "high", 0, 2],
        [11, "low", 0, 2],
    ]


def test_predict_chooses_format_by_extension(run_cli):
    for out in "e.csv", "e.xlsx":
        harness.predict(tiny.SAVED_MODEL, "in", out=out, recorder_timezone="UTC-5")
    table = pd.read_csv("e.csv")
    assert list(table)[4:] == ["confidence", "site", "clock_time"]
    assert table.clock_time[0] == f"2024-01-01T05:00:0{table.onset[0]:.3f}-05:00"
    pd.testing.assert_frame_equal(pd.read_excel("e.xlsx"), table)
    sheet = openpyxl.load_workbook("e.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    predict = ["predict", tiny.SAVED_MODEL, "in"]
    _, text = run_cli(*predict, "--format", "desed")
    assert text.splitlines()[0] == "filename\tonset\toffset\tevent_label"
    assert ".tsv, .csv, .xlsx, .json" in run_cli(*predict, "--out", "e.docx")[0]
    assert "contradicts" in run_cli(*predict, "--out", "f.csv", "--format", "json")[0]
    assert "can be written" in run_cli(*predict, "--format", "textgrid")[0]


@pytest.mark.parametrize("output_format", ["table", "desed"])
def test_predict_quotes_carriage_return_in_name(output_format):
    path = tiny.write_audio(Path("cr\rx.wav"), tiny.synthesize_clip(2, EVENTS))
    harness.predict(tiny.SAVED_MODEL, path, out="e.tsv", output_format=output_format)
    with Path("e.tsv").open(newline="") as stream:
        assert {row["filename"] for row in csv.DictReader(stream, delimiter="\t")} == {path.name}


def test_raven_table_has_recording_nyquist_channel_and_sequence_times():
    for name, rate in ("a", 6000), ("b", 16000):
        samples = tiny.synthesize_clip(2, EVENTS[:1], rate=rate)
        tiny.write_audio(Path(f"stereo/{name}.wav"), np.stack([0 * samples, samples], 1), rate)
    harness.predict(tiny.SAVED_MODEL, "stereo", out="e.selections.txt", channel=2, classes=["low"])
    table = pd.read_csv("e.selections.txt", sep="\t")
    assert table["High Freq (Hz)"].tolist() == [3000, 8000]
    assert table["Low Freq (Hz)"].dtype == float  # as crowsetta requires
    assert table["Channel"].tolist() == [2, 2]
    assert (table["Begin Time (s)"] - table["File Offset (s)"]).tolist() == pytest.approx([0, 2])
    assert all(Path(path).is_file() for path in table["Begin Path"])
    assert len(read_detections("e.selections.txt", LabelOptions(channel=2)).events) == 2


def test_predict_writes_plugin_format():
    plugins = [Path(__file__).parents[2] / "examples/rttm/harness_rttm.py"]
    harness.predict(tiny.SAVED_MODEL, "in", out="e.rttm", plugins=plugins)
    harness.predict(tiny.SAVED_MODEL, "in", out="out", output_format="rttm", plugins=plugins)
    texts = [path.read_text() for path in sorted(Path("out").rglob("*.detections.rttm"))]
    assert "".join(texts) == Path("e.rttm").read_text()
    assert "".join(texts).count("SPEAKER") == 3


@pytest.mark.parametrize(
    ("model", "longest_seconds"),
    # `boxes`, the second model's decoder, averages over an event, which must fit in the history.
    [("format_1/models/1-teacher", 87), ("format_2/crnn_branches.onnx", 20)],
)
def test_predict_in_blocks_matches_whole_recording(model, longest_seconds, monkeypatch):
    model = tiny.FORMAT_1_DIRECTORY.parent / model
    onsets = [t for t in np.arange(0.4, 148, 1.37) if not 60 < t < 63 + longest_seconds]
    events = [(t, t + 0.9, ["low", "high"][i % 2]) for i, t in enumerate(onsets)]
    samples = tiny.synthesize_clip(150.01, [*events, (62, 62 + longest_seconds, "low")])
    path = tiny.write_audio(Path("long.wav"), samples)
    (expected,) = harness.predict(model, path, scores="whole").values()
    monkeypatch.setattr(detections, "MAX_BLOCK_SCORES", 600)
    (actual,) = harness.predict(model, path, scores="blocks").values()
    assert list(map(tuple, actual)) == list(map(tuple, expected)) != []
    whole, blocks = read_scores("whole"), read_scores("blocks")
    np.testing.assert_array_equal(blocks.boundaries, whole.boundaries)
    np.testing.assert_allclose(blocks.frames, whole.frames, atol=1e-6)


def test_predict_with_jobs_matches_one_process():
    Path("in/broken.wav").write_text("not audio")
    for jobs in 1, 2:
        with pytest.raises(harness.HarnessError, match="1 of 4 files"):
            harness.predict(tiny.SAVED_MODEL, "in", out=f"{jobs}.json", jobs=jobs, measure=True)
    assert Path("1.json").read_text() == Path("2.json").read_text()
    assert list(json.loads(Path("2.json").read_text())["files"]) == NAMES


def test_classes_lists_names_and_suggestion_prefers_whole_word(run_cli):
    assert run_cli("classes", tiny.SAVED_MODEL) == (None, "high\nlow\n")
    assert "'Chicken, rooster'" in format_suggestion("Rooster", ["Goose", "Chicken, rooster"])


def test_atomic_write_names_path_on_full_disk():
    with pytest.raises(OSError, match=r"No space left.*e\.tsv"), atomic_write(Path("e.tsv")):
        raise OSError(errno.ENOSPC, "No space left on device")
