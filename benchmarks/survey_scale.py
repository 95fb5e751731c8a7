"""How `predict` and `summarize` scale. Each part works in a temporary directory.

python -m benchmarks.survey_scale memory   # 1 and 24 hours in one file, with 521 classes
python -m benchmarks.survey_scale jobs     # one job on one core, and two on two (Linux)
python -m benchmarks.survey_scale repeat   # 100,000 recordings and a million events; takes minutes
"""

import os
import resource
import sys
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import soundfile
import torch

import harness
from benchmarks.measuring import run_harness
from harness.audio.reader import get_file_version
from harness.inference.serialization import save_model
from harness.registry import Registry
from harness.survey.journal import Entry, Journal, get_table_journal_directory
from tests import tiny

CLASS_COUNT = 521
JOBS_FILE_COUNT = 128


def write_minutes(path: Path, minutes: int) -> Path:
    """Write noise with two events in each minute."""
    minute = tiny.synthesize_clip(60, [(5, 6, "low"), (30, 32, "high")])
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", tiny.SAMPLE_RATE, 1, "PCM_16") as file:
        for _ in range(minutes):
            file.write(minute)
    return path


def save_wide_model(directory: Path) -> None:
    """Save the tests' model of two tones, with further classes that it never detects."""
    detector = harness.load_model(tiny.SAVED_MODEL, "cpu")
    (trained,) = detector.networks
    network = trained.model_config.build(Registry.discover(), CLASS_COUNT)
    weights = network.state_dict()
    for name, value in trained.state_dict().items():
        if weights[name].shape != value.shape:
            filler = torch.full_like(weights[name], -10 if value.dim() == 1 else 0)
            value = torch.cat([value, filler[len(value) :]])
        weights[name] = value
    network.load_state_dict(weights)
    classes = [*detector.classes, *map(str, range(2, CLASS_COUNT))]
    save_model(replace(detector, networks=[network], classes=classes), directory)


def measure_memory(directory: Path) -> None:
    save_wide_model(directory / "model")
    for hours in 1, 24:
        audio, out = write_minutes(directory / "a.wav", 60 * hours), directory / f"{hours}.tsv"
        peak_gb = run_harness("predict", directory / "model", audio, "--out", out).peak_gb
        print(f"{hours} h: {1000 * peak_gb:.0f} MB, {out.read_text().count('a.wav')} events")


def measure_jobs(directory: Path) -> None:
    first = write_minutes(directory / "audio/0.wav", 18)
    for index in range(1, JOBS_FILE_COUNT):
        first.with_stem(str(index)).hardlink_to(first)
    cores, seconds = sorted(os.sched_getaffinity(0)), {}
    for jobs in 1, 2:
        os.sched_setaffinity(0, cores[:jobs])
        os.environ["OMP_NUM_THREADS"] = str(jobs)
        options = ["--out", directory / f"{jobs}.tsv", "--jobs", jobs, "--device", "cpu"]
        seconds[jobs] = run_harness("predict", tiny.SAVED_MODEL, first.parent, *options).seconds
    is_equal = (directory / "1.tsv").read_text() == (directory / "2.tsv").read_text()
    print(f"{seconds[1]:.1f} s and {seconds[2]:.1f} s: {seconds[1] / seconds[2]:.2f} times as fast")
    print(f"The tables are equal: {is_equal}")


def measure_repeat(directory: Path) -> None:
    """Fill the journal directly, as if ten events had been detected in each small file."""
    audio, out = directory / "audio", directory / "events.csv"
    first = tiny.write_audio(audio / "0/20230101_000000.wav", tiny.synthesize_noise(20, 0, 50), 50)
    predict = ["predict", tiny.SAVED_MODEL, audio, "--out", out]
    run_harness(*predict)
    journal, content = Journal.load(get_table_journal_directory(out)), first.read_bytes()
    events = [[2.0 * i, 2 * i + 1.024, ["low", "high"][i % 2], 0.9] for i in range(10)]
    for index in range(100_000):
        start = datetime(2024, 1, 1) + timedelta(minutes=50 * (index // 10))
        name = f"{index % 10}/{start:%Y%m%d_%H%M%S}.wav"
        (audio / name).parent.mkdir(exist_ok=True)
        (audio / name).write_bytes(content)
        version = list(get_file_version(audio / name))
        journal.entries[name] = Entry(name, str(audio / name), version, duration=20, events=events)
    journal.save()
    zones = ["--recorder-timezone", "UTC", "--timezone", "Europe/Berlin"]
    summarize = ["summarize", out, "--audio", audio, "--out", directory / "summary.csv"]
    for label, arguments in (
        ("writing the table", [*predict, *zones]),
        ("repeat with nothing new", [*predict, *zones]),
        ("summarize", summarize),
    ):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        result = run_harness(*arguments)
        cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"{label}: {cpu_seconds:.1f} s of CPU, {result.seconds:.1f} s elapsed")


if __name__ == "__main__":
    parts = {"memory": measure_memory, "jobs": measure_jobs, "repeat": measure_repeat}
    with tempfile.TemporaryDirectory() as temporary:
        parts[sys.argv[1]](Path(temporary).resolve())
