"""Event F1 of a saved model on test audio at other levels, and its events in quiet noise.

    python benchmarks/level.py MODEL DATA [--split select]

The scaled audio is rounded and clipped to 16 bits, as a recorder with another gain would store it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import harness
from harness.data.sources.loading import load_dataset
from harness.experiment.store import Store
from harness.runtime import tune_process
from harness.scoring import EventF1, Events, Output, evaluate

GAINS_DB = (0, -24, 6)
NOISE_LEVELS_DB = (-80, -70, -60, -50)
NOISE_SLOPES = {"white": 0, "pink": 0.5, "brown": 1}


def quantize(samples: np.ndarray) -> np.ndarray:
    return ((samples * 2**15).round().clip(-(2**15), 2**15 - 1) / 2**15).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--max-recordings", type=int, help="use about this many, evenly spaced")
    arguments = parser.parse_args()
    tune_process()
    detector = harness.load_model(arguments.model)
    data, _ = load_dataset(arguments.data, Store.open().get_cache_path)
    (split,) = (split for split in data.splits if split.name == arguments.split)
    step = max(1, len(split) // (arguments.max_recordings or len(split)))
    split = replace(split, recordings=split.recordings[::step])
    truth = split.get_ground_truth(detector.classes)
    for gain_db in GAINS_DB:
        clips = {}
        for recording in split:
            rate = round(recording.audio.sample_rate)
            events = detector(quantize(recording.audio.read(rate) * 10 ** (gain_db / 20)), rate)
            clips[recording.name] = events[["onset", "offset", "event_label"]].values.tolist()
        scores = evaluate(truth, Output(events=Events.from_clips(clips)), {"f1": EventF1()})
        print(f"{gain_db:+} dB: event F1 {scores['f1'].value:.3f}", flush=True)

    rate = detector.grid.sample_rate
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(10 * rate))
    frequencies_hz = np.fft.rfftfreq(10 * rate, 1 / rate).clip(min=20)
    for colour, slope in NOISE_SLOPES.items():
        noise = np.fft.irfft(spectrum / frequencies_hz**slope)
        clips = [quantize(noise / noise.std() * 10 ** (db / 20)) for db in NOISE_LEVELS_DB]
        counts = [len(detector(clip, rate)) for clip in clips]
        print(f"Events in 10 s of {colour} noise at {NOISE_LEVELS_DB} dBFS: {counts}")


if __name__ == "__main__":
    main()
