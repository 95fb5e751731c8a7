"""Events from audio of unknown length, in constant memory. This module does not import torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.audio import AudioError, Samples, convert_blocks
from harness.audio.conditioning import find_full_scale
from harness.data.windows.time_grid import CrossFade, TimeGrid
from harness.decoding import Decoder, RawScores
from harness.inference.operating_points import OperatingPoint
from harness.scoring import FrameScores
from harness.tables import Event

CONFIDENCE_DECIMALS = 4
MAX_CHANNELS = 64
"""A block with more channels is rejected, because its axes are probably swapped."""
MAX_BLOCK_SAMPLES = 1 << 18
"""Longer blocks are split, because each window copies all buffered samples."""
HISTORY_FRAMES = 1024
"""How many frames the decoder sees at once, besides its context on both sides."""


class Chunk(NamedTuple):
    """The next frames of a stream, which no later window changes."""

    values: NDArray[np.float32]
    """[frames, 2C] frame and clip probabilities"""
    stream_duration: float | None
    """The duration of the stream in seconds. It is None except in the last chunk."""


@dataclass
class _Run:
    """Consecutive frames above a class's threshold, indexed from the start of the stream."""

    start: int
    stop: int
    score_sum: float


def convert_stream(
    blocks: Iterable[ArrayLike], sample_rate: float, target_rate: int, channel: int | None
) -> Iterator[Samples]:
    """Validate the arguments of `BaseDetector.stream`, and return mono blocks at `target_rate`."""
    if not sample_rate > 0:
        raise AudioError(f"sample_rate must be positive; got {sample_rate}.")
    if isinstance(blocks, np.ndarray) and blocks.ndim == 2 and blocks.shape[1] <= MAX_CHANNELS:
        # Iterating over [samples, channels] would yield each sample's channels as a mono block.
        raise AudioError(
            f"`blocks` must be an iterable of arrays; got one array of shape {blocks.shape}. "
            "Pass `[samples]` to stream one array."
        )
    normalized = _normalize_blocks(blocks)
    return convert_blocks(normalized, sample_rate, target_rate, channel, "The stream")


def _normalize_blocks(blocks: Iterable[ArrayLike]) -> Iterator[Samples]:
    """Yield float32 copies [samples, channels], so that the caller may reuse its arrays."""
    channel_count = None
    for block in blocks:
        array = np.asarray(block)
        if not array.size:
            continue
        if array.ndim == 1:
            array = array[:, None]
        if array.ndim != 2 or array.shape[1] > MAX_CHANNELS or array.dtype.kind not in "fi":
            raise AudioError(
                "Each block must be floats or signed integers of shape [samples] or [samples, "
                f"channels], with at most {MAX_CHANNELS} channels; got {array.dtype} of shape "
                f"{array.shape}."
            )
        if channel_count not in (None, array.shape[1]):
            raise AudioError(
                f"The stream changed from {channel_count} to {array.shape[1]} channels."
            )
        channel_count = array.shape[1]
        full_scale = find_full_scale(array)
        for start in range(0, len(array), MAX_BLOCK_SAMPLES):
            samples = array[start : start + MAX_BLOCK_SAMPLES]
            yield samples.astype(np.float32) / np.float32(full_scale)


def predict_chunks(
    blocks: Iterable[Samples],
    grid: TimeGrid,
    predict_window: Callable[[Samples, float], NDArray[np.float32]],
    class_count: int,
) -> Iterator[Chunk]:
    """Predict each window of the mono `blocks` as soon as its samples and its span are known."""
    grid = replace(grid, fixed_hop=True)  # even spacing would need the duration in advance
    cross_fade = CrossFade(grid, 2 * class_count)
    # The audio from the start of the previous window on, because the last window may start there.
    buffered: list[Samples] = []
    first_sample = sample_count = window_index = 0

    for block in chain(blocks, [None]):
        if block is not None:
            buffered.append(block)
            sample_count += len(block)
        duration = sample_count / grid.sample_rate
        frame_count = grid.count_frames(duration)
        while sample_count and window_index < grid.count_windows(frame_count):
            start, stop = grid.get_window_span(window_index, frame_count)
            start_sample, is_last = start * grid.frame_samples, stop == frame_count
            if block is not None and (is_last or sample_count < start_sample + grid.window_samples):
                break
            samples = np.concatenate(buffered)[start_sample - first_sample :]
            buffered, first_sample = [samples], start_sample
            window = predict_window(grid.prepare_window(samples[: grid.window_samples]), duration)
            yield Chunk(cross_fade.add_window(window, start, stop), duration if is_last else None)
            window_index += 1


