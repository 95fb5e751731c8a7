"""frame_mn10's agreement with its reference, and the detector and recipe that use it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import harness
from harness.experiment.jobs.train import TrainJob
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.testing import check_plugin
from harness.training.synthetic import make_random_batch
from harness_plugins.encoders.frame_mn10.network import FrameMN10, read_class_names
from harness_plugins.features.frame_mn10 import FrameMN10Embeddings
from harness_plugins.models.class_prior import ClassPrior
from tests import tiny


@pytest.fixture
def reference(real_data):
    arrays = np.load(real_data / "models" / "frame_mn10_reference.npz")
    return arrays["samples"].astype(np.float32) / 32768, arrays["scores"]


def test_frame_mn10_plugins_satisfy_contracts(real_data):
    check_plugin("features", "frame_mn10", class_scores=True)
    check_plugin("features", "frame_mn10_mel")
    check_plugin("detectors", "audioset_strong")


def test_audioset_strong_matches_reference_scores(reference):
    samples, expected = reference
    detector = harness.load_model("audioset_strong")
    actual = detector.predict_window(samples, 10)[:, :447]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert detector.classes[expected.max(axis=0).argmax()] in set(
        detector(samples, 16000).event_label
    )
    assert detector(0 * samples, 16000).empty


def test_frame_mn10_embeddings_do_not_depend_on_level(reference):
    audio = torch.from_numpy(reference[0][None, :32000]) * torch.tensor([[1], [2], [1 / 16]])
    original, *others = FrameMN10Embeddings().extract(audio).float()
    assert original.shape == (50, 1504)
    for other in others:
        assert (other - original).abs().mean() < 1e-3


def test_best_pretrained_model_exports_and_streams_without_model_file(
    real_data, data, tmp_path, monkeypatch
):
    pytest.importorskip("onnxruntime")
    changes = {"table": [{"name": "a", "stage": "teacher"}], "resamples": 0}
    options = {"data": data, "scale": "demo", "max_steps": 1, "device": "cpu", "quiet": True}
    (row,) = harness.run("best_pretrained", out=tmp_path, changes=changes, **options)["rows"]
    directory = tmp_path / row["model"]
    config = json.loads((directory / "model.json").read_text("utf-8"))
    assert config["licences"] == [{"frame_mn10": "MIT"}]
    monkeypatch.setenv("HARNESS_MODEL_DIR", str(tmp_path / "empty"))
    harness.export(directory, tmp_path / "detector.onnx")
    audio = tiny.synthesize_clip(5, [(0.5, 1.5, "low")]) / 30
    audio[24000:28000] = 0
    detector, exported = map(harness.load_model, (directory, tmp_path / "detector.onnx"))
    (expected,), (actual,) = (d.scores(audio, 8000).values for d in (detector, exported))
    np.testing.assert_allclose(actual, expected, atol=2e-3)
    assert not (tmp_path / "empty").exists()
    threshold = float(expected.max() / 2)
    streamed = detector.stream(np.split(audio, 10), 8000, threshold=threshold)
    onsets = detector(audio, 8000, threshold=threshold).onset
    assert sorted(event.onset for event in streamed) == pytest.approx(sorted(onsets))
    assert len(onsets)


def test_start_audioset_strong_fine_tunes_from_matching_classes(real_data, dataset_copy, tmp_path):
    for path in dataset_copy.glob("*.tsv"):
        path.write_text(path.read_text().replace("low", "Dog"))
    changes = {"table": [{"name": "a", "stage": "teacher"}], "stages.teacher.batch": {"strong": 6}}
    options = {"data": dataset_copy, "scale": "demo", "max_steps": 1, "changes": changes}
    (row,) = harness.run("best", start="audioset_strong", out=tmp_path / "out", **options)["rows"]
    detector = harness.load_model(Path(tmp_path, "out", row["model"]))
    trained, published = detector.networks[0].model.encoder.state_dict(), FrameMN10().state_dict()
    changed = {name for name in trained if not torch.equal(trained[name], published[name])}
    assert changed == {"blocks.16.0.weight", "blocks.16.0.bias", "head.weight", "head.bias"}
    torch.testing.assert_close(
        trained["head.weight"][detector.classes.index("Dog")],
        published["head.weight"][read_class_names().index("Dog")],
        atol=1e-3,
        rtol=0,
    )
    with pytest.raises(harness.HarnessError, match=r"audioset_strong.*best_pretrained"):
        harness.plan("best", start="audioset", **options)


def test_class_prior_matches_scores_to_labels():
    batch = make_random_batch({"main": (1, 1)}, 40, 50, 2)
    scores = 0.05 * torch.rand(40, 50, 6, generator=torch.Generator().manual_seed(0))
    scores[..., 4] += 0.9 * batch.frames[..., 0]
    scores[:, :25, 1] += 0.9 * batch.frames[:, :25, 1]
    scores[:, 25:, 2] += 0.9 * batch.frames[:, 25:, 1]
    prior = ClassPrior(6, 2)
    prior.fit([(scores, batch)])
    assert prior.matches.T.nonzero().tolist() == [[0, 4], [1, 1], [1, 2]]


def plan_training_configs(recipe, data):
    plan = make_plan(RunOptions(recipe, data, "demo", device="cpu"), Store.open())
    return {job.display_name: job.config for job in plan.jobs if isinstance(job, TrainJob)}


def test_best_pretrained_falls_back_to_best(real_data, data):
    """The data is sampled at 8 kHz, so it fills half of the encoder's band."""
    best = plan_training_configs("best", data)
    pretrained = plan_training_configs("best_pretrained", data)
    assert pretrained["single round 2"].model_config.features["encoder"].name == "frame_mn10"
    assert pretrained["single_without_encoder round 2"] == best["single round 2"]
