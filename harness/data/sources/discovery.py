"""Inspects a directory of recordings and labels, and proposes its data set file."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.data.schema import CLASS_DIRECTORIES
from harness.data.sources.audio_index import AudioIndex, assign_recordings
from harness.data.sources.dataset_keys import Exclusions, KeyUsage, find_unmatched_exclusions
from harness.data.sources.desed import find_desed_root
from harness.errors import HarnessError, format_truncated_list
from harness.tables import LabelOptions, Labels
from harness.tables.class_directories import read_class_directories
from harness.tables.file_names import (
    describe_model_outputs,
    get_relative_name,
    is_per_recording,
    list_files,
)
from harness.tables.label_files import list_label_files, read_label_files
from harness.tables.label_tables import RAVEN_FORMAT
from harness.tables.merging import select_distinct

_SPLIT_WORDS = {"test": {"test", "eval"}, "select": {"select", "val", "valid", "validation", "dev"}}
_MAX_NAMES_PER_ROLE = 10


class DatasetDiscovery:
    """The data set file for `directory`, with paths relative to `base`, and each file's role.

    `label_column` and `exclude` have the meaning of those keys in the data set file. The
    constructor raises `HarnessError` if a label file cannot be read.
    """

    def __init__(
        self,
        directory: Path,
        base: Path,
        label_column: str | None = None,
        exclude: Sequence[str] = (),
    ) -> None:
        self._directory, self._base, self._label_column = directory, base, label_column
        self._exclude = list(exclude)
        self._sources: dict[str, list[Any]] = defaultdict(list)
        self._roles: dict[Path, str] = {}
        self._directories_by_filename: dict[str, set[Path]] = defaultdict(set)
        self._labels: dict[Path, Labels] = {}
        """Each label file of a source, under the names of its recordings."""
        self._label_directory: Path | None = None
        """The `labels` of the source that is a directory of label files."""
        self.config: dict[str, Any] = {"name": directory.name}
        if find_desed_root(directory):
            self.config["desed"] = self._format_path(directory)
        else:
            self._audio = AudioIndex(directory)
            self._discover_sources()
        for split, sources in self._sources.items():
            self.config[split] = sources[0] if len(sources) == 1 else sources
        if self._exclude:
            self.config["exclude"] = self._exclude

    def format_roles(self) -> str:
        """Return a line for each role, with the number of its files and the first of them."""
        names_by_role = defaultdict(list)
        for path, role in sorted(self._roles.items()):
            names_by_role[role].append(get_relative_name(path, self._directory))
        return "".join(
            f"{role} ({len(names)}): {format_truncated_list(names, _MAX_NAMES_PER_ROLE)}\n"
            for role, names in sorted(names_by_role.items())
        )

    def _format_path(self, path: Path) -> str:
        relative_path = Path(os.path.relpath(path, self._base)).as_posix()
        return f"./{relative_path}" if relative_path == CLASS_DIRECTORIES else relative_path

    def _discover_sources(self) -> None:
        paths = list_files(self._directory)
        self._roles = dict.fromkeys(paths, "Not labels, ignored")
        for path in paths:
            self._directories_by_filename[path.name].add(path.parent)
        usage = KeyUsage()
        exclusions = Exclusions(self._exclude, usage)
        excluded = set(filter(exclusions.matches, {*paths, *self._audio.paths.values()}))
        errors = list(find_unmatched_exclusions(self._exclude, usage))
        if errors:
            raise HarnessError("\n".join(errors))
        options = LabelOptions({"label": self._label_column} if self._label_column else {})
        candidates = [path for path in list_label_files(self._directory) if path not in excluded]
        files = read_label_files(candidates, options)
        # A source that is a directory recognizes a model's output only by its name.
        unmarked_outputs = [path for path, labels in files.labels.items() if labels.is_model_output]
        parts = {
            path: labels for path, labels in files.labels.items() if not labels.is_model_output
        }
        self._add_label_sources(parts)
        labelled = {clip for labels in self._labels.values() for clip in labels.clips}
        advice = " If it is not a label file, pass it to --exclude."
        files.check_failures(self._directory, self._audio, labelled, advice)
        model_outputs = [*files.model_outputs, *unmarked_outputs]
        if not labelled:
            labelled = self._add_class_directories(parts, model_outputs)
        for name, path in self._audio.paths.items():
            self._roles[path] = "Audio with labels" if name in labelled else "Audio without labels"
        if any(
            name not in labelled and path not in excluded
            for name, path in self._audio.paths.items()
        ):
            self._sources["unlabeled"].append(self._format_path(self._directory))
        self._roles |= dict.fromkeys(model_outputs, "A model's output, not read")
        self._roles |= dict.fromkeys(excluded, "Excluded")
        self._update_exclusions(usage, unmarked_outputs)

    def _add_label_sources(self, parts: Mapping[Path, Labels]) -> None:
        """Add a source for each table of many recordings, and one for all other label files."""
        event_files, tag_files = {}, {}
        for path, labels in parts.items():
            if labels.events or labels.unknown or labels.tags:
                self._roles[path] = "Labels without audio"
            is_own_file = is_per_recording(path, labels)
            if labels.tags is None and (is_own_file or labels.format_name == RAVEN_FORMAT):
                event_files[path] = labels
            elif is_own_file and not _find_named_split(get_relative_name(path, self._directory)):
                tag_files[path] = labels
            else:
                self._add_table(path, labels)
        # A directory of label files is one source, which holds either events or tags.
        if event_files or len(tag_files) == 1:
            for path, labels in tag_files.items():
                self._add_table(path, labels)
        elif tag_files:
            self._add_annotation_files("weak", tag_files)
        if event_files:
            self._add_annotation_files("strong", event_files)
        for has_tags in (False, True):
            select_distinct(
                {
                    p: labels
                    for p, labels in self._labels.items()
                    if (labels.events is None) == has_tags
                }
            )

    def _add_annotation_files(self, split: str, parts: dict[Path, Labels]) -> None:
        # If no path fits, the label files may be in a directory whose name says nothing.
        for directory in (self._directory, Path(os.path.commonpath([p.parent for p in parts]))):
            matched = assign_recordings(parts, directory, self._audio)[0]
            if matched:
                self._add_source(split, self._directory, directory, matched)
                self._label_directory = directory
                return

    def _add_table(self, path: Path, labels: Labels) -> None:
        # `south/labels.csv` is not about the audio beside `north/labels.csv`.
        same_name_directories = self._directories_by_filename[path.name]
        candidates = {
            clip: [
                name
                for name in self._audio.find_candidates(clip)
                if "/" in clip
                or self._audio.paths[name].parent == path.parent
                or self._audio.paths[name].parent not in same_name_directories
            ]
            for clip in labels.clips
        }
        votes = Counter(Path(name).parent for names in candidates.values() for name in names)
        table_name = get_relative_name(path, self._directory)
        words = set(re.findall(r"[^\W_]+", table_name))

        def rank_candidate(name: str) -> tuple[bool, int, int]:
            """Where `train` and `test` both hold a `1.wav`, prefer the one named like the table."""
            parent = Path(name).parent
            is_beside = self._audio.paths[name].parent == path.parent
            return is_beside, len(words.intersection(parent.parts)), votes[parent]

        names = {
            clip: max(names, key=rank_candidate) for clip, names in candidates.items() if names
        }
        if names:
            directories = [self._audio.paths[name].parent for name in names.values()]
            split = _find_named_split(table_name) or ("weak" if labels.events is None else "strong")
            audio_directory = Path(os.path.commonpath(directories))
            self._add_source(split, audio_directory, path, {path: labels.rename_clips(names)})

    def _add_source(
        self, split: str, audio_directory: Path, labels_path: Path, parts: Mapping[Path, Labels]
    ) -> None:
        source = {
            "audio": self._format_path(audio_directory),
            "labels": self._format_path(labels_path),
        }
        if self._label_column:
            source["label_column"] = self._label_column
        self._sources[split].append(source)
        self._labels |= parts
        for path, labels in parts.items():
            self._roles[path] = f"Labels for {split}, as {labels.format_name}"

    def _add_class_directories(
        self, unmatched: Mapping[Path, Labels], model_outputs: Sequence[Path]
    ) -> set[str]:
        """Add the subdirectories as classes, if nothing contradicts it. Return the tagged audio."""
        names = [str(path) for path, labels in unmatched.items() if labels.classes]
        if names:
            raise HarnessError(
                f"These label files match no audio in {self._directory}: "
                f"{format_truncated_list(names)}. Add the audio, or pass them to --exclude."
            )
        tags = read_class_directories(self._directory, self._audio.paths).tags or {}
        # A model's output among the recordings suggests field sites, not classes.
        has_nested_outputs = any(path.parent != self._directory for path in model_outputs)
        if has_nested_outputs or len(set(tags.values())) < 2:
            notes = (
                [describe_model_outputs(self._directory, model_outputs)] if model_outputs else []
            )
            message = (
                f"{self._directory} has no labels that name its audio. They can be tables with a "
                "filename column, a label file for each recording, or a directory for each class "
                f"(`labels: {CLASS_DIRECTORIES}` in a data set file)."
            )
            raise HarnessError(" ".join([message, *notes]))
        source = {"audio": self._format_path(self._directory), "labels": CLASS_DIRECTORIES}
        self._sources["weak"].append(source)
        return set(tags)

    def _update_exclusions(self, usage: KeyUsage, unmarked_outputs: Sequence[Path]) -> None:
        """Keep in `exclude` only what a source would otherwise read, since the rest is an error."""
        audio_paths = set(self._audio.paths.values())
        paths = [Path(path) for paths in usage.excluded_paths.values() for path in paths]
        self._exclude = [
            Path(self._directory.name, get_relative_name(path, self._directory)).as_posix()
            for path in [*paths, *unmarked_outputs]
            if path in audio_paths or self._label_directory in path.parents
        ]


def _find_named_split(relative_path: str) -> str | None:
    """Return `test` or `select` if a word of a label file's `relative_path` names that split."""
    words = set(re.findall("[a-z]+", relative_path.lower()))
    return next((split for split, names in _SPLIT_WORDS.items() if names & words), None)
