"""The events of many recordings, in memory that does not grow with their length."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from harness.data.windows.time_grid import CrossFade
from harness.decoding import RawScores
from harness.inference.base import BaseDetector, WindowOutput
from harness.inference.operating_points import OperatingPoint
from harness.inference.streaming import CONFIDENCE_DECIMALS, Chunk, StreamDecoder
from harness.scoring import FrameScores
from harness.tables import Event

MAX_BLOCK_SCORES = 1 << 20
"""A recording with more frames times classes is decoded in blocks of about this size."""
MIN_BATCH_FRAMES = 4096
"""Short recordings are decoded together, because one by one is several times slower."""

ScoresCallback = Callable[[int, FrameScores], None]
"""Receives a recording's index and the next block of its decoded scores."""


def detect_events(
    detector: BaseDetector,
    point: OperatingPoint,
    windows: Iterable[WindowOutput],
    on_scores: ScoresCallback | None = None,
) -> Iterator[tuple[int, list[Event]]]:
    """Yield each recording's index and sorted events, from the output of `predict_windows`.

    The events of a recording whose reading failed midway are incomplete.
    """
    batch: dict[str, RawScores] = {}
    score_count = frame_count = 0
    for (index, duration), outputs in groupby(windows, lambda window: window[:2]):
        recording_frames = detector.grid.count_frames(duration)
        is_long = recording_frames * len(detector.classes) > MAX_BLOCK_SCORES
        if not is_long:
            batch[str(index)] = detector.stitch_windows((o.values for o in outputs), duration)
            frame_count += recording_frames
            score_count += recording_frames * len(detector.classes)
        if is_long or frame_count >= MIN_BATCH_FRAMES or score_count >= MAX_BLOCK_SCORES:
            yield from _decode_batch(detector, point, batch, on_scores)
            batch, score_count, frame_count = {}, 0, 0
        if is_long:
            decoder = StreamDecoder(
                detector.decoder, detector.classes, detector.grid.frame_seconds, point
            )
            events = []
            for chunk in _stitch_blocks(detector, outputs, duration):
                events += decoder.decode(chunk)
                scores = decoder.pop_scores(chunk.stream_duration) if on_scores else None
                if on_scores and scores:
                    on_scores(index, scores)
            yield index, sorted(events)
    yield from _decode_batch(detector, point, batch, on_scores)


def _decode_batch(
    detector: BaseDetector,
    point: OperatingPoint,
    batch: dict[str, RawScores],
    on_scores: ScoresCallback | None,
) -> Iterator[tuple[int, list[Event]]]:
    if not batch:
        return
    scores = point.select_classes(detector.decode(batch))
    events = scores.detect(point.thresholds)
    assert events.confidence is not None
    events = replace(events, confidence=events.confidence.astype(float).round(CONFIDENCE_DECIMALS))
    for position, (clip, clip_events) in enumerate(events.group_by_clip().items()):
        if on_scores:
            values, boundaries = scores.values[position], scores.boundaries[position]
            on_scores(int(clip), FrameScores([clip], scores.classes, [values], [boundaries]))
        yield int(clip), sorted(clip_events)


def _stitch_blocks(
    detector: BaseDetector, outputs: Iterable[WindowOutput], duration: float
) -> Iterator[Chunk]:
    grid, class_count = detector.grid, len(detector.classes)
    frame_count, cross_fade = grid.count_frames(duration), CrossFade(grid, 2 * class_count)
    parts, block_start = [], 0
    for index, output in enumerate(outputs):
        start, stop = grid.get_window_span(index, frame_count)
        parts.append(cross_fade.add_window(output.values, start, stop))
        if stop == frame_count or (stop - block_start) * class_count >= MAX_BLOCK_SCORES:
            yield Chunk(np.concatenate(parts), duration if stop == frame_count else None)
            parts, block_start = [], stop
