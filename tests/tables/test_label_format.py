"""The plugin kind `label_formats`, and the policy for label files that cannot be read."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import HarnessError
from harness.tables import Events, LabelFormat, label_format, read_labels, write_events
from tests.data.test_label_sources import TRACK, read_sources, write_files

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/rttm"
RUN_COMMANDS = """
import sys
from harness.cli import app
app(["score", "--events", "found.rttm", "--truth", "data", "--json"], standalone_mode=False)
assert "torch" not in sys.modules
print("---")
app(["compare", "found.rttm", "data/a.rttm", "--truth", "data"], standalone_mode=False)
print("---")
app(["data", "init", "data"], standalone_mode=False)
"""


def test_installed_format_is_read_by_init_score_and_compare(tmp_path):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    line = "SPEAKER {} 1 {} 1.5 <NA> <NA> wren <NA> <NA>\n"
    files = {f"{clip}.rttm": line.format(clip, 1) for clip in "abcdef"}
    write_files(tmp_path / "data", "a b c d e f", files)
    (tmp_path / "found.rttm").write_text(line.format("a", 1) + line.format("b", 1))
    python_path = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    process = subprocess.run(
        [sys.executable, "-c", RUN_COMMANDS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": python_path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    score, comparison, roles = process.stdout.split("---\n")
    assert json.loads(score)["event_f1"] == pytest.approx(0.5)
    assert "0.5000" in comparison
    assert "0.2857" in comparison
    assert "Labels for strong, as RTTM (6)" in roles


def test_documented_format_is_the_example_package():
    code = (EXAMPLE / "harness_rttm.py").read_text().split("\n\n", 1)[1]
    assert code in (ROOT / "docs/plugins.md").read_text("utf-8")


class Marked(LabelFormat):
    suffixes = (".txt",)

    def matches(self, path):
        return path.read_text().startswith("0\t0\tmarked")

    def read(self, path, options):
        raise NotImplementedError


def test_choose_format_uses_content_and_priority(tmp_path, monkeypatch):
    monkeypatch.setitem(label_format.load_formats(), "marked", Marked())
    write_files(tmp_path, "", {"a.txt": "0\t0\tmarked\n", "b.txt": TRACK})
    assert label_format.choose_format(tmp_path / "a.txt") == "marked"
    assert label_format.choose_format(tmp_path / "b.txt") == "audacity"
    monkeypatch.setitem(label_format.load_formats(), "other", Marked())
    with pytest.raises(HarnessError, match="formats marked and other"):
        read_labels(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("format_name", "message"),
    [("textgrid", "cannot write"), ("raven", "one recording"), ("ravn", "Did you mean 'raven'")],
)
def test_write_events_error_keeps_existing_file(tmp_path, format_name, message):
    (tmp_path / "a.txt").write_text(TRACK)
    events = Events.from_clips({"a": [(1, 2, "owl")], "b": [(1, 2, "owl")]})
    with pytest.raises(HarnessError, match=message):
        write_events(tmp_path / "a.txt", events, format_name)
    assert (tmp_path / "a.txt").read_text() == TRACK


@pytest.mark.parametrize(
    ("name", "content", "is_rejected"),
    [
        ("b.txt", "1\t2\tMésange\n".encode("latin-1"), True),
        ("b.txt", "1\t2\tMésange\n".encode("utf-16"), True),
        ("other.txt", "start,end,label\n1,2,Mésange\n".encode("latin-1"), True),
        ("b.txt", "wren at dawn", True),
        ("b.eaf", "<xml/>", True),
        ("l.csv", "Datei,von,bis,Art\nb.wav,1,2,wren\n", True),
        ("README.txt", "Café at dawn".encode("latin-1"), False),
        ("a.notes.txt", "wren at dawn", False),
        ("durations.csv", "filename,duration\nb.wav,10\n", False),
    ],
)
def test_score_and_data_check_reject_the_same_files(tmp_path, name, content, is_rejected):
    write_files(tmp_path / "audio", "a b", seconds=3)
    write_files(tmp_path / "labels", "", {"a.txt": TRACK, name: content})
    _, diagnostics = read_sources(tmp_path, {"strong": {"audio": "audio", "labels": "labels"}})
    assert len(diagnostics.errors) == is_rejected
    if is_rejected:
        with pytest.raises(HarnessError) as error:
            read_labels(tmp_path / "labels", clips=["a.wav", "b.wav"])
        advice = " If it is not a label file, list it under `exclude`."
        assert [f"{error.value}{advice}"] == diagnostics.errors
    else:
        assert read_labels(tmp_path / "labels", clips=["a.wav", "b.wav"]).clips == ("a",)


def test_read_labels_rejects_latin_1_track_without_known_clips(tmp_path):
    write_files(tmp_path, "", {"a.txt": TRACK, "b.txt": "1\t2\tMésange\n".encode("latin-1")})
    with pytest.raises(HarnessError, match=r"b\.txt, line 1: the text is not UTF-8"):
        read_labels(tmp_path)
