"""Divides labelled audio into a training and a held-out split, by whole groups or by time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from harness.data.dataset import Recording, Split
from harness.data.splits.holdout import select_holdout_groups

SHARE_TOLERANCE = 0.5
"""Whole groups are used if their share is within this relative error of the requested share."""
BLOCK_COUNT = 20
MIN_BLOCK_SECONDS = 10.0
GAP_RATIO = 0.1
"""The gap between a held-out and a training span, relative to the length of a block."""
GAP_LIMITS_SECONDS = (2.0, 30.0)


class Partition(NamedTuple):
    training: tuple[Recording, ...]
    held_out: tuple[Recording, ...]
    gap_seconds: float = 0.0
    """Positive if recordings were split by time."""


def partition_split(split: Split, share: float, seed: object) -> Partition:
    """Hold out about `share` of the duration of `split`. `held_out` is empty if that is impossible.

    Recordings are split by time only if whole groups miss the share.
    """
    groups = select_holdout_groups(split, share, seed)
    whole = Partition(
        tuple(recording for recording in split if recording.group not in groups),
        tuple(recording for recording in split if recording.group in groups),
    )
    total_seconds = sum(split.durations)
    actual_share = sum(recording.audio.duration for recording in whole.held_out) / total_seconds
    if abs(actual_share - share) <= SHARE_TOLERANCE * share:
        return whole
    block_seconds = max(MIN_BLOCK_SECONDS, total_seconds / BLOCK_COUNT)
    by_time = _partition_by_time(split, share, seed, block_seconds)
    return by_time if by_time and by_time.held_out else whole


def _partition_by_time(
    split: Split, share: float, seed: object, block_seconds: float
) -> Partition | None:
    """Return None if no recording can be cut into blocks of `block_seconds`."""
    edges = [_place_block_edges(recording, block_seconds) for recording in split]
    if all(len(times) == 2 for times in edges):
        return None
    blocks = [
        [_crop_block(recording, start, end) for start, end in pairwise(times)]
        for recording, times in zip(split, edges, strict=True)
    ]
    all_blocks = Split(split.name, tuple(block for row in blocks for block in row))
    groups = select_holdout_groups(all_blocks, share, seed)
    gap_seconds = round(float(np.clip(GAP_RATIO * block_seconds, *GAP_LIMITS_SECONDS)), 1)
    training, held_out = [], []
    for recording, times, row in zip(split, edges, blocks, strict=True):
        for start, end, is_held_out in _merge_blocks(times, [b.group in groups for b in row]):
            if is_held_out:
                held_out.append(_crop_block(recording, start, end))
                continue
            trimmed_start = start + gap_seconds if start else start
            trimmed_end = end - gap_seconds if end < recording.audio.duration else end
            training.append(_crop_block(recording, trimmed_start, trimmed_end))
    return Partition(tuple(training), tuple(held_out), gap_seconds)


def _place_block_edges(recording: Recording, block_seconds: float) -> list[float]:
    """Return the edges of the recording's blocks in seconds, from 0 to its duration."""
    duration = recording.audio.duration
    # A tag has no time, and a site must stay whole.
    if recording.events is None or recording.site is not None:
        return [0.0, duration]
    block_count = max(1, int(duration / block_seconds))
    bounds = np.array([(event.onset, event.offset) for event in recording.events]).reshape(-1, 2)
    times = [round(index * duration / block_count, 1) for index in range(1, block_count)]
    return [0.0, *(_avoid_events(time, bounds, block_seconds / 4) for time in times), duration]


def _avoid_events(time: float, bounds: np.ndarray, max_shift: float) -> float:
    """Return the time nearest to `time` that cuts none of the events `bounds` [events, 2].

    If there is none within `max_shift` seconds, return `time`.
    """
    onsets, offsets = np.sort(bounds, axis=0).T
    candidates = np.append(time, bounds[np.abs(bounds - time) <= max_shift])
    active_counts = onsets.searchsorted(candidates) - offsets.searchsorted(candidates, "right")
    free_times = candidates[active_counts <= 0]
    return float(free_times[np.abs(free_times - time).argmin()]) if len(free_times) else time


def _merge_blocks(edges: list[float], flags: list[bool]) -> Iterator[tuple[float, float, bool]]:
    """Yield (start, end, flag) for each run of adjacent blocks with the same flag."""
    for flag, run in groupby(range(len(flags)), flags.__getitem__):
        indices = list(run)
        yield edges[indices[0]], edges[indices[-1] + 1], flag


def _crop_block(recording: Recording, start: float, end: float) -> Recording:
    if (start, end) == (0, recording.audio.duration):
        return recording
    return replace(recording.crop(start, end), is_time_block=True)
