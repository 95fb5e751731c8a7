"""The tutorial's own commands, on a few recordings and with short training runs."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd

from tests import tiny

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
EXTRA_ARGUMENTS = {"synth": ["--clips", 24], "run": ["--scale", "demo", "--max-steps", 3]}


def test_tutorial_commands_succeed(real_data, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARNESS_MODEL_DIR", str(real_data / "models"))
    for label in ("Dog_bark", "Rain"):
        shutil.copytree(real_data / "esc10" / label, tmp_path / "sounds" / label)
    for index in range(8):
        audio = tiny.synthesize_clip(2, [(0.5, 1.5, "low")], seed=index)
        path = tiny.write_audio(tmp_path / f"recordings/{index}.wav", audio)
        path.with_suffix(".txt").write_text("0.5\t1.5\tlow\n")
    tiny.write_audio(tmp_path / "examples/low/0.wav", tiny.synthesize_clip(1, [(0, 1, "low")]))
    monkeypatch.setattr(
        "harness.review.server.ReviewServer.run", lambda self: self.listener.close()
    )
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    tiny.write_audio(tmp_path / "new_recordings/new.wav", tiny.synthesize_clip(3, [(1, 2, "low")]))
    for line in re.findall(r"^harness (.*)$", TUTORIAL.read_text("utf-8"), re.M):
        words = shlex.split(line)
        extra = [word for command in words[:2] for word in EXTRA_ARGUMENTS.get(command, [])]
        assert run_cli(*words, *extra)[0] is None, line
    assert "new.wav" in Path("events.tsv").read_text()
    assert "new.wav" in Path("found.csv").read_text()
    assert Path("scapes/test/test_00001.wav").exists()
    assert list(Path("plots").glob("*.png"))
    assert Path("deployed.tsv").read_text() == Path("precise.tsv").read_text()
    # Those tables are empty, since so few recordings cannot show any precision.
    assert run_cli("predict", "detector.onnx", "new_recordings", "--out", "all.tsv")[0] is None
    saved, exported = (pd.read_csv(name, sep="\t") for name in ("events.tsv", "all.tsv"))
    assert saved["event_label"].notna().any()
    pd.testing.assert_frame_equal(saved, exported, atol=0.005, rtol=0)
