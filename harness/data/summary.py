"""The output of `harness data check`: a data set's statistics, or its contents as JSON."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

from harness.data.dataset import Dataset, Split, serialize_events
from harness.errors import format_count


def format_dataset_summary(dataset: Dataset) -> str:
    """Return each split's size, and each class's count and durations, as aligned text."""
    label_width = max(12, *(len(label) + 2 for split in dataset.splits for label in split.classes))
    return "\n\n".join(_format_split(split, label_width) for split in dataset.splits)


def describe_dataset(dataset: Dataset, notes: Sequence[str]) -> dict[str, Any]:
    """Return the JSON object of `harness data check --json`. Times are in seconds."""
    recordings = [
        {
            "split": split.name,
            "filename": recording.name,
            "duration": recording.audio.duration,
            "events": serialize_events(recording.events),
            "tags": recording.tags,
        }
        for split in dataset.splits
        for recording in split
    ]
    return {"recordings": recordings, "notes": list(notes)}


def _format_split(split: Split, label_width: int) -> str:
    clip_count = format_count(len(split), "clip")
    lines = [f"{split.name}: {clip_count}, {sum(split.durations) / 3600:.2f} h"]
    silent_count = sum(recording.silent for recording in split)
    if silent_count:
        lines[0] += f", {silent_count} silent"
    durations_by_class = defaultdict(list)
    for recording in split:
        for event in recording.events or ():
            durations_by_class[event.event_label].append(event.offset - event.onset)
        for label in recording.tags or ():
            durations_by_class[label].append(recording.audio.duration)
    if durations_by_class:
        unit = "events" if split.has_events else "clips"
        titles = (unit, "hours", "shortest s", "median s", "longest s")
        lines.append(" " * label_width + "".join(f"{title:>12}" for title in titles))
    for label, durations in sorted(durations_by_class.items()):
        values = (sum(durations) / 3600, min(durations), median(durations), max(durations))
        cells = "".join(f"{value:>12.3f}" for value in values)
        lines.append(f"  {label:<{label_width - 2}}{len(durations):>12}{cells}")
    return "\n".join(lines)
