"""The event record, and many events as parallel arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from harness.errors import HarnessError, format_suggestion
from harness.tables.parsing import limits

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("filename", "onset", "offset", "event_label")
EXTENT_COLUMNS = ("channel", "low_frequency", "high_frequency")
"""The optional columns that locate an event beyond its times. NaN is a missing value."""

_MAX_OVERRUN_SECONDS = 30.0
"""Systems pad short clips, and labels overrun a little, but not by more than this."""

_ARRAY_DTYPES = {
    "clip": np.intp,
    "label": np.intp,
    "onset": np.float64,
    "offset": np.float64,
    "confidence": np.float64,
    "line": np.intp,
    **dict.fromkeys(EXTENT_COLUMNS, np.float64),
}
_MERGE_FUNCTIONS: dict[str, np.ufunc] = {
    "offset": np.maximum,
    "confidence": np.maximum,
    "low_frequency": np.minimum,
    "high_frequency": np.maximum,
}


@dataclass(frozen=True, slots=True)
class Event:
    """One labelled or detected event. Events sort by onset, offset and class.

    It unpacks as `onset, offset, event_label`.
    """

    onset: float
    """The start time, in seconds from the start of the clip."""
    offset: float
    event_label: str
    confidence: float | None = None
    """For a detection, the mean of the decoder's scores over the event, from 0 to 1."""
    channel: int | None = None
    """The audio channel, counted from 1."""
    low_frequency: float | None = None
    """The lower frequency bound in Hz."""
    high_frequency: float | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.onset, self.offset, self.event_label))

    def __lt__(self, other: "Event") -> bool:
        return tuple(self) < tuple(other)


