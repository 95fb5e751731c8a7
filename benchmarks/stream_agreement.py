"""Event F1 between a saved model on a whole recording, its stream, and its ONNX file.

The recording is the mono mixdown of the clips in a directory, joined. The stream is cut into blocks
of random sizes, twice.

    python benchmarks/stream_agreement.py MODEL DETECTOR.onnx CLIP_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np

import harness
from harness.audio import AudioArray, AudioFile, find_audio
from harness.scoring import EventF1, Events, Output, Truth, evaluate

MEAN_BLOCK_SAMPLES = 4000


def compute_f1(reference, detections):
    def to_events(rows):
        return Events.from_clips({"joined": rows}, saved.classes)

    metrics = {"f1": EventF1(average="micro")}
    output = Output(events=to_events(detections))
    return evaluate(Truth(to_events(reference)), output, metrics)["f1"].value


def stream_in_random_blocks(seed):
    cuts = np.random.default_rng(seed).integers(0, len(samples), len(samples) // MEAN_BLOCK_SAMPLES)
    return list(saved.stream(np.split(samples, np.sort(cuts)), sample_rate))


def predict_whole(detector):
    """Return the events and the frame probabilities."""
    ((_, raw),) = detector.run([(0, AudioArray(samples, sample_rate))])
    (events,) = detector.detect(detector.decode({"joined": raw})).by_clip().values()
    return events, raw.frames


saved, exported = (harness.load_model(path, "cpu") for path in sys.argv[1:3])
sample_rate = saved.grid.sample_rate
paths = find_audio(Path(sys.argv[3]))
samples = np.concatenate([AudioFile.open(path).read(sample_rate) for path in paths])
file_events, file_frames = predict_whole(saved)
onnx_events, onnx_frames = predict_whole(exported)
stream_events = stream_in_random_blocks(seed=0)
print(f"{len(samples) / sample_rate / 60:.0f} minutes, {len(file_events)} events")
print(f"Stream: F1 {compute_f1(file_events, stream_events):.4f}")
print(f"Other block sizes give the same events: {stream_in_random_blocks(seed=1) == stream_events}")
print(f"ONNX: F1 {compute_f1(file_events, onnx_events):.4f}")
print(f"ONNX: largest difference in a probability {np.abs(file_frames - onnx_frames).max():.1e}")
