"""Reads one source of a data set file: pairs its audio with its labels, and checks both."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import numpy as np

from harness.audio import AudioError
from harness.audio.info_cache import inspect_audio_files
from harness.data.dataset import Recording
from harness.data.schema import DatasetConfig, SourceConfig
from harness.data.sources.annotated_spans import crop_to_annotated_spans
from harness.data.sources.audio_index import AudioIndex
from harness.data.sources.dataset_keys import (
    Exclusions,
    KeyUsage,
    find_unmatched_classes,
    find_unmatched_exclusions,
    map_classes,
)
from harness.data.sources.recording_labels import (
    attach_labels,
    crop_to_reviewed,
    describe_overruns,
)
from harness.data.sources.source_labels import SourceLabels, read_source_labels, resolve_path
from harness.errors import HarnessError, format_truncated_list
from harness.storage.files import expand_user
from harness.storage.hashing import hash_json
from harness.tables import Labels
from harness.tables.label_types import Attribute
from harness.tables.merging import merge_labels
from harness.tables.split_names import find_named_split

CachePathFactory = Callable[[str], Path]
"""Returns the path of the cache file with a given name."""


@dataclass
class Diagnostics:
    """Errors stop a run, but only once all of them are known. Notes go into every output."""

    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped_clips: list[str] = field(default_factory=list)
    """A message for each clip that cannot be used."""
    unreadable_clips: list[str] = field(default_factory=list)
    """Those of `skipped_clips` whose audio file exists."""
    key_usage: KeyUsage = field(default_factory=KeyUsage)
    unlisted_paths: set[Path] = field(default_factory=set)
    """Audio files that their source has no labels for."""
    used_paths: set[Path] = field(default_factory=set)

    def add_notes(self, notes: list[str], subject: object, max_count: int) -> None:
        """Append the first `max_count` of `notes` on `subject`, and a count of the rest."""
        self.notes += notes[:max_count]
        if len(notes) > max_count:
            self.notes.append(f"{subject}: {len(notes) - max_count} more such notes.")

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Append a `HarnessError` of the block to `errors`, instead of raising it."""
        try:
            yield
        except HarnessError as error:
            self.errors.append(str(error))


def check_dataset_keys(config: DatasetConfig, diagnostics: Diagnostics) -> None:
    """Report the keys that match nothing and the unused audio, once every source has been read."""
    usage = diagnostics.key_usage
    if usage.unread_source_count:
        return
    diagnostics.errors += find_unmatched_exclusions(config.exclude, usage)
    diagnostics.errors += find_unmatched_classes(config, usage)
    unused = sorted(diagnostics.unlisted_paths - diagnostics.used_paths)
    if unused:
        diagnostics.notes.append(
            f"{len(unused)} audio files have no labels and are in no split: "
            f"{format_truncated_list((path.name for path in unused), 3)}."
        )


