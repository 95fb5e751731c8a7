"""BirdNET's port. The tests skip unless HARNESS_BIRDNET_DIR or the test data holds its file."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

import harness
from harness.testing import check_plugin
from harness_plugins.encoders import birdnet
from harness_plugins.features.birdnet import BirdNETEmbeddings
from tests import tiny


@pytest.fixture(autouse=True)
def published_weights(monkeypatch):
    directory = os.environ.get("HARNESS_BIRDNET_DIR") or os.environ.get("HARNESS_MODEL_DIR", "")
    if not Path(directory, birdnet.WEIGHTS.name).is_file():
        pytest.skip(f"HARNESS_BIRDNET_DIR does not name a directory with {birdnet.WEIGHTS.name}")
    monkeypatch.setenv("HARNESS_MODEL_DIR", directory)


def synthesize_call(seconds, onset):
    audio = tiny.synthesize_noise(seconds, rate=48000)
    audio[onset * 48000 :][:24000] += tiny.synthesize_tone(3000, 0.5, 48000)
    return audio


def test_birdnet_matches_litert():
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    path, audio = str(birdnet.WEIGHTS.fetch()), synthesize_call(3, 1)[None]
    interpreter = litert.Interpreter(path, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, audio)
    interpreter.invoke()
    with torch.no_grad():
        outputs = birdnet.BirdNET()(torch.from_numpy(audio))
    for output, tensor_index in zip(outputs, (294, 370, 465, 541, 544), strict=True):
        expected = interpreter.get_tensor(tensor_index)
        assert np.abs(output.permute(0, 2, 3, 1).numpy() - expected).max() < 0.01 * expected.max()


def test_birdnet_satisfies_contract_and_frames_align_with_audio():
    check_plugin("features", "birdnet")
    features = BirdNETEmbeddings()
    (embeddings,) = features.extract(torch.from_numpy(synthesize_call(7, 4))[None]).float()
    assert embeddings.shape == (75, features.bins)
    fine = embeddings[32:64, : 72 * 12]
    distances = (fine - fine.median(dim=0).values).norm(dim=1)[2:-2]
    centres = 3 + (distances.topk(5).indices + 2.5) * features.hop / 48000
    assert centres.mean() == pytest.approx(4.25, abs=0.15)


def test_best_birdnet_prints_and_stores_licence(data, tmp_path, caplog):
    birdnet._print_licence.cache_clear()
    changes = {"table": [{"name": "a", "stage": "teacher"}], "window_seconds": 3}
    (row,) = harness.run(
        "best_birdnet", data=data, out=tmp_path, max_steps=1, changes=changes, quiet=True
    )["rows"]
    assert "non-commercial" in caplog.text
    config = json.loads((tmp_path / row["model"] / "model.json").read_text("utf-8"))
    assert config["licences"] == [{"birdnet": birdnet.LICENCE}]