@dataclass(frozen=True, eq=False)
class Events:
    """Event `i` is of class `classes[label[i]]` and lies in `clips[clip[i]]`.

    `clips` includes those without events. Events read from a file keep their `source` path and
    `line` number, for error messages. `onset` and `offset` are in seconds from the clip's start.
    `channel` and the frequency bounds are as in `Event`, with NaN where an event has none.
    """

    clips: tuple[str, ...]
    classes: tuple[str, ...]
    clip: NDArray[np.intp]
    label: NDArray[np.intp]
    onset: NDArray[np.float64]
    offset: NDArray[np.float64]
    confidence: NDArray[np.float64] | None = None
    source: str | None = None
    line: NDArray[np.intp] | None = None
    channel: NDArray[np.float64] | None = None
    low_frequency: NDArray[np.float64] | None = None
    high_frequency: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "clips", tuple(self.clips))
        object.__setattr__(self, "classes", tuple(self.classes))
        for name, array in self._get_arrays().items():
            frozen = np.asarray(array, dtype=_ARRAY_DTYPES[name]).view()
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)
        location = self.source or "The event list"
        limits.check_limit(location, len(self.classes), limits.MAX_CLASSES, "classes")
        for invalid, problem in (
            (np.isnan(self.onset) | np.isnan(self.offset), "lacks an onset or an offset"),
            ((self.onset < 0) | (self.offset < 0), "has a negative time"),
            (self.offset < self.onset, "ends before it starts"),
            (self.offset > limits.MAX_SECONDS, "is not in seconds from the start of its clip"),
        ):
            if invalid.any():
                raise self.make_error(int(invalid.argmax()), f"{problem}.")

    @classmethod
    def from_clips(
        cls,
        events: Mapping[str, Iterable[Event | tuple[float, float, str]]],
        classes: Sequence[str] | None = None,
        **details: Any,
    ) -> Self:
        """Build from `{clip: [event, ...]}`, each an `Event` or `(onset, offset, label)`.

        `classes` defaults to those seen. Confidences are kept if every event has one.
        """
        clip, rows = [], []
        for name, clip_events in events.items():
            for event in clip_events:
                clip.append(name)
                rows.append(event if isinstance(event, Event) else Event(*event))
        columns = {name: [getattr(row, name) for row in rows] for name in COLUMNS[1:]}
        for name in ("confidence", *EXTENT_COLUMNS):
            values = [getattr(row, name) for row in rows]
            is_set = [value is not None for value in values]
            if any(is_set) and (name in EXTENT_COLUMNS or all(is_set)):
                columns[name] = values
        label = columns.pop("event_label")
        return cls.from_columns(list(events), classes, clip, label, **columns | details)

    @classmethod
    def from_frame(cls, frame: "pd.DataFrame", classes: Sequence[str] | None = None) -> Self:
        """Build from DESED's columns. A row with only a filename is a clip without events."""
        missing = [name for name in COLUMNS if name not in frame.columns]
        if missing:
            raise HarnessError(f"The data frame lacks the columns {', '.join(missing)}.")
        rows = frame.dropna(how="all", subset=list(COLUMNS[1:]))
        if frame["filename"].isna().any() or rows["event_label"].isna().any():
            raise HarnessError(
                "The data frame has an event without a filename or an event_label. pandas reads "
                "names such as NA and None as missing; harness.tables.read_events does not."
            )
        return cls.from_columns(
            [str(name) for name in frame["filename"].unique()],
            classes,
            [str(name) for name in rows["filename"].tolist()],
            [str(name) for name in rows["event_label"].tolist()],
            rows["onset"].to_numpy(float),
            rows["offset"].to_numpy(float),
        )

    @classmethod
    def from_columns(
        cls,
        clips: Sequence[str],
        classes: Sequence[str] | None,
        clip: Sequence[str],
        label: Sequence[str],
        onset: Any,
        offset: Any,
        **details: Any,
    ) -> Self:
        """Build from each event's clip name, class name and times."""
        classes = sorted(set(label)) if classes is None else classes
        clip_index = get_name_indices(clip, clips, "clip")
        label_index = get_name_indices(label, classes, "class")
        return cls(tuple(clips), tuple(classes), clip_index, label_index, onset, offset, **details)

    @classmethod
    def concatenate(cls, parts: Sequence["Events"], source: str | None = None) -> Self:
        """Join the events of one or more `parts`, over the union of their clips and classes."""
        clips = {clip: None for part in parts for clip in part.clips}
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("onset", "offset")
        }
        confidences = [part.confidence for part in parts if len(part)]
        if confidences and all(confidence is not None for confidence in confidences):
            arrays["confidence"] = np.concatenate(confidences)  # type: ignore[arg-type]
        for name in EXTENT_COLUMNS:
            if any(getattr(part, name) is not None for part in parts):
                arrays[name] = np.concatenate([part._get_column(name) for part in parts])
        clip = [part.clips[index] for part in parts for index in part.clip.tolist()]
        label = [part.classes[index] for part in parts for index in part.label.tolist()]
        return cls.from_columns(list(clips), None, clip, label, source=source, **arrays)

    def __len__(self) -> int:
        return len(self.clip)

    @property
    def cell(self) -> NDArray[np.intp]:
        """Each event's position in a flattened `[clips, classes]` table."""
        return self.clip * len(self.classes) + self.label

    def tally(self, weights: NDArray[Any] | None = None) -> NDArray[np.float64]:
        """`[clips, classes]`: the number of events, or the sum of their `weights` [events]."""
        shape = len(self.clips), len(self.classes)
        sums = np.bincount(self.cell, weights, shape[0] * shape[1])
        return sums.astype(np.float64, copy=False).reshape(shape)

    def take(self, selection: NDArray[Any] | slice) -> Self:
        """Return the events that an index, slice or mask selects. Clips and classes are kept."""
        selected: dict[str, Any] = {
            name: array[selection] for name, array in self._get_arrays().items()
        }
        return replace(self, **selected)

    def rename_clips(self, names: Mapping[str, str]) -> Self:
        """Rename clips by the mapping `names`, and drop those that are not among its keys."""
        clips = tuple(dict.fromkeys(names.values()))
        clip = _map_indices(self.clips, names, clips)[self.clip]
        return replace(self, clips=clips, clip=clip).take(clip >= 0)

    def rename_classes(self, names: Mapping[str, str]) -> Self:
        """Rename classes by the mapping `names`, and drop those that are not among its keys."""
        classes = tuple(sorted(set(names.values())))
        label = _map_indices(self.classes, names, classes)[self.label]
        return replace(self, classes=classes, label=label).take(label >= 0)

    def __iter__(self) -> Iterator[Event]:
        labels = [self.classes[index] for index in self.label.tolist()]
        optional_columns = []
        for name in ("confidence", *EXTENT_COLUMNS):
            convert = int if name == "channel" else float
            values = self._get_column(name).tolist()
            optional_columns.append([None if isnan(value) else convert(value) for value in values])
        return map(Event, self.onset.tolist(), self.offset.tolist(), labels, *optional_columns)

    def group_by_clip(self) -> dict[str, list[Event]]:
        """Return the `Event` records of each clip."""
        clip_events: dict[str, list[Event]] = {clip: [] for clip in self.clips}
        for index, event in zip(self.clip.tolist(), self, strict=True):
            clip_events[self.clips[index]].append(event)
        return clip_events

    def by_clip(self) -> dict[str, list[tuple[float, float, str]]]:
        """Return `{clip: [(onset, offset, label), ...]}`, the format that sed_scores_eval takes."""
        clip_events: dict[str, list[tuple[float, float, str]]] = {clip: [] for clip in self.clips}
        columns = (array.tolist() for array in (self.clip, self.onset, self.offset, self.label))
        for clip, onset, offset, label in zip(*columns, strict=True):
            clip_events[self.clips[clip]].append((onset, offset, self.classes[label]))
        return clip_events

    def merged(self) -> tuple[Self, int]:
        """Merge overlapping events of one class, and count the merges. Touching is no overlap."""
        cell = self.cell
        order = np.lexsort((self.offset, self.onset, cell))
        # Complex numbers compare by real part first, so this maximum restarts in each cell.
        max_offset = np.maximum.accumulate(cell[order] + 1j * self.offset[order])
        overlaps = (max_offset.real[:-1] == max_offset.real[1:]) & (
            self.onset[order[1:]] < max_offset.imag[:-1]
        )
        if not overlaps.any():
            return self, 0
        starts = np.flatnonzero(np.append(True, ~overlaps))
        first_indices = order[starts]
        reduced: dict[str, Any] = {
            name: _MERGE_FUNCTIONS[name].reduceat(array[order], starts)
            for name, array in self._get_arrays().items()
            if name in _MERGE_FUNCTIONS
        }
        if self.channel is not None:
            channel = np.maximum.reduceat(self.channel[order], starts)
            is_shared = channel == np.minimum.reduceat(self.channel[order], starts)
            reduced["channel"] = np.where(is_shared, channel, np.nan)
        joined = replace(self.take(first_indices), **reduced)
        return joined.take(np.argsort(first_indices)), int(overlaps.sum())

    def check_within(self, seconds: NDArray[np.float64]) -> None:
        """Reject an event that ends long after its clip. `seconds` [clips] holds the durations."""
        overruns = self.offset > seconds[self.clip] + _MAX_OVERRUN_SECONDS
        if overruns.any():
            index = int(overruns.argmax())
            raise self.make_error(
                index,
                f"ends long after the clip, which lasts {seconds[self.clip[index]]:g} s. "
                "Times must be in seconds: are these milliseconds or samples?",
            )

    def check_onsets(self, seconds: NDArray[np.float64]) -> None:
        """Reject an event that starts after its clip ends, given durations `seconds` [clips]."""
        is_late = self.onset > seconds[self.clip]
        if is_late.any():
            index = int(is_late.argmax())
            others = f" So do {is_late.sum() - 1} more events." if is_late.sum() > 1 else ""
            raise self.make_error(
                index,
                f"starts after the clip ends, at {seconds[self.clip[index]]:g} s.{others} Is the "
                "audio cut short, or are the labels those of another recording?",
            )

    def check_single_clip(self, format_name: str) -> None:
        """Reject events of several clips, for a format that does not name the clip."""
        if len(np.unique(self.clip)) > 1:
            raise HarnessError(f"{format_name} holds one recording, but the events are of several.")

    def make_error(self, index: int, problem: str) -> HarnessError:
        """Return an error about event `index`, with its file and line where they are known."""
        line = "" if self.line is None else f", line {self.line[index]}"
        subject = "The" if self.source is None else f"{self.source}{line}: the"
        label, clip = self.classes[self.label[index]], self.clips[self.clip[index]]
        event = f"'{label}' event" if label else "event"
        times = f"from {self.onset[index]:g} to {self.offset[index]:g}"
        span = f"{times} in '{clip}'" if clip else times
        return HarnessError(f"{subject} {event} {span} {problem}")

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each event, with DESED's columns and the optional ones that it has."""
        import pandas as pd

        clips = np.array(self.clips, dtype=object)[self.clip]
        labels = np.array(self.classes, dtype=object)[self.label]
        columns = dict(zip(COLUMNS, (clips, self.onset, self.offset, labels), strict=True))
        for name in ("confidence", *EXTENT_COLUMNS):
            if getattr(self, name) is not None:
                columns[name] = getattr(self, name)
        return pd.DataFrame(columns)

    def _get_column(self, name: str) -> NDArray[np.float64]:
        column = getattr(self, name)
        return np.full(len(self), np.nan) if column is None else column

    def _get_arrays(self) -> dict[str, NDArray[Any]]:
        return {name: array for name in _ARRAY_DTYPES if (array := getattr(self, name)) is not None}


def _map_indices(
    old_names: Sequence[str], mapping: Mapping[str, str], new_names: Sequence[str]
) -> NDArray[np.intp]:
    """Return the index in `new_names` that `mapping` gives each of `old_names`, or -1."""
    indices: dict[str | None, int] = {name: index for index, name in enumerate(new_names)}
    return np.array([indices.get(mapping.get(name), -1) for name in old_names], dtype=np.intp)


def get_name_indices(names: Iterable[str], known: Sequence[str], kind: str) -> NDArray[np.intp]:
    """Return the index of each name in `known`."""
    index = {name: position for position, name in enumerate(known)}
    try:
        return np.array([index[name] for name in names], dtype=np.intp)
    except KeyError as error:
        name = error.args[0]
        raise HarnessError(
            f"Unknown {kind} '{name}'. {format_suggestion(str(name), known)}"
        ) from None
