"""Times a command in a process of its own, and makes audio to time it on."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile


class Measurement(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


def run_python(*arguments: object) -> Measurement:
    start_time = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - start_time, status
    assert status == 0, output
    return Measurement(seconds, usage.ru_maxrss * 1024 / 1e9, output)


def run_harness(*arguments: object) -> Measurement:
    return run_python("-m", "harness", *arguments)


def write_noise_files(
    directory: Path, count: int, rate: int = 16000, seconds: float = 10
) -> list[str]:
    """Write `count` distinct WAV files of white noise, and return their names."""
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(directory.name.encode()))
    noise = rng.integers(-3000, 3000, round(seconds * rate) + count, np.int16)
    names = [f"{index:06d}.wav" for index in range(count)]
    for index, name in enumerate(names):
        soundfile.write(directory / name, noise[index : index - count], rate)
    return names


def write_noise_dataset(directory: Path, rate: int = 16000, **counts: int) -> Path:
    """Write a data set of ten classes, with two events in each labelled clip."""
    lines = []
    for split, count in {"strong": 12, "weak": 14, "select": 2, "test": 2, **counts}.items():
        names = write_noise_files(directory / split, count, rate)
        if split == "unlabeled":
            lines.append("unlabeled: unlabeled\n")
            continue
        rows = [f"{n}\t{i % 7}\t{i % 7 + 2}\tc{i % 10}\n" for i, n in enumerate(sorted(names * 2))]
        (directory / f"{split}.tsv").write_text(
            "".join(["filename\tonset\toffset\tevent_label\n", *rows])
        )
        lines.append(f"{split}: {{audio: {split}, labels: {split}.tsv}}\n")
    (directory / "dataset.yaml").write_text("".join(lines))
    return directory


def report_metrics(benchmark, **metrics: float) -> None:
    benchmark.extra_info.update(metrics)
    print(f"\n{benchmark.name}:", ", ".join(f"{k} {value:.3g}" for k, value in metrics.items()))
