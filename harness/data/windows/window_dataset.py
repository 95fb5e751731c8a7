"""A split as fixed-length windows, with their cached features and their targets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from harness.contracts import Batch
from harness.data.dataset import Split
from harness.data.windows.feature_cache import FeatureCache
from harness.data.windows.time_grid import TimeGrid
from harness.tables import Event

MAIN_FEATURES = "main"
"""The key of a stage's `features`, among those of its `extra_features`."""

FrameSpans = NDArray[np.int64]
"""Rows of (first frame, end frame, class column)."""


class WindowIndex(NamedTuple):
    recording: int
    start: int
    frames: int
    """The number of output frames that hold audio, not padding."""


class WindowDataset:
    """A split's windows, in the order of its feature caches."""

    def __init__(
        self,
        split: Split,
        classes: Sequence[str],
        grid: TimeGrid,
        caches: Mapping[str, FeatureCache],
        pseudo_labels: NDArray[np.float16] | None = None,
        min_gap_frames: int = 0,
    ) -> None:
        """`pseudo_labels` is [frames of all recordings, C].

        Consecutive events of one class are shortened to leave `min_gap_frames` between them.
        """
        self.split, self.grid, self.caches, self.pseudo_labels = split, grid, caches, pseudo_labels
        self.columns = {name: column for column, name in enumerate(classes)}
        self.window_indices: list[WindowIndex] = []
        self.recording_windows: list[range] = []
        """The indices of each recording's windows."""
        frame_counts = [grid.count_frames(duration) for duration in split.durations]
        self.first_frames = np.cumsum([0, *frame_counts])
        for recording_index, duration in enumerate(split.durations):
            first_window = len(self.window_indices)
            for start in grid.get_window_starts(duration):
                frame_count = min(grid.window_frames, frame_counts[recording_index] - start)
                self.window_indices.append(WindowIndex(recording_index, start, frame_count))
            self.recording_windows.append(range(first_window, len(self.window_indices)))
        self.events = [self._to_frame_spans(r.events or (), min_gap_frames) for r in split]
        self.unknown = [self._to_frame_spans(self._expand_unknown(r.unknown)) for r in split]
        self.rejected = [
            self._to_frame_spans(self._expand_unknown(r.rejected or ())) for r in split
        ]

    def _expand_unknown(self, spans: Sequence[Event]) -> list[Event]:
        """Return `spans` with each empty label replaced by every class."""
        return [
            replace(span, event_label=name)
            for span in spans
            for name in self.columns
            if span.event_label in ("", name)
        ]

    def _to_frame_spans(self, events: Sequence[Event], min_gap_frames: int = 0) -> FrameSpans:
        spans: list[list[int]] = []
        previous_by_label: dict[str, tuple[float, list[int]]] = {}
        for event in sorted(events):
            onset, offset, label = event.onset, event.offset, event.event_label
            span = [*self.grid.get_frame_span(onset, offset), self.columns[label]]
            if min_gap_frames and label in previous_by_label:
                previous_offset, previous = previous_by_label[label]
                gap_centre = (previous_offset + onset) / 2 / self.grid.frame_seconds
                gap_start = round(gap_centre - min_gap_frames / 2)
                # Both events keep at least one frame.
                previous[1] = max(previous[0] + 1, min(previous[1], gap_start))
                span[0] = min(span[1] - 1, max(span[0], gap_start + min_gap_frames))
            previous_by_label[label] = offset, span
            spans.append(span)
        return np.array(spans, dtype=np.int64).reshape(-1, 3)

    def get_group_windows(self, groups: set[str], inside: bool = True) -> list[int]:
        """Return the windows whose recording's group is in `groups`, or else not in it.

        Of reviewed recordings, only the windows that hold a verdict are returned.
        """
        is_selected = [(recording.group in groups) == inside for recording in self.split]
        return [
            index
            for index, window in enumerate(self.window_indices)
            if is_selected[window.recording] and self._has_targets(index)
        ]

    def _has_targets(self, index: int) -> bool:
        recording = self.split.recordings[self.window_indices[index].recording]
        if recording.rejected is None or self.pseudo_labels is not None:
            return True
        return self.has_events(index) or len(self._crop_spans(self.rejected, index)) > 0

    def _crop_spans(self, spans: Sequence[FrameSpans], index: int) -> FrameSpans:
        """Return the rows of its recording's `spans` in window `index`, relative to its start."""
        recording_index, start, frame_count = self.window_indices[index]
        rows = spans[recording_index]
        rows = rows[(rows[:, 1] > start) & (rows[:, 0] < start + frame_count)]
        return np.column_stack([(rows[:, :2] - start).clip(0, frame_count), rows[:, 2]])

    def _get_tag_columns(self, index: int) -> list[int]:
        recording = self.split.recordings[self.window_indices[index].recording]
        return [self.columns[tag] for tag in recording.tags or ()]

    def get_class_columns(self, index: int) -> list[int]:
        """Return the classes of the events in window `index`, and of its recording's tags."""
        event_columns = self._crop_spans(self.events, index)[:, 2].tolist()
        return sorted({*event_columns, *self._get_tag_columns(index)})

    def has_events(self, index: int) -> bool:
        return bool(self.get_class_columns(index))

    def get_ambiguous_tags(self, index: int) -> list[int]:
        """Return the tags that hold for the recording of window `index`, but maybe not for it."""
        window_count = len(self.recording_windows[self.window_indices[index].recording])
        return self._get_tag_columns(index) if window_count > 1 else []

    def load_batch(self, indices: Sequence[int]) -> Batch:
        """Return the windows `indices` with their targets.

        An ambiguous tag follows the window's pseudo-labels. Without them, it is masked.
        """
        batch_size, class_count = len(indices), len(self.columns)
        frames = np.zeros((batch_size, self.grid.window_frames, class_count), np.float32)
        unknown = np.zeros(frames.shape, bool)
        tags = np.zeros((batch_size, class_count), np.float32)
        valid = np.zeros(frames.shape[:2], bool)
        annotated = np.ones(tags.shape, bool)
        for row, index in enumerate(indices):
            recording_index, start, frame_count = self.window_indices[index]
            recording = self.split.recordings[recording_index]
            valid[row, :frame_count] = True
            if recording.annotated is not None:
                annotated[row] = [name in recording.annotated for name in self.columns]
            tags[row, self._get_tag_columns(index)] = 1
            ambiguous_tags = self.get_ambiguous_tags(index)
            if self.pseudo_labels is not None:
                first = self.first_frames[recording_index] + start
                frames[row, :frame_count] = self.pseudo_labels[first : first + frame_count]
                tags[row, ambiguous_tags] = frames[row].max(axis=0)[ambiguous_tags]
                continue
            tags[row, ambiguous_tags] = annotated[row, ambiguous_tags] = False
            for first, end, column in self._crop_spans(self.events, index):
                frames[row, first:end, column] = 1
            for first, end, column in self._crop_spans(self.unknown, index):
                unknown[row, first:end, column] = True
        is_pseudo = self.pseudo_labels is not None
        features = {name: cache.read(indices) for name, cache in self.caches.items()}
        return Batch(
            features=features.pop(MAIN_FEATURES),
            frames=torch.from_numpy(frames),
            tags=torch.from_numpy(tags),
            has_frames=torch.full((batch_size,), is_pseudo or self.split.has_events),
            has_tags=torch.full((batch_size,), self.split.recordings[0].tags is not None),
            is_pseudo=torch.full((batch_size,), is_pseudo),
            valid=torch.from_numpy(valid),
            annotated=torch.from_numpy(annotated),
            extras=features,
            # A labelled event inside an unknown span still counts.
            unknown=torch.from_numpy(unknown & (frames == 0)),
        )
