"""Converts between seconds, output frames and windows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.audio.conditioning import remove_dc_offset
from harness.audio.reader import Samples

WINDOW_OVERLAP = 0.25


@dataclass(frozen=True)
class TimeGrid:
    """A model's output frames and input windows. Durations and times are in seconds.

    Output frame k covers [k, k + 1) * `frame_seconds`. The fields are keys of `model.json`.
    """

    sample_rate: int
    frame_samples: int
    """Samples per output frame: the features' hop length times the model's stride."""
    window_samples: int
    window_frames: int
    fixed_hop: bool = False
    """If true, windows start every `window_hop` frames, as in a stream, and the last one ends with
    the recording. If false, as in models of format 1, they are evenly spaced."""

    @property
    def frame_seconds(self) -> float:
        return self.frame_samples / self.sample_rate

    @property
    def window_hop(self) -> int:
        """The maximum number of frames between the starts of consecutive windows."""
        return max(1, int(self.window_frames * (1 - WINDOW_OVERLAP)))

    @property
    def fade(self) -> NDArray[np.float64]:
        """Cross-fade weights [window_frames, 1], largest where a frame has the most context."""
        ramp = np.arange(1, self.window_frames + 1, dtype=np.float64)
        return np.minimum(ramp, ramp[::-1])[:, None]

    def count_frames(self, duration: float) -> int:
        """Return the number of output frames of a recording."""
        sample_count = round(duration * self.sample_rate)
        count = max(1, round(sample_count / self.frame_samples))
        return min(count, self.window_frames) if sample_count <= self.window_samples else count

    def get_boundaries(self, duration: float) -> NDArray[np.float64]:
        """Return the frame edges [frames + 1], rounded so that they round-trip through text."""
        edges = np.arange(self.count_frames(duration) + 1) * self.frame_seconds
        return np.minimum(edges, duration).round(6)

    def get_frame_span(self, onset: float, offset: float) -> tuple[int, int]:
        """Return the (start, stop) range of frames whose centres lie in an event.

        An event that contains no frame's centre gets the frame that contains its own.
        """
        start, stop = (math.ceil(time / self.frame_seconds - 0.5) for time in (onset, offset))
        if stop > start:
            return start, stop
        centre_frame = int((onset + offset) / 2 / self.frame_seconds)
        return centre_frame, centre_frame + 1

    def map_frames(self, other: "TimeGrid", duration: float) -> NDArray[np.intp]:
        """Return, for each frame of this grid, the frame of `other` that contains its centre."""
        centres = (np.arange(self.count_frames(duration)) + 0.5) * self.frame_seconds
        frames = (centres / other.frame_seconds).astype(np.intp)
        return np.minimum(frames, other.count_frames(duration) - 1)

    def count_windows(self, frame_count: int) -> int:
        """Return the number of overlapping windows that cover `frame_count` frames."""
        return 1 + math.ceil(max(0, frame_count - self.window_frames) / self.window_hop)

    def get_window_span(self, index: int, frame_count: int) -> tuple[int, int]:
        """Return the first frame of window `index`, and the frame before which it finalizes scores.

        With `fixed_hop`, both depend on `frame_count` only for the last window, so a stream can
        compute them before it ends. That window overlaps final frames, and leaves them unchanged.
        """
        last_start = max(0, frame_count - self.window_frames)
        hop_count = self.count_windows(frame_count) - 1
        if index == hop_count:
            return last_start, frame_count
        if self.fixed_hop:
            return index * self.window_hop, (index + 1) * self.window_hop
        return index * last_start // hop_count, (index + 1) * last_start // hop_count

    def get_window_starts(self, duration: float) -> list[int]:
        """Return the first frame of each window of a recording."""
        frame_count = self.count_frames(duration)
        indices = range(self.count_windows(frame_count))
        return [self.get_window_span(index, frame_count)[0] for index in indices]

    def prepare_window(self, samples: Samples) -> Samples:
        """Remove any DC offset from one window's `samples`, and pad them to [window_samples].

        Samples that leave output frames empty are mirrored, since models detect events in the step
        from background noise to digital silence. A remainder within a frame is filled with zeros.
        """
        samples = remove_dc_offset(samples)
        if len(samples) == self.window_samples:
            return samples.copy()  # windows overlap, and a plugin may edit one in place
        padding = (0, self.window_samples - len(samples))
        if len(samples) and len(samples) < (self.window_frames - 0.5) * self.frame_samples:
            return np.pad(samples, padding, "reflect")
        return np.pad(samples, padding)

    def cut(self, blocks: Iterator[Samples], duration: float) -> Iterator[Samples]:
        """Yield the prepared windows of a recording that arrives as mono `blocks` of any size."""
        buffer, buffer_start = np.zeros(0, np.float32), 0
        for start_frame in self.get_window_starts(duration):
            start = start_frame * self.frame_samples
            while buffer_start + len(buffer) < start + self.window_samples:
                block = next(blocks, None)
                if block is None:
                    break
                buffer = np.concatenate([buffer, block]) if len(buffer) else block
            buffer, buffer_start = buffer[start - buffer_start :], start
            yield self.prepare_window(buffer[: self.window_samples])

    def stitch(
        self, windows: Iterable[NDArray[np.float32]], duration: float, column_count: int
    ) -> NDArray[np.float32]:
        """Cross-fade `windows`, each [window_frames, column_count], into [frames, column_count]."""
        frame_count, cross_fade = self.count_frames(duration), CrossFade(self, column_count)
        stitched = np.zeros((frame_count, column_count), np.float32)
        for index, window in zip(range(self.count_windows(frame_count)), windows, strict=False):
            start, stop = self.get_window_span(index, frame_count)
            values = cross_fade.add_window(window, start, stop)
            stitched[stop - len(values) : stop] = values
        return stitched


class CrossFade:
    """The weighted mean of overlapping windows, in memory for one window."""

    def __init__(self, grid: TimeGrid, column_count: int) -> None:
        self.fade, self.final_count = grid.fade, 0
        # The sums over earlier windows, for the frames from `final_count` on.
        self.total, self.weight = np.zeros((0, column_count)), np.zeros((0, 1))

    def add_window(self, window: NDArray[np.float32], start: int, stop: int) -> NDArray[np.float32]:
        """Add the next window with its `get_window_span`. Return the frames that become final."""
        skipped_count, length = self.final_count - start, stop - self.final_count
        weight = self.fade[skipped_count:].copy()
        total = weight * window[skipped_count:]
        total[: len(self.total)] += self.total
        weight[: len(self.weight)] += self.weight
        self.total, self.weight, self.final_count = total[length:], weight[length:], stop
        return (total[:length] / weight[:length]).astype(np.float32)
