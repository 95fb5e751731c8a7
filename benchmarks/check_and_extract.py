"""Prints the CPU time of checking a data set and of extracting its log-mel features.

    python benchmarks/check_and_extract.py DATA

Each step runs without caches, on one thread, and the fastest of `--repeats` runs counts. To measure
another checkout, put its root and its `plugins` directory on PYTHONPATH.
"""

import argparse
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import torch

import harness
from harness.data.sources.loading import load_dataset
from harness.data.windows.extraction import Extractor, extract_windows
from harness.data.windows.time_grid import TimeGrid
from harness_plugins.features.log_mel import LogMel


def measure_cpu_seconds(function: Callable[[], object], repeat_count: int) -> float:
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    dataset, _ = load_dataset(arguments.data)  # also fills the operating system's file cache
    audio = [recording.audio for split in dataset.splits for recording in split]
    # The plugin specification only names the cache, which is not used here.
    extractor = Extractor(None, LogMel(), TimeGrid(16000, 1024, 160000, 156), False)
    steps = {
        "check": lambda: load_dataset(arguments.data),
        "features": lambda: deque(extract_windows(enumerate(audio), {"": extractor}), maxlen=0),
    }
    print(f"{len(audio)} clips, {Path(harness.__file__).parent}")
    for name, step in steps.items():
        print(f"{name}: {measure_cpu_seconds(step, arguments.repeats):.2f} s")


if __name__ == "__main__":
    main()
