"""`onnx_encoder` on graphs whose embedding is the peak magnitude of each frame."""

import pytest
import torch

import harness
from harness.testing import check_plugin
from harness_plugins.features.onnx_encoder import OnnxEncoder

onnx = pytest.importorskip("onnx")


def write_graph(path, input_shape, frames_shape, axis):
    text = f"""
    <ir_version: 10, opset_import: ["": 18]>
    encoder (float[{input_shape}] audio) => (float[] peaks)
    <int64[{len(frames_shape)}] shape = {{{str(frames_shape)[1:-1]}}}, int64[1] axis = {{{axis}}}>
    {{ frames = Reshape(audio, shape)  magnitudes = Abs(frames)
       peaks = ReduceMax(magnitudes, axis) }}
    """
    onnx.save(onnx.parser.parse_model(text), path)
    return str(path)


@pytest.mark.parametrize(
    ("input_shape", "frames_shape", "options", "hop"),
    [
        ("batch, samples", [0, -1, 100], {}, 100),
        ("1, 1000", [1, 10, 100], {}, 100),
        ("batch, 1, 1000", [0, 1, 10, 100], {"time_axis": 2}, 100),
        ("samples", [-1, 100], {"chunk_seconds": 1}, 100),
        ("batch, 500", [0, 500], {}, 500),
    ],
)
def test_onnx_encoder_frames_align_with_audio(input_shape, frames_shape, options, hop, tmp_path):
    model = write_graph(tmp_path / "a.onnx", input_shape, frames_shape, -1)
    check_plugin("features", "onnx_encoder", model=model, sample_rate=1000, **options)
    audio = torch.zeros(2, 2500)
    audio[0, 1250] = audio[1, 2050] = 1
    extracted = OnnxEncoder(model=model, sample_rate=1000, **options).extract(audio)
    assert extracted.shape == (2, 2500 // hop, 1)
    assert extracted.nonzero()[:, 1].tolist() == [1250 // hop, 2050 // hop]


def test_onnx_encoder_finds_moved_file_and_rejects_changed_file(tmp_path, monkeypatch):
    model = write_graph(tmp_path / "a.onnx", "batch, samples", [0, -1, 100], -1)
    state = OnnxEncoder(model=model, sample_rate=1000).state_dict()
    monkeypatch.setenv("HARNESS_MODEL_DIR", str(tmp_path))
    OnnxEncoder(model="elsewhere/a.onnx", sample_rate=1000).load_state_dict(state)
    other = write_graph(tmp_path / "b.onnx", "batch, samples", [0, -1, 50], -1)
    with pytest.raises(harness.HarnessError, match="has changed since"):
        OnnxEncoder(model=other, sample_rate=1000).load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "missing.onnx"}, "is not a file"),
        ({"model": __file__}, "not a self-contained ONNX file"),
        ({"output": "embedding"}, "Its outputs are 'peaks'"),
        ({"chunk_seconds": 2}, "fails on 2000 samples"),
        ({"hop": 50}, "does not fit hop=50"),
    ],
)
def test_onnx_encoder_rejects_bad_options(options, message, tmp_path):
    model = write_graph(tmp_path / "a.onnx", "1, 1000", [1, 10, 100], -1)
    with pytest.raises(harness.HarnessError, match=message):
        OnnxEncoder(**{"model": model, "sample_rate": 1000, **options})
