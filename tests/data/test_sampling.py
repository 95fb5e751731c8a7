from collections import Counter
from pathlib import Path

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.audio import AudioFile
from harness.data.dataset import Recording, Split
from harness.data.windows.sampling import build_samplers
from harness.data.windows.time_grid import TimeGrid
from harness.data.windows.window_dataset import WindowDataset
from harness.tables import Event

GRID = TimeGrid(sample_rate=1000, frame_samples=10, window_samples=1000, window_frames=100)


class ZeroFeatures:
    def read(self, indices):
        return torch.zeros(len(indices), GRID.window_frames, 1)


def make_recording(seconds=1, **labels):
    return Recording("a.wav", AudioFile(Path("a.wav"), seconds), "hash", **labels)


def make_windows(*recordings, **options):
    return WindowDataset(
        Split("split", recordings), ("a", "b"), GRID, {"main": ZeroFeatures()}, **options
    )


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(60, 120)), min_size=1, max_size=6),
    st.integers(1, 3),
)
def test_min_gap_keeps_touching_events_separate(gaps_and_durations_ms, min_gap_frames):
    times = (np.cumsum(gaps_and_durations_ms) / 1000).reshape(-1, 2).tolist()
    recording = make_recording(events=tuple(Event(*span, "a") for span in times))
    frames = make_windows(recording, min_gap_frames=min_gap_frames).load_batch([0]).frames[0, :, 0]
    edges = np.flatnonzero(np.diff(frames.numpy(), prepend=0, append=0)).reshape(-1, 2)
    assert len(edges) == len(times)
    assert (edges[1:, 0] - edges[:-1, 1] >= min_gap_frames).all()
    assert np.abs(edges - np.array(times) * 100).max() <= (min_gap_frames + 1) / 2 + 1e-6


def test_class_balance_repeats_windows_of_rare_classes():
    recordings = [make_recording(events=(Event(0.1, 0.5, label),)) for label in "a" * 9 + "b"]
    for class_balance, expected in [(0, 1), (0.5, 3), (1, 9)]:
        (sampler,) = build_samplers(make_windows(*recordings), range(10), 4, class_balance)
        assert Counter(sampler.window_indices) == {**dict.fromkeys(range(9), 1), 9: expected}


def test_tag_is_masked_only_in_recordings_of_several_windows():
    windows = make_windows(make_recording(1, tags=("a",)), make_recording(30, tags=("a",)))
    batch = windows.load_batch(range(len(windows.window_indices)))
    assert batch.tags.nonzero().tolist() == [[0, 0]]
    assert batch.tag_mask[:, 0].nonzero().tolist() == [[0]]
    assert batch.tag_mask[:, 1].all()


def test_sampler_draws_positives_from_windows_with_high_odds():
    windows = make_windows(make_recording(30, tags=("a",)), make_recording(30, tags=("b",)))
    windows.caches["main"].read = lambda indices: torch.tensor(indices)
    (sampler,) = build_samplers(windows, range(80), 40)
    odds = torch.zeros(80, 2)
    odds[7, 0] = odds[50, 1] = odds[8, 1] = 1
    batch = sampler.sample((0,), 0, odds)
    positives = (batch.tags * batch.tag_mask).nonzero().tolist()
    assert {(batch.features[row].item(), column) for row, column in positives} == {(7, 0), (50, 1)}


def test_tag_of_long_recording_follows_pseudo_labels():
    pseudo_labels = np.zeros((300, 2), np.float16)
    pseudo_labels[10:20, 0] = 1
    batch = make_windows(make_recording(3, tags=("a",)), pseudo_labels=pseudo_labels).load_batch(
        range(4)
    )
    assert batch.tags[:, 0].tolist() == [1, 0, 0, 0]
    assert batch.frame_mask.all()


def test_unknown_span_is_masked_except_under_labelled_events():
    unknown = (Event(0.1, 0.3, ""), Event(0.8, 0.9, "b"), Event(0.5, 0.6, "other"))
    batch = make_windows(
        make_recording(events=(Event(0.2, 0.4, "a"),), unknown=unknown)
    ).load_batch([0])
    masked = (~batch.frame_mask[0]).T
    assert masked[0].nonzero().flatten().tolist() == [*range(10, 20)]
    assert masked[1].nonzero().flatten().tolist() == [*range(10, 30), *range(80, 90)]
