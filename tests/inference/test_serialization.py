import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import harness
from harness.scoring import evaluate, load_scored
from harness_plugins.features import mel
from tests import tiny
from tests.tiny import FORMAT_1_DIRECTORY

AUDIO = tiny.synthesize_clip(3, [(0.3, 1.0, "low"), (1.5, 2.6, "high")])


@pytest.fixture
def model(models, tmp_path):
    return Path(shutil.copytree(models[0], tmp_path / "model"))


def edit_config(model, change):
    config = json.loads((model / "model.json").read_text())
    change(config)
    (model / "model.json").write_text(json.dumps(config))


def test_format_1_models_and_results_load(run_cli):
    results = json.loads((FORMAT_1_DIRECTORY / "results.json").read_text())
    expected = np.load(FORMAT_1_DIRECTORY / "expected_scores.npy")
    for row, scores in zip(results["rows"], expected, strict=True):
        model = harness.load_model(FORMAT_1_DIRECTORY / row["model"], "cpu")
        np.testing.assert_allclose(
            model.scores(AUDIO, tiny.SAMPLE_RATE).values[0], scores, atol=2e-3
        )
        rescored = evaluate(*load_scored(FORMAT_1_DIRECTORY / row["scored"][0]))
        assert rescored["psds1"].value == pytest.approx(row["psds1"])
    assert run_cli("compare", f"{FORMAT_1_DIRECTORY}:1", f"{FORMAT_1_DIRECTORY}:2")[0] is None


def test_saved_model_includes_feature_state(model, monkeypatch):
    before = harness.load_model(model).scores(AUDIO, tiny.SAMPLE_RATE).values[0]
    filters = mel.mel_filters
    monkeypatch.setattr(mel, "mel_filters", lambda *sizes: 100 * filters(*sizes))
    reloaded = harness.load_model(model)
    np.testing.assert_array_equal(reloaded.scores(AUDIO, tiny.SAMPLE_RATE).values[0], before)
    assert reloaded.networks[0].feature_extractors["main"].mean.abs().min() > 0


def test_load_model_rejects_newer_format(model):
    edit_config(model, lambda config: config.update(format=3))
    with pytest.raises(harness.HarnessError, match="format 3, from a newer sed-harness"):
        harness.load_model(model)


def test_load_model_runs_no_code_from_directory(model, monkeypatch):
    assert {path.suffix for path in model.iterdir()} == {".json", ".safetensors"}
    (model / "planted.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(model)
    monkeypatch.syspath_prepend(model)
    edit_config(model, lambda config: config["members"][0]["model"].update(name="planted:Model"))
    with pytest.raises(harness.HarnessError, match="no plugin 'planted:Model'"):
        harness.load_model(model)
    assert not (model / "ran").exists()


@pytest.mark.parametrize("name", ["model.json", "member-0.safetensors"])
def test_load_model_rejects_truncated_file(model, name):
    (model / name).write_bytes((model / name).read_bytes()[:99])
    with pytest.raises(harness.HarnessError, match=r"damaged|corrupt"):
        harness.load_model(model)


def zero_second_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def test_load_model_verifies_checksum(model):
    path = model / "member-0.safetensors"
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    with pytest.raises(harness.HarnessError, match="checksum differs"):
        harness.load_model(model)


def test_load_model_detects_zeroed_format_1_weights(tmp_path):
    model = Path(shutil.copytree(tiny.SAVED_MODEL, tmp_path / "model"))
    zero_second_half(model / "member-0.safetensors")
    with pytest.raises(harness.HarnessError, match="all zeros"):
        harness.load_model(model)


def test_only_format_1_models_use_evenly_spaced_windows(model):
    assert harness.load_model(tiny.SAVED_MODEL).grid.get_window_starts(4) == [0, 15, 31]
    assert harness.load_model(model).grid.get_window_starts(4) == [0, 23, 31]


def test_load_model_preserves_rng_state(model):
    state = torch.get_rng_state()
    harness.load_model(model)
    assert torch.equal(torch.get_rng_state(), state)
