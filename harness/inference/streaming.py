"""Events from audio of unknown length, in constant memory. This module does not import torch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.audio import AudioError, Samples, convert_blocks
from harness.decoding import RawScores
from harness.inference.detections import CONFIDENCE_DECIMALS, Detection
from harness.inference.operating_points import OperatingPoint
from harness.scoring import FrameScores

if TYPE_CHECKING:
    from harness.inference.base import BaseDetector

MAX_CHANNELS = 64
"""A block with more channels is rejected, because its axes are probably swapped."""
MAX_BLOCK_SAMPLES = 1 << 18
"""Longer blocks are split, because each window copies all buffered samples."""
HISTORY_FRAMES = 1024
"""How many frames the decoder sees at once, besides its context on both sides."""


class _Chunk(NamedTuple):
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


def detect_stream(
    detector: "BaseDetector",
    blocks: Iterable[ArrayLike],
    sample_rate: float,
    channel: int | None,
    point: OperatingPoint,
) -> Iterator[Detection]:
    """Yield each event once it is final. The parameters are those of `BaseDetector.stream`."""
    if not sample_rate > 0:
        raise AudioError(f"sample_rate must be positive; got {sample_rate}.")
    if isinstance(blocks, np.ndarray) and blocks.ndim == 2 and blocks.shape[1] <= MAX_CHANNELS:
        # Iterating over [samples, channels] would yield each sample's channels as a mono block.
        raise AudioError(
            f"`blocks` must be an iterable of arrays; got one array of shape {blocks.shape}. "
            "Pass `[samples]` to stream one array."
        )
    mono_blocks = convert_blocks(
        _normalize_blocks(blocks), sample_rate, detector.grid.sample_rate, channel, "The stream"
    )
    decoder = _StreamDecoder(detector, point)
    for chunk in _predict_chunks(detector, mono_blocks):
        yield from decoder.decode(chunk)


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
        full_scale = 1 if array.dtype.kind == "f" else np.iinfo(array.dtype).max + 1
        for start in range(0, len(array), MAX_BLOCK_SAMPLES):
            samples = array[start : start + MAX_BLOCK_SAMPLES]
            yield samples.astype(np.float32) / np.float32(full_scale)


def _predict_chunks(detector: "BaseDetector", blocks: Iterable[Samples]) -> Iterator[_Chunk]:
    """Cut and stitch like `TimeGrid` with `fixed_hop`, one window at a time."""
    grid = detector.grid
    hop, fade = grid.window_hop, grid.fade
    # The weighted sums of the `window_frames` frames from `next_frame` on.
    total = np.zeros((grid.window_frames, 2 * len(detector.classes)))
    weight = np.zeros((grid.window_frames, 1))
    next_frame = 0
    # The audio from the start of the previous window on, because the last window may start there.
    buffered: list[Samples] = []
    first_sample = sample_count = 0

    for block in chain(blocks, [None]):
        has_ended = block is None
        if block is not None:
            buffered.append(block)
            sample_count += len(block)
        duration = sample_count / grid.sample_rate
        frame_count = grid.frame_count(duration)
        while sample_count:
            is_last = frame_count <= next_frame + grid.window_frames
            is_complete = sample_count >= next_frame * grid.frame_samples + grid.window_samples
            if not has_ended and (is_last or not is_complete):
                break
            start = max(0, frame_count - grid.window_frames) if is_last else next_frame
            samples = np.concatenate(buffered)[start * grid.frame_samples - first_sample :]
            buffered, first_sample = [samples], start * grid.frame_samples
            window = grid.prepare_window(samples[: grid.window_samples])
            weighted = fade * detector.predict_window(window, duration)
            final_count = next_frame - start  # frames of this window that were already yielded
            total[: len(total) - final_count] += weighted[final_count:]
            weight[: len(total) - final_count] += fade[final_count:]
            length = frame_count - next_frame if is_last else hop
            values = (total[:length] / weight[:length]).astype(np.float32)
            yield _Chunk(values, duration if is_last else None)
            if is_last:
                return
            total, weight = (np.pad(sums[hop:], ((0, hop), (0, 0))) for sums in (total, weight))
            next_frame += hop


class _StreamDecoder:
    """Applies the detector's decoder to the most recent frames after each chunk."""

    def __init__(self, detector: "BaseDetector", point: OperatingPoint) -> None:
        self.detector, self.point = detector, point
        self.history = np.zeros((0, 2 * len(detector.classes)), np.float32)
        self.first_frame = 0
        """The index in the stream of `history[0]`."""
        self.undecided_from = np.zeros(len(point.thresholds), np.int64)
        """For each class, the first frame that may still become part of an event."""
        self.open_runs: dict[int, _Run] = {}
        """By class index, the start of an event that is longer than the history."""

    def decode(self, chunk: _Chunk) -> list[Detection]:
        """Return the events that `chunk` makes final, sorted by offset."""
        self.history = np.concatenate([self.history, chunk.values])
        context = self.detector.decoder.context_frames
        stop = self.first_frame + len(self.history)
        times = self.detector.grid.frame_seconds * np.arange(len(self.history) + 1)
        processed = self.detector.decode({"": RawScores.from_columns(self.history, times)})
        scores = self.point.select_classes(processed).frames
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

    def _to_detection(self, class_index: int, run: _Run, duration: float | None) -> Detection:
        times = np.array([run.start, run.stop]) * self.detector.grid.frame_seconds
        onset, offset = np.minimum(times, duration or np.inf).round(6).tolist()
        confidence = round(run.score_sum / (run.stop - run.start), CONFIDENCE_DECIMALS)
        return Detection(onset, offset, list(self.point.thresholds)[class_index], confidence)
