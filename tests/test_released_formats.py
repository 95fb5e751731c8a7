"""Models, results and stores that releases saved. Together they use every plugin with state."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

import harness
from harness.experiment.store import Store
from harness.registry import Registry
from harness.scoring import evaluate, load_scored
from harness_plugins.encoders.yamnet.network import YAMNet
from tests import tiny

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1_plugins"
FORMAT_2 = FORMAT_1.with_name("format_2")
AUDIO = tiny.synthesize_clip(3, [(0.3, 1.0, "low"), (1.5, 2.6, "high")])
YAMNET_PREFIXES = {"yamnet_embeddings": "features.encoder.network.", "yamnet_gru": "model.encoder."}
"""These fixtures lack YAMNet's weights, whose keys have these prefixes."""


def list_model_names(directory):
    return sorted(path.name for path in (directory / "models").iterdir())


def assert_stored_scores(model, directory, name, seconds):
    detector = harness.load_model(model, "cpu")
    scores = detector.scores(AUDIO[: seconds * tiny.SAMPLE_RATE], tiny.SAMPLE_RATE)
    expected = np.load(directory / "expected_scores.npz")[name]
    np.testing.assert_allclose(scores.values[0], expected, atol=2e-3)


@pytest.fixture(autouse=True)
def working_directory(monkeypatch):
    monkeypatch.chdir(FORMAT_1)  # the encoders, with random weights, are saved by relative path


@pytest.mark.parametrize("name", list_model_names(FORMAT_1))
def test_format_1_model_gives_stored_scores(name):
    assert_stored_scores(FORMAT_1 / "models" / name, FORMAT_1, name, seconds=3)


@pytest.mark.parametrize("name", sorted({*list_model_names(FORMAT_2)} - YAMNET_PREFIXES.keys()))
def test_format_2_model_gives_stored_scores(name):
    assert_stored_scores(FORMAT_2 / "models" / name, FORMAT_2, name, seconds=2)


@pytest.mark.parametrize(("name", "prefix"), YAMNET_PREFIXES.items())
def test_format_2_yamnet_model_gives_stored_scores(real_data, tmp_path, name, prefix):
    directory = shutil.copytree(FORMAT_2 / "models" / name, tmp_path / name)
    weights_path = directory / "member-0.safetensors"
    weights = safetensors.torch.load(weights_path.read_bytes())
    weights |= {prefix + key: value.contiguous() for key, value in YAMNet().state_dict().items()}
    # Loading verifies the saved checksum, so this is the released file, byte for byte.
    weights_path.write_bytes(safetensors.torch.save(weights))
    assert_stored_scores(directory, FORMAT_2, name, seconds=2)


def test_audioset_detector_gives_released_scores(real_data):
    assert_stored_scores("audioset", FORMAT_2, "audioset", seconds=3)


def test_format_2_onnx_file_gives_stored_scores():
    pytest.importorskip("onnxruntime")
    assert_stored_scores(FORMAT_2 / "crnn_branches.onnx", FORMAT_2, "1-crnn-branches", seconds=2)


def test_format_2_results_give_stored_scores(run_cli):
    (row,) = json.loads((FORMAT_2 / "results.json").read_text("utf-8"))["rows"]
    scores = evaluate(*load_scored(FORMAT_2 / row["scored"][0]))
    for metric in "event_f1", "psds1", "psds2":
        assert scores[metric].value == pytest.approx(row[metric])
    assert run_cli("score", FORMAT_2)[0] is None


def test_format_2_store_keeps_entries(tmp_path):
    root = shutil.copytree(FORMAT_2 / "store", tmp_path / "store")
    keys = [path.name for path in (root / "results").iterdir()]
    assert [Store.open(root).has(key) for key in keys] == [True, True]


@pytest.mark.parametrize("directory", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_released_plugin_options_still_exist(directory):
    registry = Registry.discover()
    plugins_by_kind = json.loads((directory / "plugin_options.json").read_text("utf-8"))
    for kind, plugins in plugins_by_kind.items():
        for name, options in plugins.items():
            assert {*options} <= registry.describe(kind, name)["options"].keys(), name
