import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import harness
from harness.audio import AudioArray
from harness.data.windows.time_grid import TimeGrid
from harness.inference.serialization import save_model
from harness.registry import Registry
from tests import tiny

onnxruntime = pytest.importorskip("onnxruntime")
onnx = pytest.importorskip("onnx")

DOCUMENTED_TOLERANCE = 1e-4
DURATIONS = [0.0001, 0.01, 0.7, 1.97, 2, 2.03, 3.3, 21]
AUDIO = tiny.synthesize_clip(21, [(0.3, 1, "low"), (1.4, 9, "high"), (12, 13, "low")])
PLUGIN_MODELS = tiny.FORMAT_1_DIRECTORY.with_name("format_1_plugins") / "models"
MODELS = {
    "format 1 ensemble": tiny.FORMAT_1_DIRECTORY / "models" / "2-pair",
    "rcrnn": PLUGIN_MODELS / "rcrnn_fitted_median",
    "pcen": PLUGIN_MODELS / "pcen",
}
PREDICT_WITHOUT_TORCH = """
import sys
from harness.cli import main
try:
    main()
finally:
    assert not {"torch", "numba", "pandas"} & set(sys.modules), "a heavy package was imported"
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Return a function that maps a key of `MODELS` to the saved model and its ONNX file."""

    @cache
    def export(name):
        directory = tmp_path_factory.mktemp("export")
        model = MODELS[name]
        if not name.startswith("format 1"):  # with the windows of a newly trained model
            detector = harness.load_model(model, "cpu")
            model = directory / "model"
            save_model(replace(detector, grid=replace(detector.grid, fixed_hop=True)), model)
        harness.export(model, directory / "detector.onnx")
        return model, directory / "detector.onnx"

    return export


@pytest.mark.parametrize("name", MODELS)
def test_onnx_scores_match_saved_model_at_any_length(export, name):
    model, path = export(name)
    session = onnxruntime.InferenceSession(path)
    saved, exported = harness.load_model(model, "cpu"), harness.load_model(path)
    clips = [AUDIO[: round(duration * tiny.SAMPLE_RATE)] for duration in DURATIONS]
    for clip in [*clips, clips[2] + 0.05, clips[-2] + 0.05]:
        recordings = [(0, AudioArray(clip, tiny.SAMPLE_RATE))]
        ((_, expected),), ((_, by_window),) = saved.run(recordings), exported.run(recordings)
        (frames,) = session.run(None, {"waveform": clip})
        (with_tags,) = session.run(None, {"waveform": clip, "with_tags": np.array(True)})
        np.testing.assert_array_equal(frames, with_tags[:, :2])
        for actual in with_tags, np.hstack(by_window[:2]):
            np.testing.assert_allclose(
                actual, np.hstack(expected[:2]), atol=DOCUMENTED_TOLERANCE, rtol=0
            )


@pytest.mark.parametrize("fixed_hop", [False, True])
@pytest.mark.parametrize("window_frames", [1, 2, 5, 12])
def test_onnx_graph_stitches_like_time_grid_without_scatter(fixed_hop, window_frames):
    from harness.inference.onnx.export import _build_outer_model

    grid = TimeGrid(1600, 32, 32 * window_frames, window_frames, fixed_hop)
    model = _build_outer_model(SimpleNamespace(grid=grid, classes=["a"]))
    assert not any(node.op_type.startswith("Scatter") for node in model.graph.node)
    # In place of a network, a frame's scores are two of its samples, scaled by its index.
    gains = np.linspace(0.5, 1, window_frames, dtype=np.float32)[:, None]
    (scan,) = (node for node in model.graph.node if node.op_type == "Scan")
    body = onnx.helper.get_node_attr_value(scan, "body")
    constants = {"gains": gains, "shape": np.array([-1, 32]), "two_columns": np.array([0, 1])}
    for name, value in constants.items():
        body.initializer.append(onnx.numpy_helper.from_array(value, name))
    body.node.append(onnx.helper.make_node("Reshape", ["window", "shape"], ["framed"]))
    body.node.append(onnx.helper.make_node("Gather", ["framed", "two_columns"], ["pairs"], axis=1))
    body.node.append(onnx.helper.make_node("Mul", ["pairs", "gains"], ["window_scores"]))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for frame_count in range(1, 60):
        samples = np.random.default_rng(0).normal(0, 1e-5, 32 * frame_count).astype(np.float32)
        windows = grid.cut(iter([samples]), frame_count / 50)
        outputs = (window.reshape(-1, 32)[:, :2] * gains for window in windows)
        expected = grid.stitch(outputs, frame_count / 50, 2)
        (actual,) = session.run(None, {"waveform": samples, "with_tags": np.array(True)})
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-10)


