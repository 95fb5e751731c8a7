"""Models saved by release 0.1.0 (format 1), which together use every built-in plugin with state."""

import json
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.registry import Registry
from tests import tiny

FIXTURES = Path(__file__).parent / "fixtures" / "format_1_plugins"
MODEL_NAMES = sorted(path.name for path in (FIXTURES / "models").iterdir())
RELEASED_OPTIONS = json.loads((FIXTURES / "plugin_options.json").read_text("utf-8"))


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_format_1_model_gives_stored_scores(model_name, monkeypatch):
    monkeypatch.chdir(FIXTURES)  # the encoders, with random weights, are saved by relative path
    audio = tiny.synthesize_clip(3, [(0.3, 1.0, "low"), (1.5, 2.6, "high")])
    detector = harness.load_model(FIXTURES / "models" / model_name, "cpu")
    expected = np.load(FIXTURES / "expected_scores.npz")[model_name]
    np.testing.assert_allclose(
        detector.scores(audio, tiny.SAMPLE_RATE).values[0], expected, atol=2e-3
    )


@pytest.mark.parametrize("kind", RELEASED_OPTIONS)
def test_released_plugin_options_still_exist(kind):
    registry = Registry.discover()
    for name, options in RELEASED_OPTIONS[kind].items():
        assert options.keys() <= registry.describe(kind, name)["options"].keys(), name
