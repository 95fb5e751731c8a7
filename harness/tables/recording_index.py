"""Matches the clip names and the file names of labels with known recordings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from harness.errors import HarnessError, format_truncated_list
from harness.tables.file_names import (
    get_relative_name,
    is_per_recording,
    list_clip_names,
    qualify_clip,
    strip_content_directories,
)
from harness.tables.label_types import OWN_CLIP, Labels
from harness.tables.names import ClipIndex, ClipMatch, normalize_path

_Key = TypeVar("_Key")
_NO_MATCH = ClipMatch([], 0)


class RecordingIndex:
    """Looks up recordings, whose `names` are paths relative to the directory `root`."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self.root, self._names = root, names
        self._index = ClipIndex(self._names)

    @cached_property
    def _stripped_index(self) -> ClipIndex:
        return ClipIndex([strip_content_directories(name) for name in self._names])

    def find_candidates(self, clip: str) -> list[str]:
        """Return the names of the recordings that `clip` may mean."""
        return [self._names[index] for index in self._index.match(clip).indices]

    def match_table(self, clips: Iterable[str]) -> dict[str, str | None]:
        """Return the recording of each clip name of one table, or None if it has no audio.

        A table may serve several directories: where `root` is `train`, the clip `test/0.wav` is
        omitted from the result.
        """
        matches = {clip: self._index.match(clip) for clip in clips}
        other_directories = self._find_other_directories(matches)
        if other_directories:
            matches = {c: m for c, m in matches.items() if _get_parent(c) not in other_directories}
        return self._resolve(matches, {clip: f"'{clip}'" for clip in matches})

    def match_label_files(
        self, parts: Mapping[Path, Labels], directory: Path
    ) -> dict[Path, dict[str, str | None]]:
        """Return the recording of each clip of each label file in `directory`, or None."""
        matches: dict[tuple[Path, str], ClipMatch] = {}
        named_after_file = []
        for path, labels in parts.items():
            clips = labels.clips or (OWN_CLIP,)
            label_path = get_relative_name(path, directory)
            listed_clips = () if is_per_recording(path, labels) else clips
            file_matches = [self._match_first([qualify_clip(c, label_path)]) for c in listed_clips]
            if len(clips) == 1 and not any(match.indices for match in file_matches):
                file_matches = [self._match_label_path(path, directory)]
                named_after_file.append((path, clips[0]))
            matches.update(zip(((path, clip) for clip in clips), file_matches, strict=True))
        # `siteB/0001.txt` labels `0001.wav` only if no other directory fits the audio better.
        agreements = {
            key: self._count_shared_directories(matches[key].prefix) if matches[key].prefix else 1
            for key in named_after_file
            if matches[key].indices
        }
        if any(agreements.values()):
            matches.update({key: _NO_MATCH for key, count in agreements.items() if not count})
        descriptions = {
            (path, clip): f"'{clip}' in {path}" if clip else str(path) for path, clip in matches
        }
        recordings: dict[Path, dict[str, str | None]] = {path: {} for path in parts}
        for (path, clip), name in self._resolve(matches, descriptions).items():
            recordings[path][clip] = name
        return recordings

    def find_by_label_path(self, path: Path, directory: Path) -> list[str]:
        """Return the recordings that the file at `path` in `directory` is named after."""
        return [self._names[index] for index in self._match_label_path(path, directory).indices]

    def _match_label_path(self, path: Path, directory: Path) -> ClipMatch:
        if path.is_relative_to(self.root):
            for name in list_clip_names(get_relative_name(path, self.root), any_ending=True):
                match = self._index.match(name)
                if match.is_same_path:
                    return match
        return self._match_first(
            list_clip_names(get_relative_name(path, directory), any_ending=True)
        )

    def _match_first(self, names: Iterable[str]) -> ClipMatch:
        for name in names:
            match = self._index.match(name)
            if not match.is_same_path:
                match = self._stripped_index.match(strip_content_directories(name))
            if match.indices:
                return match
        return _NO_MATCH

    def _count_shared_directories(self, prefix: str) -> int:
        """Return how many trailing components the normalized path `prefix` shares with `root`."""
        root = normalize_path(self.root.as_posix())
        pairs = zip(prefix.split("/")[::-1], root.split("/")[::-1], strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    def _find_other_directories(self, matches: Mapping[str, ClipMatch]) -> set[str]:
        """Return the directories in clip names that are the siblings of one that names `root`."""
        prefixes = {match.prefix for match in matches.values() if match.prefix}
        own_prefix = max(prefixes, key=self._count_shared_directories, default="")
        shared_count = self._count_shared_directories(own_prefix) if own_prefix else 0
        if not shared_count:
            return set()
        own_parts = own_prefix.split("/")
        parent_parts = own_parts[:-shared_count]
        other_directories = set()
        for directory in set(map(_get_parent, matches)):
            parts = directory.split("/")
            is_sibling = len(parts) >= len(own_parts) and parts[: len(parent_parts)] == parent_parts
            if directory and is_sibling and parts[: len(own_parts)] != own_parts:
                other_directories.add(directory)
        return other_directories

    def _resolve(
        self, matches: Mapping[_Key, ClipMatch], descriptions: Mapping[_Key, str]
    ) -> dict[_Key, str | None]:
        """Return each key's recording. A key with its exact path displaces any other."""
        claims: dict[int, list[_Key]] = defaultdict(list)
        for key, match in matches.items():
            if len(match.indices) > 1:
                names = format_truncated_list(self._names[index] for index in match.indices)
                raise HarnessError(f"{descriptions[key]} may mean any of {names}. Give its path.")
            if match.indices:
                claims[match.indices[0]].append(key)
        recordings: dict[_Key, str | None] = dict.fromkeys(matches)
        for index, keys in claims.items():
            closest = [key for key in keys if matches[key].is_same_path] or keys
            key_by_prefix = {matches[key].prefix: key for key in closest if matches[key].prefix}
            if len(key_by_prefix) > 1:
                first, second, *_ = (descriptions[key] for key in key_by_prefix.values())
                raise HarnessError(
                    f"Both {first} and {second} may mean {self.root / self._names[index]}. Set "
                    "`audio` to the directory that the names in the labels start from."
                )
            recordings.update(dict.fromkeys(closest, self._names[index]))
        return recordings


def _get_parent(clip: str) -> str:
    return normalize_path(clip).rpartition("/")[0]
