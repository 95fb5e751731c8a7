"""The ground truth that a system's output is scored against."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from harness.errors import HarnessError, format_truncated_list
from harness.scoring.arrays import Floats, Mask
from harness.scoring.spans import (
    POINT_TOLERANCE_SECONDS,
    Spans,
    get_cell_spans,
    subtract_spans,
    widen_points,
)
from harness.tables import Event, Events
from harness.tables.events import get_name_indices
from harness.tables.names import find_clips

UNKNOWN_MARGIN_SECONDS = 0.2
"""Added to each end of an unknown span, so that a detection's overhang is no false positive."""

_Value = TypeVar("_Value")


class Truth:
    """The labels of a test set.

    Args:
        events: The reference events. Their clips are the test set.
        durations: Each clip's duration in seconds. PSDS needs them.
        groups: Each clip's recording or site. The bootstrap samples whole groups.
        annotated: For the clips that it lists, the only classes that were annotated there. The
            other classes of such a clip count in no score.
        unknown: Spans that count in no score of their class. The class "" means every class.
        merge_overlaps: Whether overlapping events of one class become one event. The attribute
            `merges` counts the events that this removed.
        has_times: False for weak labels, of which only each clip's classes are known.
    """

    def __init__(
        self,
        events: Events,
        durations: Mapping[str, float] | None = None,
        groups: Mapping[str, str] | None = None,
        annotated: Mapping[str, Collection[str]] | None = None,
        unknown: Events | None = None,
        *,
        merge_overlaps: bool = True,
        has_times: bool = True,
    ) -> None:
        if not events.clips:
            raise HarnessError(f"{events.source or 'The truth'} lists no clips.")
        self.events = events
        self.has_times, self.merge_overlaps = has_times, merge_overlaps
        self.durations = None if durations is None else self._map_to_clips(durations, "duration")
        self.groups = None if groups is None else self._map_to_clips(groups, "group")
        self.unknown = unknown if unknown is not None and len(unknown) else None
        annotated = annotated or {}
        clip_indices = find_clips(list(annotated), events.clips)
        self.annotated = {
            events.clips[index]: tuple(sorted(classes))
            for index, classes in zip(clip_indices, annotated.values(), strict=True)
            if index >= 0
        }
        if self.durations is not None:
            if not (np.isfinite(self.seconds) & (self.seconds >= 0)).all():
                raise HarnessError("Every duration must be a finite number of seconds >= 0.")
            events.check_within(self.seconds)
        if self.annotated:
            events = events.take(self.counted[events.clip, events.label])
        self.unmerged_events = events
        self.events, self.merges = events.merged() if merge_overlaps else (events, 0)

    @classmethod
    def from_tags(
        cls,
        tags: Mapping[str, Sequence[str]],
        classes: Sequence[str] | None = None,
        groups: Mapping[str, str] | None = None,
        annotated: Mapping[str, Collection[str]] | None = None,
    ) -> Self:
        """Build from weak labels `{clip: classes}`, to which only the tagging metrics apply."""
        points = {clip: [Event(0.0, 0.0, tag) for tag in names] for clip, names in tags.items()}
        return cls(Events.from_clips(points, classes), None, groups, annotated, has_times=False)

    @property
    def clips(self) -> tuple[str, ...]:
        return self.events.clips

    @property
    def classes(self) -> tuple[str, ...]:
        return self.events.classes

    @cached_property
    def seconds(self) -> Floats:
        """`[clips]`: each clip's duration, or infinity without `durations`."""
        if self.durations is None:
            return np.full(len(self.clips), np.inf)
        return np.array(list(self.durations.values()), dtype=np.float64)

    @cached_property
    def counted(self) -> Mask:
        """`[clips, classes]`: True where the class was annotated."""
        mask = np.ones((len(self.clips), len(self.classes)), dtype=bool)
        rows = get_name_indices(self.annotated, self.clips, "clip")
        for row, annotated in zip(rows, map(set, self.annotated.values()), strict=True):
            mask[row] = [name in annotated for name in self.classes]
        return mask

    @cached_property
    def has_point_labels(self) -> Mask:
        """`[classes]`: True where some reference event has no length."""
        point_labels = self.events.label[self.events.onset == self.events.offset]
        return np.bincount(point_labels, minlength=len(self.classes)) > 0

    @cached_property
    def masked_spans(self) -> Spans | None:
        """The disjoint spans, grouped by `Events.cell`, in which the output is discarded.

        They are the `unknown` spans with their margins, except where the class is labelled.
        """
        unknown = self.unknown
        if unknown is None:
            return None
        names = np.array(unknown.classes, dtype=object)[:, None]
        applies_to_class = (names == "") | (names == np.array(self.classes, dtype=object))
        row, label = np.nonzero(applies_to_class[unknown.label])
        clip = get_name_indices(unknown.clips, self.clips, "clip")[unknown.clip[row]]
        spans = Spans(
            clip * len(self.classes) + label,
            np.maximum(unknown.onset[row] - UNKNOWN_MARGIN_SECONDS, 0),
            unknown.offset[row] + UNKNOWN_MARGIN_SECONDS,
        )
        labelled_spans = get_cell_spans(widen_points(self.events, POINT_TOLERANCE_SECONDS))
        return subtract_spans(spans, labelled_spans)

    def compute_scored_seconds(self) -> Floats:
        """Return `[clips, classes]`: the annotated duration outside `masked_spans`."""
        seconds = np.tile(self.seconds[:, None], len(self.classes))
        if self.masked_spans is not None:
            cell, onset, offset = self.masked_spans
            lengths = np.minimum(offset, seconds.flat[cell]) - onset
            seconds -= np.bincount(cell, lengths.clip(0), seconds.size).reshape(seconds.shape)
        return self.counted * seconds

    def list_unlabelled_classes(self) -> list[str]:
        """Return the classes without reference events, which are in no macro average or PSDS."""
        counts = np.bincount(self.events.label, minlength=len(self.classes))
        return [self.classes[label] for label in np.flatnonzero(counts == 0)]

    def replace(self, **changes: Any) -> Self:
        """Return a copy in which `changes` replace the constructor's arguments."""
        names = ("durations", "groups", "annotated", "unknown", "merge_overlaps", "has_times")
        arguments: dict[str, Any] = {name: getattr(self, name) for name in names}
        arguments["events"] = self.unmerged_events
        return type(self)(**arguments | changes)

    def with_classes(self, classes: Sequence[str]) -> Self:
        """Return the same labels under a longer or reordered list of `classes`."""
        if tuple(classes) == self.classes:
            return self
        label = get_name_indices(self.classes, classes, "class")[self.unmerged_events.label]
        events = replace(self.unmerged_events, classes=tuple(classes), label=label)
        return self.replace(events=events)

    def find_difference(self, other: "Truth") -> str | None:
        """Return the name of the first part that differs from `other`, ignoring order."""
        contents, other_contents = self._get_contents(), other._get_contents()
        return next((part for part in contents if contents[part] != other_contents[part]), None)

    def _get_contents(self) -> dict[str, object]:
        def sort_events(events: Events) -> object:
            return {clip: sorted(spans) for clip, spans in events.by_clip().items() if spans}

        return {
            "clips": set(self.clips),
            "events": sort_events(self.events),
            "durations": self.durations,
            "groups": self.groups,
            "annotated classes": self.annotated,
            "unknown spans": self.unknown and sort_events(self.unknown),
        }

    def _map_to_clips(self, values: Mapping[str, _Value], quantity: str) -> dict[str, _Value]:
        indices = dict(zip(self.clips, find_clips(self.clips, list(values)).tolist(), strict=True))
        missing = [clip for clip, index in indices.items() if index < 0]
        if missing:
            raise HarnessError(
                f"No {quantity} is given for {len(missing)} of the labelled clips: "
                f"{format_truncated_list(missing)}."
            )
        value_list = list(values.values())
        return {clip: value_list[index] for clip, index in indices.items()}