class SourceReader:
    """Reads the recordings of `source`, whose paths are relative to the directory `base`."""

    def __init__(
        self,
        source: SourceConfig,
        config: DatasetConfig,
        base: Path,
        diagnostics: Diagnostics,
        get_cache_path: CachePathFactory | None,
    ) -> None:
        self.source, self.config, self.base, self.diagnostics = source, config, base, diagnostics
        diagnostics.key_usage.unread_source_count += 1
        self.root = resolve_path(base, source.audio)
        self.audio = AudioIndex(self.root)
        self.exclusions = Exclusions(config.exclude, diagnostics.key_usage)
        cache_name = f"audio-{hash_json([str(self.root), source.labels])}"
        self.cache_path = get_cache_path(cache_name) if get_cache_path else None
        self.attributes: dict[str, Attribute] = {}
        self.missing: list[str] = []
        """The labelled clips that have no usable audio."""
        self.unannotated: list[Recording] = []
        """The recordings that have no file in a directory of label files."""

    def read(self) -> list[Recording]:
        """Return the labelled recordings, or all recordings if the source has no `labels`."""
        source_labels = self._read_labels()
        names = [name for name in self.audio.paths if not self._is_excluded(name)]
        names = list(filter(self._is_selected, names))
        parts = source_labels.parts
        labelled = {clip for labels in parts.values() for clip in labels.clips}
        if source_labels.lists_recordings:
            unlisted = (self.audio.paths[name] for name in names if name not in labelled)
            self.diagnostics.unlisted_paths.update(unlisted)
            names = [name for name in names if name in labelled]
        self.diagnostics.used_paths.update(self.audio.paths[name] for name in names)
        recordings = self._inspect_audio(names, labelled, parts)
        if self.source.labels is not None:
            self.unannotated = [r for name, r in recordings.items() if name not in labelled]
            recordings = {name: r for name, r in recordings.items() if name in labelled}
        is_filtered = self.source.skip_directories or self.source.split
        if not recordings and (self.source.labels or not is_filtered):
            example = f" Its labels name, for example, '{self.missing[0]}'." if self.missing else ""
            raise HarnessError(f"{self.root} has no usable audio.{example}")
        if self.source.labels is None:
            return list(recordings.values())
        clips = [c for r in self._attach_labels(recordings, parts) for c in crop_to_reviewed(r)]
        if self.source.annotated_spans is None:
            return clips
        spans_path = resolve_path(self.base, self.source.annotated_spans)
        return crop_to_annotated_spans(clips, spans_path, self.audio, set(self.missing))

    def _is_excluded(self, name: str) -> bool:
        if not self.config.exclude:
            return False
        # Not under `root`, in which symbolic links have lost the names that the user knows.
        return self.exclusions.matches(self.base / expand_user(self.source.audio) / name)

    def _is_selected(self, name: str) -> bool:
        """Return whether the source's `split`, `directories` and `skip_directories` keep `name`."""
        source = self.source
        if source.split is not None and self._get_attribute("split", name) not in source.split:
            return False
        if source.directories == ["."] and not source.skip_directories:
            return True
        parents = PurePosixPath(name).parents
        if name not in self.audio.paths:  # a clip without audio, whose name may have any prefix
            return len(parents) == 1 or not (
                any(PurePosixPath(d).name in parents[0].parts for d in source.skip_directories)
                or all(
                    PurePosixPath(d).name not in ("", *parents[0].parts) for d in source.directories
                )
            )
        is_skipped = any(PurePosixPath(d) in parents for d in source.skip_directories)
        return not is_skipped and any(PurePosixPath(d) in parents for d in source.directories)

    def _get_attribute(self, role: str, name: str) -> str:
        """Return the site or split that a column gives the recording `name`, or ""."""
        if role not in self.attributes:
            column = self.source.site_column if role == "site" else role
            raise HarnessError(
                f"{self.source.metadata or self.source.labels} has no {column} column."
            )
        column, values = self.attributes[role]
        cells = sorted(values.get(name, ()))
        if len(cells) > 1:
            raise HarnessError(f"{self.source.labels}: the {column} of '{name}' is both {cells}.")
        return "".join(cells)

    def _check_split_column(self) -> None:
        column, values = self.attributes.get("split", ("", {}))
        cells = sorted(set().union(*(values.get(name, ()) for name in self.audio.paths)))
        if self.source.split is None and len(set(map(find_named_split, cells))) > 1:
            raise HarnessError(
                f"{self.source.labels}: the column '{column}' marks the splits {cells}. Give each "
                f"source its own, as in `split: [{cells[0]}]`, or set `ignore_columns: [{column}]`."
            )

    def _read_labels(self) -> SourceLabels:
        """Read the source's labels, and record their notes and missing audio in `diagnostics`."""
        result = read_source_labels(
            self.source, self.config, self.base, self.audio, self.exclusions
        )
        self.attributes = result.attributes
        self._check_split_column()
        self.diagnostics.key_usage.labels |= result.classes
        self.diagnostics.key_usage.unread_source_count -= 1
        for clip in result.missing:
            if not self._is_excluded(clip) and self._is_selected(clip):
                self.missing.append(clip)
                reason = f"{clip} has labels, but no audio in {self.root}."
                self.diagnostics.skipped_clips.append(reason)
        label_notes = [note for labels in result.parts.values() for note in labels.notes]
        self.diagnostics.add_notes(result.notes + label_notes, self.source.labels, max_count=10)
        return result

    def _inspect_audio(
        self, names: list[str], labelled: set[str], parts: Mapping[Path, Labels]
    ) -> dict[str, Recording]:
        """Return the usable recordings among `names`, without their labels."""
        infos = inspect_audio_files([self.audio.paths[name] for name in names], self.cache_path)
        recordings = {}
        for name, (path, info) in zip(names, infos.items(), strict=True):
            if isinstance(info, AudioError):
                self._skip_unreadable(name, str(info), labelled)
            elif info.is_truncated and _has_events_after(parts, name, info.duration):
                reason = f"{path} is truncated: its labels go past its {info.duration:.1f} s."
                self._skip_unreadable(name, reason, labelled)
            else:
                audio = info.open(path, self.source.channel)
                site = self._get_site(name)
                recordings[name] = Recording(name, audio, info.content_hash, info.silent, site)
        return recordings

    def _skip_unreadable(self, name: str, reason: str, labelled: set[str]) -> None:
        if name in labelled or self.source.labels is None:
            self.missing.append(name)
            self.diagnostics.skipped_clips.append(reason)
            self.diagnostics.unreadable_clips.append(reason)
        else:
            self.diagnostics.notes.append(f"Unlabelled audio is left out: {reason}")

    def _get_site(self, name: str) -> str | None:
        site = self._get_attribute("site", name) if self.source.site_column else self.source.site
        if site or self.config.site_pattern is None:
            return site or None
        match = re.search(self.config.site_pattern, name)
        if not match:
            raise HarnessError(f"site_pattern does not match '{name}' in {self.root}.")
        return match[1 if match.groups() else 0]

    def _attach_labels(
        self, recordings: Mapping[str, Recording], parts: Mapping[Path, Labels]
    ) -> list[Recording]:
        parts = {
            path: labels.rename_clips({clip: clip for clip in labels.clips if clip in recordings})
            for path, labels in parts.items()
        }
        durations = {name: recording.audio.duration for name, recording in recordings.items()}
        event_parts = [labels.events for labels in parts.values() if labels.events]
        other_parts = [e for part in parts.values() for e in (part.unknown, part.rejected) if e]
        for events in [*event_parts, *other_parts]:
            with self.diagnostics.collect():
                seconds = np.array([durations[clip] for clip in events.clips])
                events.check_within(seconds)
                events.check_onsets(seconds)
        self.diagnostics.notes += describe_overruns(event_parts, durations)
        labels = merge_labels(self.root, parts)
        rejected_classes = labels.rejected.classes if labels.rejected else ()
        label_names = {*labels.classes, *rejected_classes}.union(*set(labels.annotated.values()))
        classes = map_classes(label_names, self.config)
        labelled, merge_count = attach_labels(recordings, labels, classes)
        if merge_count:
            self.diagnostics.notes.append(
                f"{self.source.labels}: {merge_count} events overlap another of their class; "
                "merged."
            )
        if self.source.annotated_classes is None:
            return labelled
        listed = self.source.annotated_classes
        return [
            replace(
                r, annotated=tuple(c for c in listed if r.annotated is None or c in r.annotated)
            )
            for r in labelled
        ]


def _has_events_after(parts: Mapping[Path, Labels], clip: str, seconds: float) -> bool:
    """Return whether an event of `clip` starts at or after `seconds`."""
    tables = (labels.events for labels in parts.values() if labels.events and clip in labels.clips)
    return any((events.rename_clips({clip: clip}).onset >= seconds).any() for events in tables)