class StreamDecoder:
    """Applies a decoder to the most recent frames after each chunk."""

    def __init__(
        self, decoder: Decoder, classes: Sequence[str], frame_seconds: float, point: OperatingPoint
    ) -> None:
        self.decoder, self.frame_seconds, self.point = decoder, frame_seconds, point
        self.columns = [classes.index(name) for name in point.thresholds]
        self.history = np.zeros((0, 2 * len(classes)), np.float32)
        self.first_frame = 0
        """The index in the stream of `history[0]`."""
        self.undecided_from = np.zeros(len(point.thresholds), np.int64)
        """For each class, the first frame that may still become part of an event."""
        self.open_runs: dict[int, _Run] = {}
        """By class index, the start of an event that is longer than the history."""
        self.scores = np.zeros((0, len(self.columns)), np.float32)
        """The decoded scores of the latest frames, up to the end of `history`."""
        self.popped_count = 0

    def decode(self, chunk: Chunk) -> list[Event]:
        """Return the events that `chunk` makes final, sorted by offset."""
        self.history = np.concatenate([self.history, chunk.values])
        context = self.decoder.context_frames
        stop = self.first_frame + len(self.history)
        times = self.frame_seconds * np.arange(len(self.history) + 1)
        scores = self.decoder.process(RawScores.from_columns(self.history, times))[:, self.columns]
        self.scores = scores
        kept_from = max(self.first_frame, stop - HISTORY_FRAMES - 2 * context)
        # Earlier frames will have too little context to their left to be decoded again.
        decodable_from = kept_from + context if kept_from else 0

        detections = []
        for class_index, run in self._find_runs(scores):
            if chunk.stream_duration is not None or run.stop + context < stop:
                detections.append(self._to_detection(class_index, run, chunk.stream_duration))
                self.undecided_from[class_index] = run.stop
            elif run.start < decodable_from:
                rest = slice(decodable_from - self.first_frame, run.stop - self.first_frame)
                score_sum = run.score_sum - scores[rest, class_index].sum(dtype=np.float64)
                self.open_runs[class_index] = _Run(run.start, decodable_from, float(score_sum))
        self.undecided_from = np.maximum(self.undecided_from, decodable_from)
        self.history, self.first_frame = self.history[kept_from - self.first_frame :], kept_from
        return sorted(detections, key=lambda detection: (detection.offset, detection))

    def pop_scores(self, duration: float | None) -> FrameScores | None:
        """Return the next scores that have half the history to each side, or with the stream's
        `duration`, all the rest. Call it after every `decode`, or never."""
        frame_count = self.first_frame + len(self.history)
        held_count = 0 if duration else HISTORY_FRAMES // 2 + self.decoder.context_frames
        start, stop = self.popped_count, frame_count - held_count
        if stop <= start:
            return None
        self.popped_count = stop
        values = self.scores[start - frame_count :][: stop - start]
        times = np.minimum(np.arange(start, stop + 1) * self.frame_seconds, duration or np.inf)
        return FrameScores([""], list(self.point.thresholds), [values], [times.round(6)])

    def _find_runs(self, scores: NDArray[np.float32]) -> list[tuple[int, _Run]]:
        """Return the unreported runs with their class indices. Merge in and clear `open_runs`."""
        boundaries = np.arange(len(scores) + 1)  # as frame indices, which `detect` then returns
        is_undecided = self.first_frame + boundaries[:-1, None] >= self.undecided_from
        masked = np.where(is_undecided, scores, -np.inf)
        thresholds = self.point.thresholds
        events = FrameScores([""], list(thresholds), [masked], [boundaries]).detect(thresholds)
        assert events.confidence is not None
        runs = []
        columns = (events.label, events.onset, events.offset, events.confidence)
        for class_index, onset, offset, mean in zip(*map(np.ndarray.tolist, columns), strict=True):
            start, stop = self.first_frame + int(onset), self.first_frame + int(offset)
            run = _Run(start, stop, mean * (stop - start))
            if class_index in self.open_runs and self.open_runs[class_index].stop == start:
                earlier = self.open_runs.pop(class_index)
                run = _Run(earlier.start, stop, earlier.score_sum + run.score_sum)
            runs.append((class_index, run))
        ended_runs, self.open_runs = self.open_runs, {}
        return [*ended_runs.items(), *runs]

    def _to_detection(self, class_index: int, run: _Run, duration: float | None) -> Event:
        times = np.array([run.start, run.stop]) * self.frame_seconds
        onset, offset = np.minimum(times, duration or np.inf).round(6).tolist()
        confidence = round(run.score_sum / (run.stop - run.start), CONFIDENCE_DECIMALS)
        return Event(onset, offset, list(self.point.thresholds)[class_index], confidence)
