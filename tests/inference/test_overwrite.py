"""`predict` replaces only the unedited output of an equivalent command."""

import shutil

import pytest

from harness.storage.provenance import is_recorded_output
from tests import tiny

OTHER_MODEL = tiny.FORMAT_1_DIRECTORY / "models" / "2-pair"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "rec/a.wav", "other/a.wav":
        tiny.write_audio(tmp_path / name, tiny.synthesize_clip(2, [(0.5, 1.5, "low")]))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("filename", "options"),
    [
        ("rec/labels.tsv", ["--out", "rec/labels.tsv"]),
        ("rec/notes.xlsx", ["--out", "rec/notes.xlsx"]),
        ("model/model.json", ["--out", "model/model.json"]),
        ("rec/a.txt", ["--format", "audacity", "--out", "rec/a.txt"]),
        ("rec/a.detections.selections.txt", ["--format", "raven", "--out", "rec"]),
        ("rec/a.tsv", ["--scores", "rec"]),
        ("rec/thresholds.json", ["--scores", "rec"]),
        ("rec/a.png", ["--plot", "rec", "--out", "events.tsv"]),
    ],
)
def test_predict_keeps_user_file_unless_overwrite(run_cli, tmp_path, filename, options):
    shutil.copytree(tiny.SAVED_MODEL, "model")
    path = tmp_path / filename
    if not path.exists():
        path.write_text("the user's")
    before = read_files(tmp_path)
    error, _ = run_cli("predict", "model", "rec", *options)
    assert f"{path.name} already exists" in error
    assert read_files(tmp_path) == before
    assert not is_recorded_output(path)
    assert run_cli("predict", "model", "rec", *options, "--overwrite")[0] is None
    assert is_recorded_output(path)


@pytest.mark.parametrize(
    ("filename", "options"),
    [
        ("events.tsv", ["--out", "events.tsv"]),
        ("out/a.detections.txt", ["--format", "audacity", "--out", "out"]),
        ("out/a.tsv", ["--scores", "out"]),
    ],
)
def test_predict_replaces_only_equivalent_unedited_output(run_cli, tmp_path, filename, options):
    for audio in "rec", tmp_path / "rec":
        assert run_cli("predict", tiny.SAVED_MODEL, audio, *options)[0] is None
    for arguments in (
        [OTHER_MODEL, "rec"],
        [tiny.SAVED_MODEL, "rec", "--threshold", 0.9],
        [tiny.SAVED_MODEL, "rec", "--channel", 1],
    ):
        assert "another model, other audio" in run_cli("predict", *arguments, *options)[0]
    tiny.write_audio(tmp_path / "other/a.wav", tiny.synthesize_noise(2))
    error, _ = run_cli("predict", tiny.SAVED_MODEL, "other", *options)
    assert ("other audio" if "--scores" in options else "would share the name") in error
    with (tmp_path / filename).open("a") as file:
        file.write("a correction\n")
    before = (tmp_path / filename).read_text()
    error, _ = run_cli("predict", tiny.SAVED_MODEL, "rec", *options)
    assert "has changed" in error if "--scores" in options else error is None
    assert (tmp_path / filename).read_text() == before
    assert not is_recorded_output(tmp_path / filename)


def test_predict_rejects_two_outputs_with_one_path(run_cli):
    error, _ = run_cli("predict", tiny.SAVED_MODEL, "rec", "--scores", "out", "--out", "out/a.tsv")
    assert "Two outputs" in error


def test_predict_rejects_file_as_annotation_directory(run_cli, tmp_path):
    (tmp_path / "labels.tsv").write_text("the user's")
    before = read_files(tmp_path)
    options = ["--format", "raven", "--out", "labels.tsv"]
    assert "must be a directory" in run_cli("predict", tiny.SAVED_MODEL, "rec", *options)[0]
    assert read_files(tmp_path) == before


def test_export_keeps_user_file(run_cli, tmp_path):
    pytest.importorskip("onnxscript")
    (tmp_path / "model.onnx").write_text("the user's")
    assert "already exists" in run_cli("export", tiny.SAVED_MODEL, "model.onnx")[0]
    assert (tmp_path / "model.onnx").read_text() == "the user's"
