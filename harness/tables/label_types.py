"""The options and the result of the label reader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from harness.errors import format_truncated_list
from harness.tables.events import Events
from harness.tables.names import get_spelling_key
from harness.tables.parsing import limits

ALL_CLASSES = ""
"""The label of an unknown stretch that applies to every class."""

OWN_CLIP = ""
"""The clip name that a format's parser uses for the recording that the file is named after."""

UNKNOWN_LABELS = ("unknown", "unk", "?")


@dataclass(frozen=True)
class LabelOptions:
    """How to read label files whose columns, units or labels are not the usual ones."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Column names by role, such as `onset`, `label` or `verdict`. `label` also names a TextGrid's
    tier, or Label Studio's `labels` or `choices`."""
    time_unit: str | None = None
    """The unit of a table's times: `s`, `ms`, `min`, `h`, or a rate such as `32000 Hz`."""
    unknown_labels: Sequence[str] = UNKNOWN_LABELS
    """Labels that mark a stretch as unknown. Case and separators are ignored."""
    require_labels: bool = False
    """Reject an event without a label, instead of returning it as an unknown stretch."""
    channel: int | None = None
    """The audio channel in use, counted from 1. Raven's selections in others become unknown."""
    rows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By column name, the values of the only rows to read."""
    ignore_columns: Sequence[str] = ()
    """Columns that do not say which rows count, although they look like it."""


class Attribute(NamedTuple):
    """The name of a column that describes clips, and the values in each clip's rows."""

    column: str
    values: Mapping[str, set[str]]


@dataclass(frozen=True, eq=False)
class Labels:
    """The contents of a label file or directory. Exactly one of `events` and `tags` is set."""

    format_name: str
    """The format in words, such as `Raven selection table`."""
    events: Events | None = None
    """Strong labels or detections. A point label has an offset equal to its onset."""
    tags: Mapping[str, tuple[str, ...]] | None = None
    """Weak labels: the classes of each clip."""
    unknown: Events = field(default_factory=lambda: Events.from_clips({}))
    """Stretches that count in no loss or score, for one class or for `ALL_CLASSES`."""
    annotated: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The only annotated classes of the clips whose table has a column for each class."""
    is_model_output: bool = False
    """True if a model wrote the file, and nobody has added verdicts."""
    names_clips: bool = True
    """False if the clip name was derived from the label file's own name."""
    notes: tuple[str, ...] = ()
    """Sentences for the user about what was skipped."""
    rejected: Events | None = None
    """The rows with the verdict `no`, if the table has verdicts. Only these and `events` are then
    known; the rest of the audio is unreviewed."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    """The columns with the roles `site` and `split`."""

    @property
    def clips(self) -> tuple[str, ...]:
        """Every labelled clip, including those without events or tags."""
        return tuple(self.tags or ()) if self.events is None else self.events.clips

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that occur in the events or tags, sorted."""
        if self.events is None:
            return tuple(sorted(set().union(*(self.tags or {}).values())))
        return tuple(self.events.classes[index] for index in np.unique(self.events.label).tolist())

    def rename_clips(self, names: Mapping[str, str]) -> Self:
        """Return the labels of the clips that are keys of `names`, under the names they map to."""
        annotated = {names[clip]: self.annotated[clip] for clip in names if clip in self.annotated}
        attributes = {
            role: Attribute(column, {names[clip]: values[clip] for clip in names if clip in values})
            for role, (column, values) in self.attributes.items()
        }
        renamed = replace(self, annotated=annotated, attributes=attributes)
        if self.events is not None:
            events, unknown = self.events.rename_clips(names), self.unknown.rename_clips(names)
            rejected = None if self.rejected is None else self.rejected.rename_clips(names)
            return replace(renamed, events=events, unknown=unknown, rejected=rejected)
        tags: dict[str, tuple[str, ...]] = {}
        for clip, name in names.items():
            tags[name] = tuple(dict.fromkeys(tags.get(name, ()) + (self.tags or {}).get(clip, ())))
        return replace(renamed, tags=tags)

    @classmethod
    def from_tags(
        cls, format_name: str, source: object, tags: Mapping[str, Sequence[str]], **fields: Any
    ) -> Self:
        """Return weak labels, with each clip's `tags` deduplicated."""
        limits.check_limit(source, len(set().union(*tags.values())), limits.MAX_CLASSES, "classes")
        unique_tags = {clip: tuple(dict.fromkeys(labels)) for clip, labels in tags.items()}
        return cls(format_name, tags=unique_tags, **fields)

    @classmethod
    def from_events(
        cls, format_name: str, events: Events, options: LabelOptions, **fields: Any
    ) -> Self:
        """Return strong labels, with the unnamed and unknown ones of `events` in `unknown`."""
        if options.require_labels and "" in events.classes:
            unnamed = events.label == events.classes.index("")
            raise events.make_error(int(unnamed.argmax()), "has no label.")
        unknown_keys = set(map(get_spelling_key, options.unknown_labels))
        unknown_classes = {
            name: ALL_CLASSES
            for name in events.classes
            if not name or get_spelling_key(name) in unknown_keys
        }
        if not unknown_classes:
            return cls(format_name, events, unknown=events.rename_classes({}), **fields)
        unknown = events.rename_classes(unknown_classes)
        known = events.rename_classes({n: n for n in events.classes if n not in unknown_classes})
        reasons = [f"the label '{name}'" if name else "no label" for name in unknown_classes]
        note = describe_unknown(unknown, " or ".join(reasons))
        return cls(format_name, known, unknown=unknown, notes=(note,), **fields)


def describe_unknown(unknown: Events, reason: str) -> str:
    """Return a note that locates the `unknown` stretches and gives the `reason` for them."""
    if unknown.line is None:
        location = f"at {format_truncated_list(f'{onset:g} s' for onset in unknown.onset)}"
    else:
        location = f"line {format_truncated_list(np.unique(unknown.line).tolist())}"
    return f"{unknown.source}, {location}: {reason}, so left out of every loss and score."