def test_onnx_keeps_released_interface(export):
    _, path = export("format 1 ensemble")
    session = onnxruntime.InferenceSession(path)
    names = [value.name for value in (*session.get_inputs(), *session.get_outputs())]
    assert names == ["waveform", "scores"]
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata.keys() >= {"sample_rate", "grid", "thresholds", "about"}
    assert (metadata["classes"], metadata["frame_seconds"]) == (["high", "low"], 0.064)
    assert metadata["decoder"]["name"] == "boxes"
    assert metadata["decoder"]["state"]["settings"][0]["step_frames"] == 3
    assert b"site-packages" not in path.read_bytes()


def rewrite_metadata(path, target, **changes):
    """Copy the ONNX file with other metadata. A value of None removes its key."""
    model = onnx.load(path)
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props} | changes
    texts = {
        key: json.dumps(value) for key, value in metadata.items() if changes.get(key, 0) is not None
    }
    onnx.helper.set_model_props(model, texts)
    onnx.save(model, target)
    return target


@pytest.mark.parametrize("decoder", Registry.discover().registrations["decoders"])
def test_onnx_predict_matches_saved_model_without_torch(export, run_cli, tmp_path, decoder):
    model, path = export("format 1 ensemble")
    detector = harness.load_model(model, "cpu")
    registry = Registry.discover()
    spec = registry.resolve("decoders", decoder, {"tag_power": 1} if decoder == "boxes" else {})
    save_model(
        replace(detector, decoder=registry.build(spec), decoder_spec=spec), tmp_path / "model"
    )
    decoder_config = {**spec.to_json(), "state": registry.build(spec).state_dict()}
    path = rewrite_metadata(path, tmp_path / "m.onnx", decoder=decoder_config, sha256=None)
    audio = tiny.write_audio(tmp_path / "a.wav", AUDIO)
    _, expected = run_cli("predict", tmp_path / "model", audio)
    command = [sys.executable, "-c", PREDICT_WITHOUT_TORCH, "predict", path, audio]
    assert subprocess.check_output(command, text=True) == expected
    assert len(expected.splitlines()) > 3


def test_onnx_keeps_fitted_decoder_and_streams(export):
    model, path = export("rcrnn")
    saved, exported = harness.load_model(model, "cpu"), harness.load_model(path)
    assert exported.decoder.state_dict() == saved.decoder.state_dict() != {}
    expected = [tuple(event)[:3] for event in saved.stream([AUDIO], tiny.SAMPLE_RATE)]
    assert (
        [tuple(event)[:3] for event in exported.stream([AUDIO], tiny.SAMPLE_RATE)] == expected != []
    )


def test_load_onnx_rejects_corrupt_and_incomplete_files(export, tmp_path):
    _, path = export("format 1 ensemble")
    content, target = path.read_bytes(), tmp_path / "m.onnx"
    (scan,) = (node for node in onnx.load(path).graph.node if node.op_type == "Scan")
    tensors = onnx.helper.get_node_attr_value(scan, "body").initializer
    weights = max((tensor.raw_data for tensor in tensors), key=len)
    for corrupt, message in (
        (content.replace(weights, bytes(len(weights))), "checksum"),
        (content[:999], "not an ONNX file"),
    ):
        target.write_bytes(corrupt)
        with pytest.raises(harness.HarnessError, match=message):
            harness.load_model(target)
    for version, message in (None, "Run `harness export` again"), (3, "newer sed-harness"):
        with pytest.raises(harness.HarnessError, match=message):
            harness.load_model(rewrite_metadata(path, target, format=version))
