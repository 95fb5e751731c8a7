import sys

import numpy as np
import pytest

from harness.cli import main
from harness.scoring import Events, FrameScores, Output, Truth, evaluate

CLASSES = ("Cat", "Dog", "Speech")


class RandomCase:
    """A small test set on a grid of 0.1 s, so that many events sit exactly on a collar or a
    criterion, with few distinct scores, so that many are tied."""

    def __init__(self, seed, clips=6, distinct_scores=8):
        self.random = random = np.random.default_rng(seed)
        lengths = {f"clip{i}.wav": int(random.integers(20, 60)) for i in range(clips)}
        self.durations = {clip: frames / 10 for clip, frames in lengths.items()}
        labels = {clip: self._sample_events(frames) for clip, frames in lengths.items()}
        labels["clip0.wav"] = [(i / 5, i / 5 + 1, name) for i, name in enumerate(CLASSES)]
        labels["clip1.wav"] = []
        self.labels = labels
        self.truth = Truth(Events.from_clips(labels), self.durations)

        values = []
        for clip, frames in lengths.items():
            # Some clips are padded, as a real system's are.
            frames += int(random.choice([0, 0, 6]))
            scores = random.random((frames, 3)).repeat(random.integers(1, 5), axis=0)[:frames] * 0.7
            for onset, offset, name in labels[clip]:
                scores[round(onset * 10) : round(offset * 10), CLASSES.index(name)] += 0.3
            values.append(np.round(scores * distinct_scores) / distinct_scores)
        boundaries = [np.arange(len(scores) + 1) / 10 for scores in values]
        self.scores = FrameScores(list(lengths), CLASSES, values, boundaries)

    def _sample_events(self, frames):
        events = []
        for name in CLASSES:
            ends = np.sort(self.random.choice(frames, 2 * self.random.integers(5), replace=False))
            events += [(onset / 10, offset / 10, name) for onset, offset in ends.reshape(-1, 2)]
        return events

    def make_jittered_detections(self):
        """Up to two shifted copies of each labelled event, some under another class."""
        detections = {clip: [] for clip in self.labels}
        for clip, events in self.labels.items():
            for onset, offset, name in events:
                for _ in range(self.random.integers(3)):
                    shifted = np.add((onset, offset), self.random.integers(-3, 4, 2) / 10)
                    label = name if self.random.random() < 0.8 else str(self.random.choice(CLASSES))
                    detections[clip].append((*np.sort(shifted.round(1).clip(0)), label))
        return Events.from_clips(detections, CLASSES)


@pytest.fixture(scope="session")
def random_case():
    return RandomCase


@pytest.fixture(scope="session")
def compute_score():
    """One metric's Score. Labels and detections may be given as `{clip: events}`."""

    def compute_score(metric, truth, output, **options):
        if isinstance(truth, dict):
            truth = Truth(Events.from_clips(truth), dict.fromkeys(truth, 10.0))
        if isinstance(output, dict):
            events = Events.from_clips(output)
            output = Output(events=events, operating_points=[events])
        return evaluate(truth, output, {"metric": metric}, **options)["metric"]

    return compute_score


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Runs the command in this process, and gives its output. A failure raises SystemExit."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["harness", *map(str, arguments)])
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr()

    return run
