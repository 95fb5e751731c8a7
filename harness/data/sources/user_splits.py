"""Turns the marks of a user's own split into the filters of sources, for `harness data init`."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from harness.errors import HarnessError
from harness.tables.split_names import SPLIT_WORDS, find_named_split

Marker = tuple[str, str]
"""A split, and the directory that holds it."""
Filter = dict[str, Any]
"""Keys of a source that choose among its recordings."""


def find_marker(name: str, min_depth: int = 0) -> Marker | None:
    """Return the split that a directory of the relative path `name` names.

    Of several, the earliest in `SPLIT_WORDS` wins, so `dev/test` and `test/train` are test sets.
    The first `min_depth` directories are not considered.
    """
    parts = name.split("/")[:-1]
    splits = [None] * min_depth + list(map(find_named_split, parts[min_depth:]))
    for split in SPLIT_WORDS:
        if split in splits:
            return split, "/".join(parts[: splits.index(split) + 1])
    return None


def divide_by_directory(markers: Iterable[Marker], root: str) -> Iterator[tuple[str, Filter]]:
    """Yield each split of `markers`, with its filter for a source whose audio is `root`."""
    paths = {(split, posixpath.relpath(directory, root)) for split, directory in set(markers)}
    paths = {(split, "." if path.startswith("..") else path) for split, path in paths}
    for split in sorted({split for split, _ in paths}):
        own = sorted(path for other, path in paths if other == split)
        prefixes = tuple("" if path == "." else f"{path}/" for path in own)
        others = (path for other, path in paths if other != split and path != ".")
        keys = {
            "directories": [] if "." in own or len(own) == len(paths) else own,
            "skip_directories": sorted(path for path in others if path.startswith(prefixes)),
        }
        yield split, {key: value for key, value in keys.items() if value}


def divide_by_column(
    values: Mapping[str, set[str]], source: object
) -> Iterator[tuple[str, Filter]]:
    """Yield the split and filter for each part of the recordings, given each one's `values`."""
    splits = {}
    for name, cells in values.items():
        split = find_named_split(min(cells)) if len(cells) == 1 else None
        if split is None:
            raise HarnessError(
                f"{source}: the split of '{name}' is {sorted(cells) or 'missing'}; expected one of "
                "train, validation and test. Correct it, or name the column with --ignore-column."
            )
        splits[min(cells)] = split
    for split in sorted(set(splits.values())):
        yield split, {"split": sorted(value for value in splits if splits[value] == split)}
