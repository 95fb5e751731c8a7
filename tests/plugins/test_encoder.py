"""Tiny encoders with random weights in local directories, and whisper-tiny from the hub."""

from pathlib import Path

import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers

import harness
from harness.testing import check_plugin
from harness_plugins.encoders import huggingface
from harness_plugins.features import encoder
from tests import tiny

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}


def save_encoder(directory, kind="ast"):
    if kind == "ast":
        transformers.ASTModel(transformers.ASTConfig(**SIZES, max_length=256)).save_pretrained(
            directory
        )
        transformers.ASTFeatureExtractor(max_length=256).save_pretrained(directory)
    else:
        config = transformers.Wav2Vec2Config(
            **SIZES, conv_dim=[4] * 7, feat_extract_norm="layer", num_conv_pos_embedding_groups=1
        )
        transformers.Wav2Vec2Model(config).save_pretrained(directory)
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    huggingface.load_encoder.cache_clear()
    return str(directory)


@pytest.mark.parametrize("kind", ["ast", "wav2vec2"])
def test_encoder_satisfies_contract(kind, tmp_path):
    directory = save_encoder(tmp_path, kind)
    check_plugin("features", "encoder", model=directory)
    check_plugin("features", "encoder_input", model=directory)


def test_encoder_whisper_frames_align_with_audio(monkeypatch):
    # The environment may set a timeout of more than 2**31 ms, on which the hub's client overflows.
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 300)
    try:
        huggingface_hub.snapshot_download(
            "openai/whisper-tiny", allow_patterns=huggingface.FILE_PATTERNS
        )
    except (OSError, huggingface_hub.errors.LocalEntryNotFoundError) as error:
        pytest.skip(f"openai/whisper-tiny is neither cached nor downloadable: {error}")
    whisper = encoder.HuggingFaceEmbeddings(model="openai/whisper-tiny")
    audio = torch.from_numpy(tiny.synthesize_noise(4, rate=16000)).repeat(2, 1)
    audio[1, 32000:40000] += torch.from_numpy(tiny.synthesize_tone(1000, 0.5, 16000))
    quiet, beeping = whisper.extract(audio).float()
    assert quiet.shape == (200, 384)
    assert 2 <= (quiet - beeping).norm(dim=1).argmax() * whisper.hop / 16000 <= 2.52


def test_encoder_rejects_empty_directory_and_long_window(tmp_path):
    with pytest.raises(harness.HarnessError, match="Cannot load"):
        encoder.HuggingFaceEmbeddings(model=str(tmp_path))
    with pytest.raises(harness.HarnessError, match="Lower window_seconds"):
        encoder.HuggingFaceEmbeddings(model=save_encoder(tmp_path)).extract(torch.zeros(1, 80000))


def test_encoder_marks_external_data_and_detects_changed_files(run, tmp_path):
    config = {"name": "encoder", "model": save_encoder(tmp_path / "encoder")}
    stages = {"joined": {**tiny.SUPERVISED, "epochs": 5, "extra_features": {"encoder": config}}}
    (first,) = run(stages, out=tmp_path / "first")["rows"]
    assert first["external_data"]
    assert "joined †" in (tmp_path / "first/table.md").read_text("utf-8")
    harness.load_model(tmp_path / "first" / first["model"])(
        tiny.synthesize_noise(1), tiny.SAMPLE_RATE
    )

    save_encoder(Path(config["model"]))
    assert run(stages)["rows"][0]["trainings"] != first["trainings"]
    with pytest.raises(harness.HarnessError, match="has changed since"):
        harness.load_model(tmp_path / "first" / first["model"])


@pytest.mark.parametrize("kind", ["ast", "wav2vec2"])
def test_encoder_frames_are_centred_on_their_audio(kind, tmp_path):
    features = encoder.HuggingFaceEmbeddings(
        model=save_encoder(tmp_path, kind), normalise_level=False
    )
    network = huggingface.load_encoder(features.model).network
    # Without attention and positional convolution, a frame depends only on its receptive field.
    for name, parameter in network.named_parameters():
        if "attention" in name or name.endswith("original0"):
            parameter.data.zero_()
    audio = torch.from_numpy(tiny.synthesize_noise(1, rate=16000))[None]
    frame, margin = 5, features.hop // 8
    reference = features.extract(audio)[0, frame]

    def affects_frame(start, end):
        changed = audio.clone()
        changed[0, start:end] = changed[0, start:end].flip(0)  # keeps the mean and the variance
        return (features.extract(changed)[0, frame] - reference).abs().max() > 1e-3

    centre, radius = round((frame + 0.5) * features.hop), {"ast": 1400, "wav2vec2": 200}[kind]
    assert not affects_frame(0, centre - radius)
    assert not affects_frame(centre + radius, None)
    assert affects_frame(0, centre - radius + margin)
    assert affects_frame(centre + radius - margin, None)


def test_encoder_rejects_checkpoint_with_missing_weights(tmp_path):
    directory = save_encoder(tmp_path)
    weights = safetensors.torch.load_file(tmp_path / "model.safetensors")
    del weights["layernorm.weight"]
    (tmp_path / "model.safetensors").write_bytes(safetensors.torch.save(weights))
    with pytest.raises(harness.HarnessError, match=r"lacks 1 .* 'layernorm.weight'"):
        encoder.HuggingFaceEmbeddings(model=directory)


@pytest.mark.parametrize("kind", ["ast", "wav2vec2"])
def test_encoder_gru_trains_encoder_at_its_own_learning_rate(kind, run, tmp_path):
    directory = save_encoder(tmp_path / "encoder", kind)
    optimiser = {"name": "adam", "groups": [{"pattern": "encoder.*", "lr_factor": 0.01}]}
    stage = {
        "features": {"name": "encoder_input", "model": directory},
        "model": {"name": "encoder_gru", "model": directory, "gru_size": 8},
        "trainer": {"name": "supervised", "lr": 0.01, "rampup_epochs": 0, "optimiser": optimiser},
    }
    (row,) = run({"fine_tuned": stage}, max_steps=1)["rows"]
    assert row["external_data"]
    (network,) = harness.load_model(tmp_path / "out" / row["model"]).networks
    pairs = zip(
        network.model.encoder.parameters(),
        huggingface.load_encoder(directory).parameters(),
        strict=True,
    )
    largest_update = max((trained - initial).abs().max().item() for trained, initial in pairs)
    # Adam's first update of each weight is at most the learning rate.
    assert largest_update == pytest.approx(1e-4, rel=0.05)
