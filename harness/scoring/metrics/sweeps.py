"""The distinct detections of one class over a range of thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.scoring.arrays import Floats, Indices, find_run_ends, find_run_starts
from harness.scoring.frame_scores import FrameScores
from harness.scoring.spans import Spans
from harness.tables import Events


class ThresholdSweep(NamedTuple):
    """Operating points are levels from 1 up. A detection exists where `bottom < level <= top`."""

    spans: Spans
    top: Indices
    bottom: Indices


def sweep_points(points: Sequence[Events]) -> list[ThresholdSweep]:
    """Return one sweep per class, whose level i + 1 has the events of `points[i]` in order."""
    level = np.repeat(np.arange(len(points)) + 1, [len(point) for point in points])
    clip, label, onset, offset = (
        np.concatenate([getattr(point, name) for point in points])
        for name in ("clip", "label", "onset", "offset")
    )
    # NumPy sorts 16-bit keys by radix, in linear time.
    order = np.argsort(label.astype(np.uint16), kind="stable")
    splits = np.searchsorted(label[order], np.arange(1, len(points[0].classes)))
    return [
        ThresholdSweep(Spans(clip[rows], onset[rows], offset[rows]), level[rows], level[rows] - 1)
        for rows in np.split(order, splits)
    ]


def sweep_scores(
    scores: FrameScores, column: Floats, min_threshold: float, thresholds: Floats | None
) -> ThresholdSweep:
    """Return the distinct detections in one class's frame scores `column` [frames].

    `thresholds` is ascending, or None for every threshold; those below `min_threshold` are skipped.
    A detection is a run of frames between two lower ones. It appears at its minimum score and is
    absorbed at the higher of its two neighbours' scores, so there is at most one per frame.
    """
    if thresholds is not None:
        thresholds = thresholds[thresholds >= min_threshold]
        min_threshold = thresholds[0] if len(thresholds) else np.inf
    frames = np.flatnonzero(column > min_threshold)
    if thresholds is None:
        levels = np.unique(column[frames], return_inverse=True)[1] + 1
    else:
        levels = np.searchsorted(thresholds, column[frames], side="left")

    # Concatenate the runs above min_threshold, with a zero before and after each.
    runs = scores.get_run_ids(frames)
    lengths = find_run_ends(runs) - find_run_starts(runs) + 1
    padded_indices = np.arange(len(frames)) + np.repeat(np.arange(len(lengths)) + 1, lengths)
    padded_levels = np.zeros(len(frames) + len(lengths) + 1, dtype=np.int32)
    padded_levels[padded_indices] = levels

    minimum_indices, before, after = _find_run_bounds(
        padded_levels, padded_indices, int(lengths.max(initial=1))
    )
    padded_index, frame = padded_indices[minimum_indices], frames[minimum_indices]
    spans = Spans(
        scores.frame_clip[frame],
        scores.frame_onset[frame - (padded_index - before - 1)],
        scores.frame_offset[frame + (after - padded_index - 1)],
    )
    return ThresholdSweep(
        spans,
        levels[minimum_indices],
        np.maximum(padded_levels[before], padded_levels[after]).astype(np.intp),
    )


def _find_run_bounds(
    padded_levels: np.ndarray, padded_indices: Indices, max_run_length: int
) -> tuple[Indices, Indices, Indices]:
    """Return each distinct detection's last minimum and the nearest lower index on each side.

    This is a vectorized binary search over a sparse table of range minima.
    """
    minima = [padded_levels]
    while 2 ** len(minima) < max_run_length:
        stride, previous_table = 2 ** (len(minima) - 1), minima[-1]
        next_table = np.zeros_like(padded_levels)
        np.minimum(previous_table[:-stride], previous_table[stride:], out=next_table[:-stride])
        minima.append(next_table)
    strides = [(2**power, table) for power, table in enumerate(minima)][::-1]

    minimum_indices = np.flatnonzero(
        padded_levels[padded_indices] != padded_levels[padded_indices + 1]
    )
    minimum_levels = padded_levels[padded_indices[minimum_indices]]
    after = padded_indices[minimum_indices] + 1
    for stride, table in strides:
        after += (table.take(after) > minimum_levels) * stride
    distinct = np.flatnonzero(padded_levels[after] < minimum_levels)
    minimum_indices, minimum_levels = minimum_indices[distinct], minimum_levels[distinct]
    after = after[distinct]
    first = padded_indices[minimum_indices]
    for stride, table in strides:
        first -= (table.take(first - stride, mode="clip") >= minimum_levels) * stride
    return minimum_indices, first - 1, after
