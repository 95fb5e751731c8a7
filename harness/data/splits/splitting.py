"""Divides labelled audio into a training and a held-out split, and keeps earlier assignments."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.data.dataset import Recording, Split, merge_spans
from harness.data.splits import leaks
from harness.data.splits.holdout import select_holdout_groups
from harness.tables.parsing.limits import MAX_SECONDS

SHARE_TOLERANCE = 0.5
"""Whole groups are used if their share is within this relative error of the requested share."""
BLOCK_COUNT = 20
MIN_BLOCK_SECONDS = 10.0
GAP_RATIO = 0.1
"""The gap between a held-out and a training span, relative to the length of a block."""
GAP_LIMITS_SECONDS = (2.0, 30.0)


class Assignment(NamedTuple):
    """The held-out (start, end) seconds of a file or site. The rest trains, but for the gaps."""

    spans: tuple[tuple[float, float], ...] = ()
    gap_seconds: float = 0.0


TRAINING, HELD_OUT = Assignment(), Assignment(((0, MAX_SECONDS),))
LEFT_OUT = Assignment(((0, 0),), MAX_SECONDS)
"""For a file that shares audio with a held-out one: all of it is in the gap."""

Assignments = dict[str, Assignment]
"""By the result of `get_assignment_key`."""


def get_assignment_key(recording: Recording) -> str:
    """Return the site or, without one, the content hash."""
    return recording.site or recording.content_hash


def partition_split(
    split: Split,
    share: float,
    seed: object,
    assignments: Assignments,
    removed: Sequence[Recording] = (),
) -> tuple[list[Recording], list[Recording]]:
    """Return the training and the held-out recordings, which last about `share` of `split`.

    The audio in `assignments` stays where it is, and the rest is added to them. That includes the
    audio of the `removed` files, which have an assignment and landmarks but are not in `split`.
    """
    files = [recording for recording in split if recording.site is None]
    clusters = leaks.list_clusters(files)
    all_clusters = leaks.list_clusters([*files, *removed]) if removed else clusters
    new_keys = {recording.content_hash for recording in files} - assignments.keys()
    for cluster in all_clusters:
        known = {assignments[key] for key in cluster if key in assignments} - {LEFT_OUT}
        for key in cluster if known else ():
            assignments.setdefault(key, HELD_OUT if known == {HELD_OUT} else TRAINING)
    names = {key: cluster[0] for cluster in clusters for key in cluster}
    recordings = [replace(r, cluster=names.get(r.content_hash)) for r in split]
    assignments |= _assign_new_audio(recordings, share, seed, assignments, clusters)
    training, held_out = _apply_assignments(recordings, assignments)
    clustered = [recording for recording in training if recording.cluster and not recording.site]
    for index, _ in leaks.find_shared_audio(clustered, held_out) if clustered else ():
        assignments[clustered[index].content_hash] = LEFT_OUT
    new = [recording for recording in training if recording.content_hash in new_keys]
    once_held_out = [r for r in removed if assignments[r.content_hash] not in (TRAINING, LEFT_OUT)]
    for index, _ in leaks.find_shared_passages(new, once_held_out):
        assignments[new[index].content_hash] = LEFT_OUT
    return _apply_assignments(recordings, assignments)


def _assign_new_audio(
    recordings: Sequence[Recording],
    share: float,
    seed: object,
    assignments: Assignments,
    clusters: Sequence[Sequence[str]],
) -> Assignments:
    """Assign whole groups or, if they miss the share, blocks of time and parts of clusters."""
    new = [r for r in recordings if get_assignment_key(r) not in assignments]
    known = [replace(r, cluster=None) for r in recordings if get_assignment_key(r) in assignments]
    training, held_out = _apply_assignments(known, assignments)
    fixed = {r.group: False for r in training} | {r.group: True for r in held_out}

    def select_held_out(pieces: Sequence[Recording]) -> list[Recording]:
        split = Split("", (*training, *held_out, *pieces))
        groups = select_holdout_groups(split, share, seed, fixed)
        return [piece for piece in pieces if piece.group in groups]

    selected = select_held_out(new)
    total_seconds = sum(recording.audio.duration for recording in recordings)
    actual_share = sum(r.audio.duration for r in (*held_out, *selected)) / total_seconds
    block_seconds = max(MIN_BLOCK_SECONDS, total_seconds / BLOCK_COUNT)
    if abs(actual_share - share) > SHARE_TOLERANCE * share:
        parts = _divide_clusters(new, clusters, share * total_seconds)
        selected = select_held_out(list(_cut_blocks(parts, block_seconds))) or selected
    result = dict.fromkeys(map(get_assignment_key, new), TRAINING)
    spans = defaultdict(list)
    for piece in selected:
        result[get_assignment_key(piece)] = HELD_OUT
        if piece.is_time_block:
            spans[piece.content_hash].append(piece.span)
    gap_seconds = round(float(np.clip(GAP_RATIO * block_seconds, *GAP_LIMITS_SECONDS)), 1)
    return result | {key: Assignment(merge_spans(spans[key]), gap_seconds) for key in spans}


def _apply_assignments(
    recordings: Sequence[Recording], assignments: Mapping[str, Assignment]
) -> tuple[list[Recording], list[Recording]]:
    training: list[Recording] = []
    held_out: list[Recording] = []
    for recording in recordings:
        spans, gap_seconds = assignments[get_assignment_key(recording)]
        starts = [0, *(end + gap_seconds for _, end in spans)]
        ends = [*(start - gap_seconds for start, _ in spans), MAX_SECONDS]
        divided = replace(recording, is_time_block=True) if gap_seconds else recording
        training += _crop_file_spans(divided, list(zip(starts, ends, strict=True)))
        held_out += _crop_file_spans(divided, spans)
    return training, held_out


def _crop_file_spans(
    recording: Recording, spans: Sequence[tuple[float, float]]
) -> Iterator[Recording]:
    first, last = recording.span
    for start, end in spans:
        if start <= first and end >= last:
            yield recording
        elif min(end, last) - max(start, first) > leaks.MIN_OVERLAP_SECONDS:
            yield recording.crop(max(start, first) - first, min(end, last) - first)


def _divide_clusters(
    recordings: Sequence[Recording], clusters: Sequence[Sequence[str]], max_seconds: float
) -> list[Recording]:
    """Return `recordings`, with each cluster cut into runs of about `max_seconds`."""
    durations = {recording.content_hash: recording.audio.duration for recording in recordings}
    names: dict[str, str] = {}
    for cluster in clusters:
        ends = np.cumsum([durations.get(key, 0) for key in cluster])
        runs = np.ceil(ends / max_seconds)
        names |= {key: f"{cluster[0]} {run}" for key, run in zip(cluster, runs, strict=True)}
    return [replace(r, cluster=names.get(r.content_hash)) for r in recordings]


def _cut_blocks(recordings: Sequence[Recording], block_seconds: float) -> Iterator[Recording]:
    """Yield blocks of about `block_seconds`, which are cut between events where possible."""
    span_counts = Counter(recording.content_hash for recording in recordings)
    for recording in recordings:
        duration = recording.audio.duration
        block_count = max(1, int(duration / block_seconds))
        # A tag has no time, and a site or cluster must stay whole.
        is_whole = recording.events is None or recording.site or recording.cluster
        if is_whole or (block_count == 1 and span_counts[recording.content_hash] == 1):
            yield recording
            continue
        bounds = np.array([(e.onset, e.offset) for e in recording.events or ()]).reshape(-1, 2)
        times = [round(index * duration / block_count, 1) for index in range(1, block_count)]
        edges = [0.0, *(_avoid_events(time, bounds, block_seconds / 4) for time in times), duration]
        for start, end in pairwise(edges):
            yield replace(recording.crop(start, end), is_time_block=True)


def _avoid_events(time: float, bounds: np.ndarray, max_shift: float) -> float:
    """Return the time nearest to `time` that cuts none of the events `bounds` [events, 2].

    If there is none within `max_shift` seconds, return `time`.
    """
    onsets, offsets = np.sort(bounds, axis=0).T
    candidates = np.append(time, bounds[np.abs(bounds - time) <= max_shift])
    active_counts = onsets.searchsorted(candidates) - offsets.searchsorted(candidates, "right")
    free_times = candidates[active_counts <= 0]
    return float(free_times[np.abs(free_times - time).argmin()]) if len(free_times) else time
