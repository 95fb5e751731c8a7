"""Files to features, and files to events, in ordinary PyTorch and with the harness.

Each prints the seconds that the work took, after a warm-up and without start-up.

    python -m benchmarks.files_to_results plain_features DIRECTORY
"""

import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import torch
import torchaudio
from scipy.ndimage import median_filter

from benchmarks.plain import SAMPLE_RATE, PlainCRNN, PlainRCRNN, log_mel

BATCH_SIZE = 24


@cache
def _get_resampler(rate):
    return torchaudio.transforms.Resample(rate, SAMPLE_RATE)


def _read_mono(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return _get_resampler(rate)(torch.from_numpy(samples).mean(1))


def build_plain_features():
    return lambda paths: [log_mel(_read_mono(path)[None]).shape for path in paths]


def build_plain_events(model_name):
    networks = [PlainCRNN()] if model_name == "one" else [PlainRCRNN() for _ in range(10)]

    def detect(paths):
        for first in range(0, len(paths), BATCH_SIZE):
            features = log_mel(
                torch.stack([_read_mono(p) for p in paths[first : first + BATCH_SIZE]])
            )
            scores = torch.stack([network.eval()(features)[0] for network in networks]).mean(0)
            active = median_filter(scores.numpy(), (1, 7, 1)) > 0.5
            np.argwhere(np.diff(active, axis=1, prepend=False, append=False))

    return detect


def build_harness_features():
    from harness.audio import AudioFile
    from harness.data.windows.extraction import Extractor, build_time_grid
    from harness.data.windows.feature_cache import write_cache
    from harness.registry import Registry

    registry = Registry.discover()
    features = registry.build(spec := registry.resolve("features", "log_mel", {}))
    extractor = Extractor(spec, features, build_time_grid(features, 4, 10), aligned=False)

    def extract(paths):
        with tempfile.TemporaryDirectory() as directory:
            write_cache(
                Path(directory), [AudioFile.open(p) for p in paths], extractor, lambda _: None
            )

    return extract


def build_harness_events(model):
    from harness import load_model
    from harness.audio import AudioFile

    detector = load_model(model, "cpu")

    def detect(paths):
        results = detector.run(enumerate(map(AudioFile.open, paths)))
        detector.detect(detector.decode({paths[index].name: raw for index, raw in results}))

    return detect


if __name__ == "__main__":
    name, directory, *arguments = sys.argv[1:]
    if name.startswith("harness"):
        from harness.runtime import tune_process

        tune_process()
    workload, files = globals()[f"build_{name}"](*arguments), sorted(Path(directory).iterdir())
    with torch.no_grad():
        workload(files[:2])
        started = time.perf_counter()
        workload(files)
    print(time.perf_counter() - started)
