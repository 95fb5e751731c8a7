"""Inspects a directory of recordings and labels, and proposes its data set file."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from harness.data.schema import CLASS_DIRECTORIES
from harness.data.sources.audio_index import AudioIndex, assign_recordings
from harness.data.sources.dataset_keys import Exclusions, KeyUsage, find_unmatched_exclusions
from harness.data.sources.desed import find_desed_root
from harness.data.sources.user_splits import (
    Marker,
    divide_by_column,
    divide_by_directory,
    find_marker,
)
from harness.errors import HarnessError, format_truncated_list
from harness.tables import LabelOptions, Labels
from harness.tables.class_directories import is_unlabelled_directory
from harness.tables.clip_tables import read_metadata
from harness.tables.file_names import get_relative_name, is_per_recording, list_files
from harness.tables.label_files import list_label_files, lists_recordings, read_label_files
from harness.tables.label_tables import RAVEN_FORMAT
from harness.tables.merging import merge_attributes, select_distinct
from harness.tables.split_names import find_named_split

_MAX_NAMES_PER_ROLE = 10


class DatasetDiscovery:
    """The data set file for `directory`, with paths relative to `base`, and each file's role.

    The other arguments are the options of `harness data init`. The constructor raises
    `HarnessError` if a file may hold labels and cannot be read, or has two possible meanings.
    """

    def __init__(
        self,
        directory: Path,
        base: Path,
        label_column: str | None = None,
        exclude: Sequence[str] = (),
        ignore_columns: Sequence[str] = (),
        subdirectories: Literal["classes", "unlabeled"] | None = None,
    ) -> None:
        self._directory, self._base, self._subdirectories = directory, base, subdirectories
        columns = {"label": label_column} if label_column else {}
        self._options = LabelOptions(columns, ignore_columns=ignore_columns)
        self._label_keys = {"label_column": label_column, "ignore_columns": list(ignore_columns)}
        self._sources: list[tuple[str, str, dict[str, Any]]] = []
        """The user's split, the kind of labels and the keys of each source."""
        self._roles: dict[Path, str] = {}
        self._labels: dict[Path, Labels] = {}
        """Each label file of a source, under the names of its recordings."""
        self._metadata: dict[Path, Labels] = {}
        self._splits_by_site: dict[str, set[str]] = defaultdict(set)
        self.config: dict[str, Any] = {"name": directory.name}
        if find_desed_root(directory):
            self.config |= {"desed": self._format_path(directory), "exclude": list(exclude)}
        else:
            self._audio = AudioIndex(directory)
            self._discover_sources(exclude)
        self.config = {key: value for key, value in self.config.items() if value}

    def format_roles(self) -> str:
        """Return a line for each role, with the number of its files and the first of them."""
        names_by_role = defaultdict(list)
        for path, role in sorted(self._roles.items()):
            names_by_role[role].append(self._get_name(path))
        return "".join(
            f"{role} ({len(names)}): {format_truncated_list(names, _MAX_NAMES_PER_ROLE)}\n"
            for role, names in sorted(names_by_role.items())
        )

    def _get_name(self, path: Path) -> str:
        return get_relative_name(path, self._directory)

    def _format_path(self, path: Path) -> str:
        relative_path = Path(os.path.relpath(path, self._base)).as_posix()
        return f"./{relative_path}" if relative_path == CLASS_DIRECTORIES else relative_path

    def _discover_sources(self, exclude: Sequence[str]) -> None:
        self._roles = dict.fromkeys(list_files(self._directory), "Not labels, ignored")
        usage, audio_paths = KeyUsage(), set(self._audio.paths.values())
        excluded = set(filter(Exclusions(exclude, usage).matches, {*self._roles, *audio_paths}))
        for error in find_unmatched_exclusions(exclude, usage):
            raise HarnessError(error)
        candidates = [path for path in list_label_files(self._directory) if path not in excluded]
        files = read_label_files(candidates, self._options)
        advice = " If it is not a label file, pass it to --exclude."
        files.check_failures(self._directory, self._audio, advice)
        self._read_metadata(files.failures)
        self._add_label_sources(files.labels)
        labelled = {clip for labels in self._labels.values() for clip in labels.clips}
        unmatched = [path for path, labels in files.labels.items() if labels.classes]
        if unmatched and not labelled:
            raise HarnessError(
                f"These label files match no audio in {self._directory}: "
                f"{format_truncated_list(unmatched)}. Add the audio, or pass them to --exclude."
            )
        if self._subdirectories == "classes":
            labelled |= self._add_class_directories()
        elif not labelled and self._subdirectories is None:
            message = (
                f"{self._directory} has no labels that name its audio: no table with a filename "
                "column, and no label file for a recording. If each subdirectory holds one class, "
                "pass --class-directories. If the audio has no labels, pass --unlabeled."
            )
            raise HarnessError(" ".join([message, *files.describe_model_outputs(self._directory)]))
        for name, path in self._audio.paths.items():
            self._roles[path] = "Audio with labels" if name in labelled else "Audio without labels"
        self._roles |= dict.fromkeys(files.model_outputs, "A model's output, not read")
        self._roles |= dict.fromkeys(excluded, "Excluded")
        self._write_sources("Audio without labels" in self._roles.values())
        self._check_split_lists(files.failures)
        # An entry that no source would otherwise read is an error.
        label_paths = {self._base / keys["labels"] for _, _, keys in self._sources}
        directories = {Path(os.path.normpath(path)) for path in label_paths}
        read_paths = {*audio_paths, *list_label_files(self._directory)}
        self.config["exclude"] = [
            entry
            for entry in exclude
            if any(
                path in audio_paths or (path in read_paths and directories & set(path.parents))
                for path in map(Path, usage.excluded_paths[entry])
            )
        ]

    def _read_metadata(self, paths: Iterable[Path]) -> None:
        """Find the table, if any, that gives the recordings' sites or splits but no labels."""
        for path in paths:
            with suppress(HarnessError):
                metadata = read_metadata(path, self._options)
                if metadata.attributes:
                    self._metadata[path] = metadata
                    self._roles[path] = f"The {' and '.join(metadata.attributes)} of recordings"
        if len(self._metadata) > 1:
            raise HarnessError(
                f"Several tables give sites or splits: {format_truncated_list(self._metadata)}. "
                "Join them, or pass all but one to --exclude."
            )
        self._metadata = {p: self._audio.match_labels(m)[0] for p, m in self._metadata.items()}

    def _check_split_lists(self, paths: Iterable[Path]) -> None:
        for path in paths:
            split = find_named_split(path.stem)
            is_lost = split in ("test", "select") and split not in self.config
            if is_lost and lists_recordings(path, self._audio, min_cell_count=1):
                raise HarnessError(
                    f"{path} seems to list the recordings of a split. Give them in a table with "
                    "the columns filename and split instead, or pass the file to --exclude."
                )

    def _add_label_sources(self, parts: Mapping[Path, Labels]) -> None:
        """Add sources for each table of many recordings, and for all other label files."""
        event_files, tag_files = {}, {}
        for path, labels in parts.items():
            if labels.events or labels.unknown or labels.tags:
                self._roles[path] = "Labels without audio"
            is_own_file = is_per_recording(path, labels)
            is_raven = labels.format_name == RAVEN_FORMAT and not find_named_split(path.stem)
            if labels.tags is None and (is_own_file or is_raven):
                event_files[path] = labels
            elif is_own_file:
                tag_files[path] = labels
            else:
                self._add_table(path, labels, parts)
        # A directory of label files is one source, which holds either events or tags.
        if event_files or len(tag_files) == 1:
            for path, labels in tag_files.items():
                self._add_table(path, labels, parts)
        self._add_annotation_files(event_files or (tag_files if len(tag_files) > 1 else {}))
        select_distinct({p: part for p, part in self._labels.items() if part.tags is None})
        select_distinct({p: part for p, part in self._labels.items() if part.events is None})

    def _add_annotation_files(self, parts: dict[Path, Labels]) -> None:
        directory = self._directory
        matched = assign_recordings(parts, directory, self._audio)[0]
        if parts and not matched:  # they may be in a directory whose name says nothing
            directory = Path(os.path.commonpath([path.parent for path in parts]))
            matched = assign_recordings(parts, directory, self._audio)[0]
        parts_by_marker: dict[Marker | None, dict[Path, Labels]] = defaultdict(dict)
        for path, labels in matched.items():
            parts_by_marker[find_marker(self._get_name(path))][path] = labels
        # `labels/test/a.txt` marks a split where the audio's own path does not.
        for marker, own in parts_by_marker.items():
            if marker and not any(find_marker(c) for labels in own.values() for c in labels.clips):
                markers = {n: find_marker(n) or (marker[0], ".") for n in self._audio.paths}
                self._add_sources(".", self._directory / marker[1], own, markers)
        remaining = {path: labels for path, labels in matched.items() if path not in self._labels}
        if remaining:
            # A directory of label files also brings the recordings that have none.
            markers = {name: find_marker(name) or ("train", ".") for name in self._audio.paths}
            self._add_sources(".", directory, remaining, markers)

    def _add_table(self, path: Path, labels: Labels, label_paths: Iterable[Path]) -> None:
        # `south/labels.csv` is not about the audio beside `north/labels.csv`.
        others = {other.parent for other in label_paths if other.name == path.name} - {path.parent}
        candidates = [
            (clip, name)
            for clip in labels.clips
            for name in self._audio.find_candidates(clip)
            if "/" in clip or self._audio.paths[name].parent not in others
        ]
        marker = find_marker(self._get_name(path))
        split = find_named_split(path.stem) or (marker and marker[0])
        # Where `train` and `test` both hold a `1.wav`, the table's own path has to choose.
        for is_in_scope in (
            lambda audio, _: path.parent in audio.parents,
            lambda audio, name: path.stem in audio.parts or (find_marker(name) or "-")[0] == split,
            lambda audio, _: path.parent == audio.parent,
        ):
            if len(dict(candidates)) < len(candidates):
                in_scope = [c for c in candidates if is_in_scope(self._audio.paths[c[1]], c[1])]
                candidates = in_scope or candidates
        names = dict(candidates)
        for clip, name in set(candidates) - set(names.items()):
            raise HarnessError(
                f"'{clip}' in {path} may mean {name} or {names[clip]}. Give its path."
            )
        if names:
            root = posixpath.commonpath(list(map(posixpath.dirname, names.values()))) or "."
            default, is_named = (split or "train", "."), find_named_split(path.stem)
            markers = {
                n: default if is_named else find_marker(n) or default for n in names.values()
            }
            self._add_sources(root, path, {path: labels.rename_clips(names)}, markers)

    def _add_class_directories(self) -> set[str]:
        """Add the subdirectories as classes, or theirs if they name splits. Return the audio."""
        common = posixpath.commonpath(list(map(posixpath.dirname, self._audio.paths)))
        depth = len(Path(common).parts)
        markers_by_root: dict[str, dict[str, Marker]] = defaultdict(dict)
        for name in self._audio.paths:
            parts = name.split("/")
            # A directory without subdirectories is a class, even if it is called `train`.
            split = find_named_split(parts[depth]) if len(parts) > depth + 2 else None
            root = "/".join(parts[: depth + bool(split)]) or "."
            marker = (split, root) if split else find_marker(name, depth + 1)
            if len(parts) > depth + 1 and not is_unlabelled_directory(parts[depth + bool(split)]):
                markers_by_root[root][name] = marker or ("train", root)
        if not markers_by_root or (len(markers_by_root) > 1 and (common or ".") in markers_by_root):
            raise HarnessError(
                f"--class-directories: the subdirectories of {self._directory / common} must be "
                "several classes, or all be splits that hold classes."
            )
        for root, markers in markers_by_root.items():
            labels = Labels("class directories", tags=dict.fromkeys(markers, ()))
            self._add_sources(root, None, {self._directory / root: labels}, markers)
        return set().union(*markers_by_root.values())

    def _add_sources(
        self,
        root: str,
        labels_path: Path | None,
        parts: Mapping[Path, Labels],
        markers: Mapping[str, Marker],
    ) -> None:
        """Add a source for each of the user's splits among the recordings that `parts` label.

        `markers` gives the split of each recording, unless a column does.
        """
        keys: dict[str, Any] = {"audio": self._format_path(self._directory / root)}
        keys["labels"] = self._format_path(labels_path) if labels_path else CLASS_DIRECTORIES
        keys |= self._label_keys | {"metadata": next(map(self._format_path, self._metadata), None)}
        kind = "weak" if any(labels.events is None for labels in parts.values()) else "strong"
        names = [clip for labels in parts.values() for clip in labels.clips]
        attributes = merge_attributes([*self._metadata.values(), *parts.values()])
        keys["site_column"], sites = attributes.get("site", (None, {}))
        split_values = attributes["split"].values if "split" in attributes else {}
        values = {name: split_values.get(name, set()) for name in names}
        cells = set().union(*values.values())
        splits = {n: find_named_split(" ".join(values[n])) or markers[n][0] for n in names}
        has_column = len(cells) > 1 or any(map(find_named_split, cells))
        filters = dict(
            divide_by_column(values, labels_path)
            if has_column
            else divide_by_directory(markers.values(), root)
        )
        used_splits = sorted(set(splits.values()))
        self._sources += [(split, kind, keys | filters[split]) for split in used_splits]
        for name in names:
            for site in sites.get(name, ()):
                self._splits_by_site[site].add(splits[name])
        for path, labels in parts.items() if labels_path else ():
            self._labels[path] = labels
            targets = " and ".join(kind if split == "train" else split for split in used_splits)
            self._roles[path] = f"Labels for {targets}, as {labels.format_name}"

    def _write_sources(self, has_unlabelled_audio: bool) -> None:
        """Add the sources to `config`, with one for any unlabelled audio that is not held out."""
        training = {"train"} if any(s[0] == "train" for s in self._sources) else {"train", "dev"}
        # One site cannot be held out, and the user's own split may divide a site on purpose.
        site_splits = self._splits_by_site.values()
        uses_sites = len(site_splits) > 1 and all(len(splits) == 1 for splits in site_splits)
        sources = defaultdict(list)
        for split, kind, keys in self._sources:
            name = kind if split in training else "test" if split == "test" else "select"
            keys = keys if uses_sites else keys | {"site_column": None}
            sources[name].append({key: value for key, value in keys.items() if value})
        if has_unlabelled_audio:
            sources["unlabeled"].append(self._build_unlabelled_source(training, uses_sites))
        self.config |= {
            name: items[0] if len(items) == 1 else items for name, items in sources.items()
        }

    def _build_unlabelled_source(self, training: set[str], uses_sites: bool) -> Any:
        markers = set(filter(None, map(find_marker, self._audio.paths)))
        skipped = sorted(directory for split, directory in markers if split not in training)
        keys: dict[str, Any] = {"skip_directories": skipped} if skipped else {}
        for path, metadata in self._metadata.items():
            keys["metadata"] = self._format_path(path)
            if "split" in metadata.attributes:
                cells = {""}.union(*metadata.attributes["split"].values.values())
                keys["split"] = sorted(
                    c for c in cells if (find_named_split(c) or "train") in training
                )
            if "site" in metadata.attributes and uses_sites:
                keys["site_column"] = metadata.attributes["site"].column
        audio = self._format_path(self._directory)
        return {"audio": audio, **keys} if keys else audio
