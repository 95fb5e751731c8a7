"""Statistics of a data set's training and validation splits. The test splits are never read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from harness.contracts import ClassProfile, DatasetProfile, Quantiles
from harness.data.dataset import Dataset, Recording
from harness.data.event_band import AudioEvent, estimate_band

MAX_SAMPLED_EVENTS = 240
SAMPLED_EVENTS_PER_CLASS = (3, 24)
"""The minimum and the maximum, which take precedence over `MAX_SAMPLED_EVENTS`."""
MAX_SAMPLED_RECORDINGS = 100

Item = TypeVar("Item")


def compute_profile(data: Dataset) -> DatasetProfile:
    """Return the profile of `data`, from all labels and a fixed, bounded sample of the audio."""
    splits = [*data.training.values(), data.select]
    recordings = [recording for split in splits for recording in split]
    label_counts = Counter(
        label for split in data.training.values() for item in split for label in item.labels
    )
    events, gaps = _group_events_by_class(recordings)
    durations = {name: [end - start for _, start, end in events[name]] for name in data.classes}
    class_count = max(1, sum(count > 1 for count in label_counts.values()))
    sample_size = int(np.clip(MAX_SAMPLED_EVENTS // class_count, *SAMPLED_EVENTS_PER_CLASS))
    classes = {
        name: ClassProfile(
            label_counts[name],
            _compute_quantiles(durations[name]),
            _compute_quantiles(gaps[name]),
            estimate_band(_sample_evenly(events[name], sample_size)),
        )
        for name in data.classes
    }
    recording_durations = _compute_quantiles([item.audio.duration for item in recordings])
    assert recording_durations is not None
    sampled_recordings = _sample_evenly(recordings, MAX_SAMPLED_RECORDINGS)
    rate_counts = Counter(round(item.audio.sample_rate) for item in sampled_recordings)
    repeated_rates = [rate for rate, count in rate_counts.items() if count > 1]
    return DatasetProfile(
        sample_rates=tuple(sorted(repeated_rates or rate_counts)),
        hours={split.name: round(sum(split.durations) / 3600, 6) for split in splits},
        recording_durations=recording_durations,
        classes=classes,
        event_durations=_compute_quantiles([d for name in classes for d in durations[name]]),
        event_gaps=_compute_quantiles([gap for name in classes for gap in gaps[name]]),
        polyphony=_compute_polyphony(recordings),
        select_has_events=data.select.has_events,
        test_has_events=any(split.has_events for split in data.tests.values()),
    )


def _group_events_by_class(
    recordings: Sequence[Recording],
) -> tuple[dict[str, list[AudioEvent]], dict[str, list[float]]]:
    """Return each class's events, and the gaps between them in seconds."""
    events, gaps = defaultdict(list), defaultdict(list)
    for recording in recordings:
        previous_offsets: dict[str, float] = {}
        for event in sorted(recording.events or ()):
            label = event.event_label
            events[label].append(AudioEvent(recording.audio, event.onset, event.offset))
            if label in previous_offsets:
                gaps[label].append(max(0.0, event.onset - previous_offsets[label]))
            previous_offsets[label] = event.offset
    return events, gaps


def _compute_polyphony(recordings: Sequence[Recording]) -> float | None:
    event_seconds = active_seconds = 0.0
    for recording in recordings:
        active_until = 0.0
        for event in sorted(recording.events or ()):
            event_seconds += event.offset - event.onset
            active_seconds += max(0.0, event.offset - max(event.onset, active_until))
            active_until = max(active_until, event.offset)
    return round(event_seconds / active_seconds, 3) if active_seconds else None


def _compute_quantiles(seconds: Sequence[float]) -> Quantiles | None:
    if not seconds:
        return None
    return Quantiles(*np.quantile(seconds, [0.1, 0.5, 0.9]).round(6).tolist())


def _sample_evenly(items: Sequence[Item], max_count: int) -> list[Item]:
    count = min(len(items), max_count)
    return [items[index * len(items) // count] for index in range(count)]
