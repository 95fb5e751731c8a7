"""A data set after it is read and checked: splits of recordings with their labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.audio import AudioFile
from harness.scoring import Events, Truth
from harness.scoring.ground_truth import UNKNOWN_MARGIN_SECONDS
from harness.scoring.spans import find_unreviewed
from harness.storage.hashing import hash_json
from harness.tables import ALL_CLASSES, Event

TRAINING_SPLITS = ("strong", "weak", "unlabeled")


@dataclass(frozen=True)
class Recording:
    """An audio file, or one span of it, with its labels. Event times count from its start."""

    name: str
    audio: AudioFile
    content_hash: str
    """Hash of the samples of the whole file."""
    silent: bool = False
    site: str | None = None
    events: tuple[Event, ...] | None = None
    tags: tuple[str, ...] | None = None
    annotated: tuple[str, ...] | None = None
    """The only classes that were annotated, or None if all were."""
    unknown: tuple[Event, ...] = ()
    """Spans that count in no loss or score of their class. The class "" means every class."""
    is_time_block: bool = False
    """Whether a split by time made this span, so that it is a group of its own."""
    unmerged_events: tuple[Event, ...] = ()
    """The events before overlapping ones were merged, or () if none were."""
    rejected: tuple[Event, ...] | None = None
    """If only single detections were reviewed, those that are confirmed background."""
    cluster: str | None = None
    """A name that the files which share audio have in common."""

    @property
    def span(self) -> tuple[float, float]:
        """The start and the end in the file, in seconds."""
        return self.audio.start, self.audio.start + self.audio.duration

    @property
    def group(self) -> str:
        """The unit that is held out, assigned to a fold and resampled as a whole."""
        if self.site is not None:
            return self.site
        span = _format_span(self.audio) if self.is_time_block else ""
        return self.cluster or self.content_hash + span

    @property
    def labels(self) -> list[str]:
        """The class of each event, or the tags."""
        return [e.event_label for e in self.events] if self.events else list(self.tags or ())

    def crop(self, start: float, end: float) -> "Recording":
        """Return the span from `start` to `end` seconds, named `a.wav@10-20` by its file times."""
        audio = self.audio.span(start, end - start)
        return replace(
            self,
            name=self.name.removesuffix(_format_span(self.audio)) + _format_span(audio),
            audio=audio,
            events=self.events and _crop_events(self.events, start, end),
            unknown=_crop_events(self.unknown, start, end),
            unmerged_events=_crop_events(self.unmerged_events, start, end),
            rejected=self.rejected and _crop_events(self.rejected, start, end),
        )

    def list_unscored(self) -> Sequence[Event]:
        """Return `unknown`, but such that the margin that scoring adds covers nothing reviewed."""
        if self.rejected is None:
            return self.unknown
        reviewed = [*(self.events or ()), *self.rejected]
        return find_unreviewed(
            reviewed, self.audio.duration, UNKNOWN_MARGIN_SECONDS, self.annotated or ()
        )


def merge_spans(spans: Iterable[Sequence[float]]) -> tuple[tuple[float, float], ...]:
    """Return the union of (start, end) `spans` in seconds, sorted. Spans that touch are joined."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(map(tuple, spans)):
        if merged and start <= merged[-1][1] + 1e-6:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return tuple(merged)


def serialize_events(events: Sequence[Event] | None) -> list[list[float | str]] | None:
    """Return `[onset, offset, class]` for each event. Fingerprints hash it: never change it."""
    return None if events is None else [[e.onset, e.offset, e.event_label] for e in events]


def _format_span(audio: AudioFile) -> str:
    return f"@{audio.start:.10g}-{audio.start + audio.duration:.10g}"


def _crop_events(events: Sequence[Event], start: float, end: float) -> tuple[Event, ...]:
    return tuple(
        replace(
            event,
            onset=round(max(event.onset, start) - start, 6),
            offset=round(min(event.offset, end) - start, 6),
        )
        for event in events
        if event.onset < end and (event.offset > start or event.onset == start)
    )


@dataclass(frozen=True)
class Split:
    """Recordings that either all have event times, all have tags, or all have no labels."""

    name: str
    recordings: tuple[Recording, ...]
    missing: tuple[str, ...] = ()
    """Labelled clips that have no usable audio."""

    def __len__(self) -> int:
        return len(self.recordings)

    def __iter__(self) -> Iterator[Recording]:
        return iter(self.recordings)

    @property
    def durations(self) -> list[float]:
        """The duration of each recording in seconds."""
        return [recording.audio.duration for recording in self]

    @property
    def has_events(self) -> bool:
        return self.recordings[0].events is not None

    @property
    def classes(self) -> set[str]:
        return {label for recording in self for label in recording.labels}

    @property
    def sites(self) -> set[str]:
        return {recording.site for recording in self if recording.site is not None}

    # The two hashes omit an unused `channel` or `unknown`, so that stored fingerprints stay valid.
    @cached_property
    def audio_hash(self) -> str:
        """Hash of the audio alone."""
        spans = [(r.content_hash, r.audio.start, r.audio.duration) for r in self]
        channels = [recording.audio.channel for recording in self]
        return hash_json([spans, channels] if any(channels) else spans)

    @cached_property
    def content_hash(self) -> str:
        """Hash of the audio, names, sites and labels."""
        labels = [(r.name, r.site, serialize_events(r.events), r.tags, r.annotated) for r in self]
        unknown = [serialize_events(recording.unknown) for recording in self]
        return hash_json([self.audio_hash, labels, *(unknown if any(unknown) else ())])

    def get_ground_truth(self, classes: Sequence[str]) -> Truth:
        """Return the ground truth, over `classes` followed by any others that occur here."""
        classes = [*classes, *sorted(self.classes - set(classes))]
        # Silent recordings share a hash, but are independent samples.
        groups = {r.name: r.name if r.silent and r.site is None else r.group for r in self}
        annotated = {
            r.name: [label for label in r.annotated if label in classes]
            for r in self
            if r.annotated is not None
        }
        if not self.has_events:
            tags = {r.name: r.labels for r in self}
            return Truth.from_tags(tags, classes, groups, annotated or None)
        events_by_clip = {r.name: r.unmerged_events or r.events or () for r in self}
        events = Events.from_clips(events_by_clip, classes)
        durations = {r.name: r.audio.duration for r in self}
        scored_classes = {ALL_CLASSES, *classes}
        unknown = {
            r.name: [e for e in r.list_unscored() if e.event_label in scored_classes] for r in self
        }
        return Truth(events, durations, groups, annotated or None, Events.from_clips(unknown))


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: tuple[str, ...]
    """From the training splits alone, so that no test label can affect a model."""
    training: Mapping[str, Split]
    select: Split
    """The validation split."""
    tests: Mapping[str, Split]
    """The first provides the main results table."""
    notes: Sequence[str] = field(default_factory=list)
    is_demo: bool = False

    @property
    def splits(self) -> list[Split]:
        return [*self.training.values(), self.select, *self.tests.values()]

    @property
    def fingerprint(self) -> str:
        return hash_json({split.name: split.content_hash for split in self.splits})
