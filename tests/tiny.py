"""A data set and a recipe small enough to train in a second."""

import os
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import soundfile
import yaml

from harness.tables import Events, write_events

FORMAT_1_DIRECTORY = Path(__file__).parent / "fixtures" / "format_1"
SAVED_MODEL = FORMAT_1_DIRECTORY / "models" / "1-teacher"
"""A released model that detects the two tones, with the same scores on every machine."""

SAMPLE_RATE = 8000
CLIPS = {"strong": 16, "weak": 6, "unlabeled": 6, "select": 8, "test": 8}
PITCHES = {"high": 2400, "low": 400}

FEATURES = {"name": "log_mel", "sample_rate": SAMPLE_RATE, "n_fft": 256, "hop": 128, "mels": 16}
MODEL = {"name": "crnn", "widths": [8, 8], "gru_size": 8, "dropout": 0.1}
SUPERVISED = {"model": MODEL, "trainer": {"name": "supervised", "lr": 0.02, "rampup_epochs": 0}}
EVERY_JOB = {
    "teacher": {
        "batch": {"strong": 36, "weak": 6, "unlabeled": 6},
        "model": MODEL,
        "trainer": {"name": "mean_teacher", "lr": 0.02, "rampup_epochs": 2, "ema": 0.99},
        "augment": ["mixup", {"name": "shift", "bins": 0}],
        "epochs": 60,
        "check_epochs": 10,
    },
    "students": {
        "teacher": "teacher",
        "rounds": 2,
        "model": MODEL,
        "trainer": {"name": "noisy_student", "plateau_epochs": 1},
        "loss": "interpolated_bce",
        "augment": ["spec_augment", "mixup"],
        "epochs": 5,
        "check_epochs": 1,
        "sweep": {"fold": [0, 1, 2]},
    },
    "pair": {"members": "students", "ensembler": {"name": "top_k", "k": 2}},
}
TABLE = [
    {"name": "Teacher", "stage": "teacher", "published": {"event_f1": 0.5}},
    {"name": "Pair", "stage": "pair", "columns": {"Ensemble": True}},
]


def synthesize_tone(hertz, seconds, rate=SAMPLE_RATE):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate).astype("f")


def synthesize_noise(seconds, seed=0, rate=SAMPLE_RATE):
    return 0.02 * np.random.default_rng(seed).standard_normal(round(seconds * rate), "f")


def synthesize_clip(seconds, events, seed=0, rate=SAMPLE_RATE):
    audio = synthesize_noise(seconds, seed, rate)
    for onset, offset, label in events:
        tone = synthesize_tone(PITCHES[label], offset - onset, rate)
        audio[round(onset * rate) :][: len(tone)] += tone
    return audio


def write_audio(path, samples, rate=SAMPLE_RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_data(directory):
    rng = np.random.default_rng(0)
    dataset_config = {"name": "tiny", "unlabeled": "unlabeled"}
    for split, count in CLIPS.items():
        clips = {}
        for index in range(count):
            onsets, lengths = rng.uniform(-0.3, 1.6, 2), rng.uniform(0.6, 1.2, 2)
            spans = np.stack([onsets, onsets + lengths], 1).clip(0, 2).round(2).tolist()
            labels = [["low"], ["high"], ["low", "high"], ["high", "low"], []][index % 5]
            events = [(*span, label) for span, label in zip(spans, labels, strict=False)]
            clips[name := f"{split}_{index:05d}.wav"] = events
            write_audio(directory / split / name, synthesize_clip(2, events, rng.integers(2**31)))
        if split != "unlabeled":
            write_events(directory / f"{split}.tsv", Events.from_clips(clips))
            dataset_config[split] = {"audio": split, "labels": f"{split}.tsv"}
    write_yaml(directory / "dataset.yaml", dataset_config)
    return directory


def write_yaml(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(deepcopy(content), sort_keys=False), "utf-8")
    return path


def write_recipe(directory, stages=None, **top):
    if stages is None:
        stages, top = EVERY_JOB, {"table": TABLE, **top}
    content = {"features": FEATURES, "resamples": 50, "stages": stages, **top}
    return write_yaml(directory / "tiny.yaml", content)


def build_command(*arguments):
    return [sys.executable, "-m", "harness", *map(str, arguments)]


def run_cli_subprocess(*arguments, env=None, **options):
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        build_command(*arguments), capture_output=True, text=True, env=environment, **options
    )
