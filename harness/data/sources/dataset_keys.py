"""Applies `exclude`, `rename` and `classes`, and reports their entries that match nothing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from harness.data.schema import DatasetConfig
from harness.errors import format_suggestion, format_truncated_list
from harness.tables.names import ClipIndex, has_audio_suffix, normalize_unicode


@dataclass
class KeyUsage:
    """What the sources that have been read so far hold, to compare with the data set file."""

    excluded_paths: dict[str, set[str]] = field(default_factory=dict)
    """The absolute paths that each `exclude` entry has matched."""
    labels: set[str] = field(default_factory=set)
    """Every label, before `rename` and `classes` apply."""
    unread_source_count: int = 0
    """While this is positive, an entry may match something that is not known."""


class Exclusions:
    """The `exclude` entries. Each is the end of a path, such as `train/1.wav` or `*.json`."""

    def __init__(self, entries: Sequence[str], usage: KeyUsage) -> None:
        self._entries, self._index, self._usage = entries, ClipIndex(entries), usage
        self._patterns = [entry for entry in entries if "*" in entry]

    def matches(self, path: Path) -> bool:
        """Return whether the absolute `path` is excluded, and record that in the `KeyUsage`."""
        if not self._entries:
            return False
        absolute_path = os.path.normpath(path)
        entries = [self._entries[index] for index in self._index.match(absolute_path).indices]
        # `a` excludes a.wav, but `a.mp3` does not.
        entries = [
            entry
            for entry in entries
            if not has_audio_suffix(entry) or PurePath(entry).suffix.lower() == path.suffix.lower()
        ]
        entries += [entry for entry in self._patterns if path.match(entry)]
        for entry in entries:
            self._usage.excluded_paths.setdefault(entry, set()).add(absolute_path)
        return bool(entries)


def map_classes(labels: Iterable[str], config: DatasetConfig) -> dict[str, str]:
    """Return the class of each of `labels` that `rename` and `classes` do not drop."""
    rename = {normalize_unicode(old): new for old, new in config.rename.items()}
    kept = None if config.classes is None else set(map(normalize_unicode, config.classes))
    classes = {}
    for label in labels:
        name = normalize_unicode(rename.get(normalize_unicode(label), label) or "")
        if name and (kept is None or name in kept):
            classes[label] = name
    return classes


def find_unmatched_exclusions(entries: Sequence[str], usage: KeyUsage) -> Iterator[str]:
    """Yield an error message for each `exclude` entry that matches no file, or several."""
    for entry in entries:
        if entry not in usage.excluded_paths:
            yield (
                f"exclude: '{entry}' matches no file. Give the name of one file, the end of its "
                "path, or a pattern with `*`."
            )
            continue
        paths = usage.excluded_paths[entry]
        files = sorted({os.path.realpath(path) for path in paths if Path(path).exists()})
        if len(files) > 1 and "*" not in entry:
            names = format_truncated_list(files)
            yield f"exclude: '{entry}' may mean any of {names}. Give its path."


def find_unmatched_classes(config: DatasetConfig, usage: KeyUsage) -> Iterator[str]:
    """Yield an error message for each key of `rename` and entry of `classes` that no label has."""
    labels = set(map(normalize_unicode, usage.labels))
    for label in config.rename:
        if normalize_unicode(label) not in labels:
            yield f"rename: no label is '{label}'. {format_suggestion(label, labels)}"
    classes = set(map_classes(labels, config.model_copy(update={"classes": None})).values())
    for name in config.classes or ():
        if normalize_unicode(name) not in classes:
            yield f"classes: no label is of the class '{name}'. {format_suggestion(name, classes)}"
