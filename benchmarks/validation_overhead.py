"""Milliseconds per clip that one validation takes outside the network.

The network is replaced by a lookup of synthetic probabilities, so the time is that of reading
2,500 clips' cached features, stitching, decoding and scoring. The script also runs on release
0.1.0, if that is first on PYTHONPATH.

    python benchmarks/validation_overhead.py MELS DECODER_JSON
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d

from harness.audio import AudioFile
from harness.data.dataset import Recording, Split
from harness.data.windows.feature_cache import FeatureCache
from harness.registry import Registry
from harness.runtime import tune_process

try:
    from harness.data.windows.time_grid import TimeGrid
    from harness.training.validation import Validator
except ImportError:
    from harness.data.grid import TimeGrid
    from harness.training.checks import Checks as Validator

CLIP_COUNT, FEATURE_FRAMES, REPETITIONS = 2500, 626, 5
CLASSES = [f"class{index}" for index in range(10)]
GRID = TimeGrid(16000, 1024, 160000, 156)


class LookupNetwork:
    """Returns the next rows of `outputs`, [clips, frames, 2C], and starts again at the end."""

    def __init__(self, outputs):
        self.model, self.outputs, self.position = torch.nn.Linear(1, 1), outputs, 0

    def with_model(self, model):
        return self

    def extractors(self, grid):
        return {"main": SimpleNamespace(key="features")}

    def __call__(self, extracted, valid, precision):
        start = self.position
        self.position = (start + len(valid)) % len(self.outputs)
        return self.outputs[start : start + len(valid)].clone()


def synthesize_split():
    """Return clips with three events each, and noisy probabilities that follow those events."""
    rng = np.random.default_rng(0)
    logits = rng.normal(-4, 3, (CLIP_COUNT, GRID.window_frames, len(CLASSES)))
    recordings = []
    for index in range(CLIP_COUNT):
        events = []
        for class_index in rng.choice(len(CLASSES), 3, replace=False):
            onset, length = rng.uniform(0, 7), rng.uniform(0.3, 3)
            events.append((onset, onset + length, CLASSES[class_index]))
            logits[index, slice(*GRID.frames_of(onset, onset + length)), class_index] += 6
        name = f"{index}.wav"
        recordings.append(Recording(name, AudioFile(Path(name), 10.0), name, events=tuple(events)))
    frames = torch.from_numpy(uniform_filter1d(logits, 5, axis=1)).float().sigmoid()
    tags = frames.amax(dim=1, keepdim=True).expand_as(frames)
    return Split("select", tuple(recordings)), torch.cat([frames, tags], dim=-1)


def write_features(directory, mels):
    shape = [CLIP_COUNT, FEATURE_FRAMES, mels]
    np.ones(shape, np.float16).tofile(directory / "windows.bin")
    (directory / "windows.json").write_text(json.dumps({"shape": shape, "dtype": "float16"}))


def main(mels, decoder_options):
    tune_process()
    registry = Registry.discover()
    split, outputs = synthesize_split()
    network = LookupNetwork(outputs)
    config = SimpleNamespace(
        select_decoder=registry.resolve("decoders", decoder_options.pop("name"), decoder_options),
        select_metric=registry.resolve("metrics", "event_f1", {}),
        precision="float32",
    )
    step_runner = SimpleNamespace(config=config, method=config, network=network)
    with tempfile.TemporaryDirectory() as directory:
        write_features(Path(directory), mels)
        caches = {"features": FeatureCache(Path(directory))}
        validator = Validator(step_runner, registry, CLASSES, GRID, split, caches, [])
        seconds = []
        for _ in range(REPETITIONS):
            start = time.perf_counter()
            score = validator.select_score(network.model)
            seconds.append(time.perf_counter() - start)
    print(json.dumps({"ms_per_clip": 1e3 * min(seconds) / CLIP_COUNT, "event_f1": score}))


if __name__ == "__main__":
    main(int(sys.argv[1]), json.loads(sys.argv[2]))
