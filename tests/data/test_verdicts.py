"""A reviewed table is labels for its rows, and says nothing about the rest of the audio."""

import pytest

import harness
from harness.data.dataset import Split
from harness.data.schema import DatasetConfig
from harness.data.sources.loading import load_dataset
from harness.data.sources.source import Diagnostics, SourceReader
from harness.scoring import Events, Output, evaluate
from harness.tables import read_labels
from tests import tiny
from tests.data.test_custom_datasets import make_window_dataset
from tests.data.test_label_sources import read_sources, write_files

HEADER = "filename\tonset\toffset\tevent_label\tverdict\treviewer\n"
ROWS = [
    "100\t101.024\tlow\tno",
    "100\t101.024\tlow\tyes",
    "102.048\t102.304\thigh\tno",
    "103\t104\tlow\tunsure",
    "300\t301\tlow\tNo",
    "500\t501\thigh\tunsure",
]
DETECTIONS = [(100, 101, "low"), (102.048, 102.304, "high"), (103, 104, "low"), (300, 301, "low")]


@pytest.fixture
def clips(tmp_path):
    rows = "".join(f"{tmp_path / 'audio/a.wav'}\t{row}\tme\n" for row in ROWS)
    write_files(tmp_path, "audio/a", {"verdicts.tsv": HEADER + rows}, 600)
    config = {"strong": {"audio": "audio", "labels": "verdicts.tsv"}}
    config = DatasetConfig(**config)
    return Split(
        "strong", SourceReader(config.strong[0], config, tmp_path, Diagnostics(), None).read()
    )


def test_training_samples_and_scores_only_reviewed_frames(clips):
    assert [clip.span for clip in clips] == [(95, 107.304), (295, 306)]
    windows = make_window_dataset(clips)
    indices = windows.get_group_windows(set(), inside=False)
    batch = windows.load_batch(indices)
    assert batch.frame_mask.any(dim=(1, 2)).all()
    known, positive = set(), set()
    for row, index in enumerate(indices):
        recording, start, _ = windows.window_indices[index]
        for frame, column in batch.frame_mask[row].nonzero().tolist():
            (positive if batch.frames[row, frame, column] else known).add(
                (recording, start + frame, column)
            )
    assert positive == {(0, frame, 1) for frame in range(78, 94)}
    assert known == {(0, f, 0) for f in range(110, 114)} | {(1, f, 1) for f in range(78, 94)}


def test_scores_count_rejected_rows_and_no_unreviewed_audio(clips, tmp_path):
    detections = [*DETECTIONS, (98, 99, "low"), (100, 101, "high"), (300, 301, "high")]
    by_clip = {
        clip.name: [
            (a - clip.span[0], b - clip.span[0], label)
            for a, b, label in detections
            if clip.span[0] < a < clip.span[1]
        ]
        for clip in clips
    }
    metrics = {"precision": harness.scoring.EventPrecision(average="micro")}
    output = Output(events=Events.from_clips(by_clip))
    scores = evaluate(clips.get_ground_truth(["high", "low"]), output, metrics, resamples=0)
    assert scores["precision"].value == pytest.approx(1 / 3)
    harness.tables.write_events(tmp_path / "e.tsv", Events.from_clips({"a.wav": detections}))
    name = "event_precision:average=micro"
    (result,) = harness.score(
        truth=tmp_path / "verdicts.tsv", events=tmp_path / "e.tsv", metrics=[name]
    )
    assert result.scores[name].value == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [("Valid", "y", "n"), ("Correct?", "TRUE", "FALSE"), ("presence", "1", "0")],
)
def test_reviewed_raven_table_gives_only_accepted_events(tmp_path, column, yes, no):
    header = f"Begin Time (s)\tEnd Time (s)\tAnnotation\tConfidence\t{column}\n"
    rows = f"1\t2\tlow\t0.9\t{yes}\n4\t5\thigh\t0.8\t{no}\n6\t7\tlow\t0.6\t\n"
    write_files(tmp_path, "a", {"a.detections.selections.txt": header + rows})
    recording = read_sources(tmp_path)[0]["a"]
    assert [list(map(tuple, events)) for events in (recording.events, recording.rejected)] == [
        [(1, 2, "low")],
        [(4, 5, "high")],
    ]


def test_reviewed_tags_leave_other_classes_unannotated(tmp_path):
    (tmp_path / "l.csv").write_text("file,label,verdict\na,owl,yes\na,wren,no\na,jay,unsure\n")
    labels = read_labels(tmp_path / "l.csv")
    assert (labels.tags, labels.annotated) == ({"a": ("owl",)}, {"a": ("owl", "wren")})


def test_verdicts_of_one_long_recording_fill_every_split(tmp_path):
    cells = {0: "high\tno", 20: "low\tyes"}
    rows = "".join(f"a.wav\t{t}\t{t + 1}\t{cells[t % 40]}\n" for t in range(20, 600, 20))
    write_files(tmp_path, "a", {"verdicts.tsv": HEADER + rows}, 600)
    tiny.write_yaml(tmp_path / "dataset.yaml", {"strong": {"audio": ".", "labels": "verdicts.tsv"}})
    dataset, _ = load_dataset(tmp_path)
    assert [split.classes for split in dataset.splits] == [{"low"}] * 3
    assert sum(map(len, dataset.splits)) == 29
