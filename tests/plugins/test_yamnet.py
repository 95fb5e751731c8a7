"""YAMNet's agreement with LiteRT, and the plugins that use it."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch

import harness
from harness.testing import check_plugin
from harness.training.synthetic import make_random_batch
from harness_plugins.augmentations.embedding_dropout import EmbeddingDropout
from harness_plugins.encoders.yamnet.network import FIRST_PATCH_BLOCK, LAST_BLOCK, WEIGHTS, YAMNet
from harness_plugins.features.yamnet import YAMNetEmbeddings, YAMNetMel
from tests import tiny


def find_recording(real_data, class_name):
    return sorted((real_data / "esc10" / class_name).glob("*.ogg"))[1]


def test_yamnet_matches_litert(real_data):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    interpreter = litert.Interpreter(str(WEIGHTS.fetch()))
    interpreter.allocate_tensors()
    patches, expected = [], []
    for directory in sorted(path for path in (real_data / "esc10").iterdir() if path.is_dir()):
        audio, rate = soundfile.read(find_recording(real_data, directory.name), dtype="float32")
        patches.append(soxr.resample(audio, rate, 16000)[:15600])
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], patches[-1])
        interpreter.invoke()
        expected.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])

    mel, network = YAMNetMel(), YAMNet()
    # LiteRT's frame t starts at sample 160 t. After this padding, that is frame t + 2.
    audio = torch.from_numpy(np.pad(patches, ((0, 0), (120, 0))))
    with torch.no_grad():
        outputs = network.run_blocks(mel.finish(mel.extract(audio))[:, 2:98], [LAST_BLOCK])
        # Of the three patches, the middle one covers exactly the input.
        actual = network.classifier(outputs[LAST_BLOCK].values[:, 1]).sigmoid().numpy()
    errors = np.abs(actual - expected)
    # The int8 logits have a step of 0.35, which is 0.087 in a probability near 0.5.
    assert errors.max() < 0.087
    assert errors.mean() < 0.001


@pytest.mark.parametrize("block_index", [5, 8, 13])
def test_yamnet_embeddings_are_centred_on_their_frames(block_index):
    features = YAMNetEmbeddings(blocks=(block_index,))
    # With symmetric kernels, the response to a click is symmetric about the click.
    features.network.load_state_dict(
        {
            name: torch.full_like(value, 1 / value[0].numel() if value.dim() > 1 else 0)
            for name, value in features.network.named_parameters()
        }
    )
    audio = torch.zeros(1, 64000)
    audio[0, 32000] = 1e4
    response = features.extract(audio)[0].float().mean(dim=1)
    centres = (torch.arange(len(response)) + 0.5) * features.hop / features.sample_rate
    tolerance = 0.005 if block_index < FIRST_PATCH_BLOCK else 0.03
    assert (centres * response).sum() / response.sum() == pytest.approx(2, abs=tolerance)


def test_yamnet_embeddings_keep_rarely_active_channel_small():
    features = YAMNetEmbeddings(blocks=(5,))
    frames = 4.0 * (torch.arange(1000) % 2)[:, None].repeat(1, features.bins)
    frames[2:, 0] = 0
    features.fit([frames])
    torch.testing.assert_close(
        features.finish(frames)[1, :2], torch.tensor([2.0, 1]), atol=0.01, rtol=0
    )
    assert features.finish(frames - 1).isfinite().all()


def test_yamnet_plugins_satisfy_contracts(real_data):
    check_plugin("features", "yamnet")
    check_plugin("features", "yamnet_mel")
    check_plugin("detectors", "audioset")


def test_audioset_detects_real_recordings(real_data, run_cli):
    detector = harness.load_model("audioset")
    assert len(detector.classes) == 521
    assert "Dog" in set(detector(find_recording(real_data, "Dog_bark")).event_label)

    audio = np.zeros(6 * 16000, np.float32)
    audio[32000:64000] = tiny.synthesize_tone(1000, 2, 16000)
    events = detector(audio, 16000).query("event_label != 'Silence'")
    assert events.onset.min() == pytest.approx(2, abs=0.6)
    assert events.offset.max() == pytest.approx(4, abs=0.6)

    path = find_recording(real_data, "Baby_cry")
    message, output = run_cli("predict", "audioset", path, "--class", "Baby cry, infant cry")
    assert message is None
    assert {line.split("\t")[3] for line in output.splitlines()[1:]} == {"Baby cry, infant cry"}


def test_trained_model_predicts_and_exports_without_model_file(
    real_data, run, run_cli, tmp_path, monkeypatch
):
    stage = {**tiny.SUPERVISED, "extra_features": {"encoder": "yamnet"}, "epochs": 2}
    stage["model"] = {**tiny.MODEL, "recurrent_branches": 2}
    (row,) = run({"frozen": stage})["rows"]
    assert row["external_data"]
    audio = tiny.synthesize_clip(3, [(0.5, 1.5, "low")])
    expected = harness.load_model(tmp_path / "out" / row["model"]).scores(audio, tiny.SAMPLE_RATE)

    moved = shutil.move(tmp_path / "out" / row["model"], tmp_path / "moved")
    monkeypatch.setenv("HARNESS_MODEL_DIR", str(tmp_path / "empty"))
    message, _ = run_cli("export", moved, tmp_path / "detector.onnx")
    assert message is None
    for path in (moved, tmp_path / "detector.onnx"):
        actual = harness.load_model(path).scores(audio, tiny.SAMPLE_RATE)
        np.testing.assert_allclose(actual.values[0], expected.values[0], atol=2e-3)


def test_yamnet_gru_trains_encoder_at_its_own_learning_rate(real_data, run, tmp_path):
    optimiser = {"name": "adam", "groups": [{"pattern": "encoder.*", "lr_factor": 0.01}]}
    stage = {
        "features": "yamnet_mel",
        "model": {"name": "yamnet_gru", "gru_size": 8},
        "trainer": {"name": "supervised", "lr": 0.01, "rampup_epochs": 0, "optimiser": optimiser},
        "augment": ["overlay"],
        "batch": {"strong": 6},
    }
    (row,) = run({"fine_tuned": stage}, max_steps=1)["rows"]
    assert row["external_data"]
    (network,) = harness.load_model(tmp_path / "out" / row["model"]).networks
    name = "blocks.5.0.weight"
    update = network.model.encoder.state_dict()[name] - YAMNet().state_dict()[name]
    # Adam's first update of each weight is at most the learning rate.
    assert update.abs().max() == pytest.approx(1e-4, rel=0.05)


def test_embedding_dropout_drops_whole_channels_and_clips():
    batch = make_random_batch({"main": (4, 2), "encoder": (4, 50)}, 200, 4, 2)
    batch = batch.replace(extras={"encoder": torch.ones(200, 4, 50)})
    dropout = EmbeddingDropout(channel_probability=0.75, clip_probability=0.2)
    values = dropout(batch, torch.Generator().manual_seed(0)).extras["encoder"]
    assert torch.equal(values.amin(dim=1), values.amax(dim=1))
    is_kept = values.flatten(1).any(dim=1)
    assert is_kept.float().mean() == pytest.approx(0.8, abs=0.06)
    assert values[is_kept].mean() == pytest.approx(1, abs=0.06)
