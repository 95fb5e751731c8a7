"""Cut a few long clips into blocks of time, so that the bootstrap has units to resample."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from harness.scoring.arrays import Floats, Indices
from harness.scoring.frame_scores import FrameScores
from harness.scoring.ground_truth import Truth
from harness.scoring.output import Output
from harness.tables import Events

MIN_CLIP_COUNT = 5
"""A test set with fewer clips is resampled in blocks of time."""
BLOCK_COUNT = 20
"""The number of blocks in the whole test set, unless they would be too short."""

_MIN_EVENT_LENGTHS_PER_BLOCK = 2
_CUT_SHIFTS = np.array(sorted(np.linspace(-0.45, 0.45, 31), key=abs))
"""Candidate positions of a cut, in block lengths from the regular position, nearest first."""
_CUT_MARGIN_SECONDS = 0.1


def split_into_blocks(truth: Truth, output: Output) -> tuple[Truth, Output]:
    """Return an aligned truth and output in which each block of time is a clip.

    The cuts depend only on `truth`, so the resamples of two outputs stay paired.
    """
    edges = _choose_block_edges(truth)
    block_clip = np.repeat(np.arange(len(edges)), [len(times) - 1 for times in edges])
    starts = np.concatenate([times[:-1] for times in edges])
    lengths = np.concatenate([np.diff(times) for times in edges])
    names = tuple(
        f"{truth.clips[clip]}@{start}" for clip, start in zip(block_clip, starts, strict=True)
    )

    def find_blocks(clip: Indices, onset: Floats, offset: Floats) -> Indices:
        """Return the block of each span's midpoint. Complex numbers sort by real part first."""
        midpoints = clip + 0.5j * (onset + offset)
        return np.searchsorted(block_clip + 1j * starts, midpoints, side="right") - 1

    def split_events(events: Events) -> Events:
        block = find_blocks(events.clip, events.onset, events.offset)
        onset, offset = (
            np.clip(times - starts[block], 0, lengths[block] if truth.durations else None)
            for times in (events.onset, events.offset)
        )
        return replace(events, clips=names, clip=block, onset=onset, offset=offset)

    def split_scores(scores: FrameScores) -> FrameScores:
        block = find_blocks(scores.frame_clip, scores.frame_onset, scores.frame_offset)
        values, boundaries = [], []
        for index, rows in enumerate(pairwise(np.searchsorted(block, np.arange(len(names) + 1)))):
            values.append(scores.frames[slice(*rows)])
            boundaries.append(np.append(0, scores.frame_offset[slice(*rows)] - starts[index]))
        return FrameScores(names, scores.classes, values, boundaries)

    block_truth = Truth(
        split_events(truth.events),
        None if truth.durations is None else dict(zip(names, lengths.tolist(), strict=True)),
        annotated={
            name: truth.annotated[truth.clips[clip]]
            for name, clip in zip(names, block_clip, strict=True)
            if truth.clips[clip] in truth.annotated
        },
        merge_overlaps=truth.merge_overlaps,
    )
    return block_truth, Output(
        None if output.scores is None else split_scores(output.scores),
        output.thresholds,
        split_events(output.events) if output.has_events else None,
        [split_events(point) for point in output.given_points],
    )


def _choose_block_edges(truth: Truth) -> list[Floats]:
    """Return each clip's block edges in seconds, placed where the fewest events are active."""
    events, clip_seconds = truth.events, truth.seconds
    if truth.durations is None:
        clip_seconds = np.zeros(len(truth.clips))
        np.maximum.at(clip_seconds, events.clip, events.offset)
    median_length = np.median(events.offset - events.onset) if len(events) else 0
    target_seconds = max(
        clip_seconds.sum() / BLOCK_COUNT, _MIN_EVENT_LENGTHS_PER_BLOCK * median_length, 1e-3
    )
    edges = []
    for clip, seconds in enumerate(clip_seconds):
        block_count = max(1, int(seconds / target_seconds))
        candidates = (np.arange(1, block_count)[:, None] + _CUT_SHIFTS) * seconds / block_count
        onsets = np.sort(events.onset[events.clip == clip]) - _CUT_MARGIN_SECONDS
        offsets = np.sort(events.offset[events.clip == clip]) + _CUT_MARGIN_SECONDS
        active_counts = np.searchsorted(onsets, candidates) - np.searchsorted(offsets, candidates)
        cuts = candidates[np.arange(len(candidates)), active_counts.argmin(axis=1)]
        edges.append(np.concatenate(([0], cuts, [seconds])))
    return edges
