"""A system's score for every class in every frame."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.errors import HarnessError, format_truncated_list
from harness.scoring.arrays import Floats, Indices, find_run_ends, find_run_starts
from harness.tables import Events

if TYPE_CHECKING:
    import pandas as pd

Thresholds = ArrayLike | Mapping[str, float]
"""One threshold for all classes, or one per class, in class order or by name."""


class FrameScores:
    """Frame-level scores of several clips.

    `values[i]` is clip i's `[frames, classes]` array, and `boundaries[i]` its `frames + 1` frame
    boundaries in seconds. `frames` concatenates all clips: clip i has the rows
    `starts[i]:starts[i + 1]`. A single `[clips, frames, classes]` array is used without a copy.
    """

    def __init__(
        self,
        clips: Sequence[str],
        classes: Sequence[str],
        values: Sequence[NDArray[Any]] | NDArray[Any],
        boundaries: Sequence[ArrayLike] | NDArray[Any],
    ) -> None:
        self.clips, self.classes = tuple(clips), tuple(classes)
        self.boundaries: list[Floats] = [np.asarray(times, np.float64) for times in boundaries]
        self._check_shapes(values)
        lengths = [len(times) - 1 for times in self.boundaries]
        self.starts: Indices = np.cumsum([0, *lengths])
        concatenated = values if isinstance(values, np.ndarray) else np.concatenate(values)
        self.frames: NDArray[Any] = concatenated.reshape(self.starts[-1], len(self.classes))
        self.frame_clip = np.repeat(np.arange(len(lengths)), lengths)
        self.frame_onset = np.concatenate([times[:-1] for times in self.boundaries])
        self.frame_offset = np.concatenate([times[1:] for times in self.boundaries])
        self._check_values()

    @classmethod
    def from_array(
        cls, clips: Sequence[str], classes: Sequence[str], values: ArrayLike, frame_seconds: float
    ) -> Self:
        """Build from `values` [clips, frames, classes]; frame k starts at `k * frame_seconds`."""
        array = np.asarray(values)
        if array.ndim != 3:
            raise HarnessError(f"Scores must be [clips, frames, classes], not {list(array.shape)}.")
        # Without the rounding, 9 * 0.064 is 0.5760000000000001.
        boundaries = np.round(np.arange(array.shape[1] + 1) * frame_seconds, 9)
        return cls(clips, classes, array, [boundaries] * len(array))

    @classmethod
    def from_frames(cls, frames: Mapping[str, "pd.DataFrame"]) -> Self:
        """Build from sed_scores_eval's `{clip: data frame}` (onset, offset, class columns)."""
        columns = list(next(iter(frames.values())).columns) if frames else []
        classes = [name for name in columns if name not in ("onset", "offset")]
        values, boundaries = [], []
        for clip, frame in frames.items():
            if set(frame.columns) != {"onset", "offset", *classes}:
                raise HarnessError(
                    f"'{clip}' needs the columns onset, offset, {format_truncated_list(classes)}."
                )
            onset, offset = frame["onset"].to_numpy(), frame["offset"].to_numpy()
            if not np.allclose(onset[1:], offset[:-1], rtol=0, atol=1e-6):
                raise HarnessError(f"The frames of '{clip}' have gaps or overlaps.")
            values.append(frame[classes].to_numpy())
            boundaries.append(np.append(onset, offset[-1] if len(offset) else 0.0))
        return cls(list(frames), [str(name) for name in classes], values, boundaries)

    @cached_property
    def values(self) -> list[NDArray[Any]]:
        return np.split(self.frames, self.starts[1:-1])

    def to_frame(self) -> "pd.DataFrame":
        """Return one row per frame: `filename`, `onset`, `offset` and one column per class."""
        import pandas as pd

        filenames = np.array(self.clips, dtype=object)[self.frame_clip]
        times = {"filename": filenames, "onset": self.frame_onset, "offset": self.frame_offset}
        scores = pd.DataFrame(self.frames, columns=list(self.classes))
        return pd.concat([pd.DataFrame(times), scores], axis=1)

    def get_class_scores(self, label: int) -> Floats:
        """Return one class's scores [frames], as float64 so that thresholds are not rounded."""
        return self.frames[:, label].astype(np.float64)

    def max_per_clip(self, column: Floats) -> Floats:
        """Return `[clips]`: the maximum of `column` [frames] within each clip."""
        has_frames = np.diff(self.starts) > 0
        peaks = np.full(len(self.clips), -np.inf)
        peaks[has_frames] = np.maximum.reduceat(column, self.starts[:-1][has_frames])
        return peaks

    def get_run_ids(self, frames: Indices) -> Indices:
        """Return, for ascending frame indices, an ID shared by consecutive frames of one clip."""
        return frames - np.arange(len(frames)) + self.frame_clip[frames]

    def broadcast_thresholds(self, thresholds: Thresholds) -> Floats:
        """Return `thresholds` as an array `[classes]`."""
        if isinstance(thresholds, Mapping):
            missing = [name for name in self.classes if name not in thresholds]
            if missing:
                raise HarnessError(f"No threshold is given for {format_truncated_list(missing)}.")
            thresholds = [thresholds[name] for name in self.classes]
        array = np.asarray(thresholds, dtype=np.float64)
        if array.shape not in ((), (len(self.classes),)) or np.isnan(array).any():
            raise HarnessError(
                f"thresholds must be one number or {len(self.classes)} (one per class); "
                f"got {thresholds}."
            )
        return np.broadcast_to(array, len(self.classes))

    def detect(self, thresholds: Thresholds) -> Events:
        """Return each run of frames with `score > threshold`; its confidence is its mean score."""
        detections = []
        for label, threshold in enumerate(self.broadcast_thresholds(thresholds)):
            column = self.get_class_scores(label)
            active = np.flatnonzero(column > threshold)
            runs = self.get_run_ids(active)
            first, last = find_run_starts(runs), find_run_ends(runs)
            mean = np.add.reduceat(column[active], first) / (last - first + 1)
            detections.append((active[first], active[last], np.full(len(first), label), mean))
        first, last, labels, mean = map(np.concatenate, zip(*detections, strict=True))
        clip, onset = self.frame_clip[first], self.frame_onset[first]
        events = Events(
            self.clips, self.classes, clip, labels, onset, self.frame_offset[last], mean
        )
        return events.take(np.argsort(first, kind="stable"))

    def _check_shapes(self, values: Sequence[NDArray[Any]] | NDArray[Any]) -> None:
        for kind, names in (("clip", self.clips), ("class", self.classes)):
            if not names:
                raise HarnessError(f"Frame scores need at least one {kind}.")
            if len(set(names)) < len(names):
                repeated = Counter(names).most_common(1)[0][0]
                raise HarnessError(f"The frame scores name the {kind} '{repeated}' twice.")
        if not len(self.clips) == len(values) == len(self.boundaries):
            raise HarnessError(
                f"There are {len(self.clips)} clips, but scores for {len(values)} and boundaries "
                f"for {len(self.boundaries)}."
            )
        for clip, scores, times in zip(self.clips, values, self.boundaries, strict=True):
            if np.shape(scores) != (len(times) - 1, len(self.classes)):
                raise HarnessError(
                    f"The scores of '{clip}' have the shape {list(np.shape(scores))}, but there "
                    f"are {len(times) - 1} frames and {len(self.classes)} classes."
                )

    def _check_values(self) -> None:
        is_valid = (self.frame_onset >= 0) & (self.frame_offset > self.frame_onset)
        if not is_valid.all():
            clip = self.clips[self.frame_clip[is_valid.argmin()]]
            raise HarnessError(f"The frame boundaries of '{clip}' must be increasing and >= 0.")
        if np.isnan(self.frames.max(initial=0)):
            clip = self.clips[self.frame_clip[np.isnan(self.frames.max(axis=1)).argmax()]]
            raise HarnessError(f"The scores of '{clip}' contain NaN.")
