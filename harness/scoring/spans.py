"""Interval queries that take time proportional to the number of pairs found."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.scoring.arrays import Floats, Indices, Mask, expand_ranges, find_run_ends
from harness.tables import Event, Events

POINT_TOLERANCE_SECONDS = 0.1
"""How far a point label extends each way when it covers a detection."""
_POINT_RADIUS_SECONDS = 0.0005


class Spans(NamedTuple):
    """Time intervals in seconds. Only those of one group (a clip, or a clip and class) overlap."""

    group_index: Indices
    onset: Floats
    offset: Floats

    def take(self, rows: Indices | Mask) -> "Spans":
        return Spans(self.group_index[rows], self.onset[rows], self.offset[rows])


class Overlaps(NamedTuple):
    first: Indices
    second: Indices
    seconds: Floats


def get_clip_spans(events: Events) -> Spans:
    """Return the spans of `events`, grouped by clip."""
    return Spans(events.clip, events.onset, events.offset)


def get_cell_spans(events: Events) -> Spans:
    """Return the spans of `events`, grouped by clip and class."""
    return Spans(events.cell, events.onset, events.offset)


def widen_points(events: Events, radius: float = _POINT_RADIUS_SECONDS) -> Events:
    """Extend each zero-length event by `radius` seconds each way, so that it can overlap."""
    is_point = events.onset == events.offset
    if not is_point.any():
        return events
    onset = np.maximum(events.onset - radius * is_point, 0)
    return replace(events, onset=onset, offset=events.offset + radius * is_point)


def subtract_spans(spans: Spans, excluded: Spans) -> Spans:
    """Return the union of `spans` minus the union of `excluded`, as sorted disjoint spans."""
    group_index = np.concatenate([np.tile(part.group_index, 2) for part in (spans, excluded)])
    times = np.concatenate((spans.onset, spans.offset, excluded.onset, excluded.offset))
    # One active excluded span outweighs all of `spans`.
    span_count, excluded_count = len(spans.onset), len(excluded.onset)
    steps = np.repeat(
        [1, -1, -span_count, span_count], [span_count, span_count, excluded_count, excluded_count]
    )
    order = np.lexsort((times, group_index))
    group_index, times = group_index[order], times[order]
    ends = find_run_ends(group_index + 1j * times)
    is_active = steps[order].cumsum()[ends] > 0
    edges = ends[np.diff(is_active, prepend=False)]
    return Spans(group_index[edges[::2]], times[edges[::2]], times[edges[1::2]])


def find_points_within(
    group_index: Indices, time: Floats, windows: Spans
) -> tuple[Indices, Indices]:
    """Return the index pairs `(window, point)` of each point that lies inside a window.

    Points that are a rounding error outside a window may be included.
    """
    # The groups are concatenated on one axis. Rounding is monotonic, so no pair is lost.
    group_stride = float(time.max(initial=0)) + 2
    axis = group_index * group_stride + time
    order = np.argsort(axis)
    axis = axis[order]
    origin = windows.group_index * group_stride
    window, position = expand_ranges(
        np.searchsorted(axis, origin + windows.onset.clip(0, group_stride - 1), side="left"),
        np.searchsorted(axis, origin + windows.offset.clip(0, group_stride - 1), side="right"),
    )
    return window, order[position]


def find_overlaps(first: Spans, second: Spans) -> Overlaps:
    """Return the indices and overlap in seconds of every overlapping pair, in arbitrary order."""
    # Of two spans that overlap, one starts inside the other.
    early_first, late_second = find_points_within(second.group_index, second.onset, first)
    early_second, late_first = find_points_within(first.group_index, first.onset, second)
    i = np.concatenate((early_first, late_first))
    j = np.concatenate((late_second, early_second))
    first_onset, second_onset = first.onset[i], second.onset[j]
    seconds = np.minimum(first.offset[i], second.offset[j]) - np.maximum(first_onset, second_onset)
    is_unique = first_onset <= second_onset
    is_unique[len(early_first) :] ^= True
    keep = np.flatnonzero(is_unique & (seconds > 0))
    return Overlaps(i[keep], j[keep], seconds[keep])


def find_unreviewed(
    reviewed: Sequence[Event], duration: float, margin: float = 0, classes: Sequence[str] = ()
) -> list[Event]:
    """Return, for `classes` and those of `reviewed`, the rest of a clip of `duration` seconds.

    The spans stay `margin` seconds away from the `reviewed` ones.
    """
    spans, ends = [], dict.fromkeys([*classes, *(event.event_label for event in reviewed)], -margin)
    clip_ends = [Event(duration + margin, duration + margin, label) for label in ends]
    for onset, offset, label in [*sorted(reviewed), *clip_ends]:
        if onset - ends[label] > margin:
            start = min(ends[label] + margin, (ends[label] + onset) / 2)
            spans.append(Event(max(start, 0), max(onset - margin, start, 0), label))
        ends[label] = max(ends[label], offset)
    return spans
