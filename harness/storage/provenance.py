"""Records which command wrote an output file, so that no other file is replaced by accident.

An output directory has a hidden manifest with one JSON line per file written. It is only appended
to, so several commands can write into one directory at the same time.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, format_truncated_list
from harness.storage.files import atomic_write
from harness.storage.hashing import hash_file

MANIFEST_FILENAME = ".harness-outputs.jsonl"
ANY_CONTENT = ""
"""The content hash of a log, which grows while it is written and which any command may replace."""

CommandKey = str | Mapping[str, Any]
"""A hash of all that a command depends on, or JSON values by setting, which errors then name."""
Manifest = dict[str, list[tuple[str, CommandKey]]]
"""For each relative path, the content hash and command key of every version written."""


class OutputGuard:
    """Writes output files, and replaces only the unedited output of a command with an equal key.

    With `overwrite`, any regular file is replaced. The manifest is in `root`, or without `root` in
    each file's own directory.
    """

    def __init__(self, overwrite: bool, root: Path | None = None) -> None:
        self.overwrite, self.root = overwrite, root
        self._manifests: dict[Path, Manifest] = {}

    def check_replaceable(self, path: Path, command_key: CommandKey) -> None:
        """Raise `HarnessError` if writing `path` would destroy anything else."""
        if not path.exists():
            return
        if not path.is_file():
            raise HarnessError(f"Cannot write {path}: it exists and is not a regular file.")
        if self.overwrite:
            return
        versions, content_hash = self._get_versions(path), hash_file(path)
        keys = [key for recorded_hash, key in versions if recorded_hash == content_hash]
        if command_key in keys or ANY_CONTENT in dict(versions):
            return
        if keys:
            reason = f"was written with {_describe_difference(keys[-1], command_key)}"
        else:
            reason = "has changed since it was written" if versions else "already exists"
        raise HarnessError(f"{path} {reason}. Choose another path, or pass --overwrite.")

    def is_edited(self, path: Path, command_key: CommandKey) -> bool:
        """Return whether a command with `command_key` wrote `path`, and it has changed since."""
        versions = self._get_versions(path)
        if self.overwrite or not (versions and versions[-1][1] == command_key and path.is_file()):
            return False
        return hash_file(path) not in dict(versions)

    @contextmanager
    def write(self, path: Path, command_key: CommandKey) -> Iterator[Path]:
        """Like `atomic_write`, with `check_replaceable` and an entry in the manifest."""
        with atomic_write(path) as temporary:
            yield temporary
            content_hash = self._record_replacement(temporary, path, command_key)
        # An edit that restores an earlier version, as by deleting the new rows, is still an edit.
        self._replace_versions(path, [(content_hash, command_key)])

    def publish(self, source: Path, path: Path, command_key: CommandKey) -> None:
        """Like `write`, for a finished file `source`, which stays if it cannot be renamed."""
        content_hash = self._record_replacement(source, path, command_key)
        source.replace(path)
        self._replace_versions(path, [(content_hash, command_key)])

    def _record_replacement(self, source: Path, path: Path, command_key: CommandKey) -> str:
        self.check_replaceable(path, command_key)
        content_hash = hash_file(source)
        self.record(path, content_hash, command_key)
        return content_hash

    def move(self, source: Path, target: Path) -> None:
        """Rename an output, edited or not, together with its recorded versions, if it can be."""
        if not source.is_file() or target.exists():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        self._replace_versions(target, list(self._get_versions(source)))
        source.rename(target)
        self._replace_versions(source, [])

    def record(self, path: Path, content_hash: str, command_key: CommandKey) -> None:
        """Record a version before it is written, so that an interruption leaves none unrecorded."""
        versions = self._get_versions(path)
        if (content_hash, command_key) not in versions:
            versions.append((content_hash, command_key))
            self._append_entries(path, [(content_hash, command_key)])

    def remove(self, path: Path) -> None:
        """Delete the output `path` unless it was edited, and drop its recorded versions."""
        versions = self._get_versions(path)
        if path.is_file() and dict(versions).keys() & {ANY_CONTENT, hash_file(path)}:
            path.unlink()
        self._replace_versions(path, [])

    def get_manifest(self, directory: Path) -> Manifest:
        if directory not in self._manifests:
            self._manifests[directory] = _read_manifest(directory / MANIFEST_FILENAME)
        return self._manifests[directory]

    def _get_versions(self, path: Path) -> list[tuple[str, CommandKey]]:
        directory = self.root or path.parent
        return self.get_manifest(directory)[path.relative_to(directory).as_posix()]

    def _replace_versions(self, path: Path, versions: list[tuple[str, CommandKey]]) -> None:
        if self._get_versions(path) != versions:
            self._get_versions(path)[:] = versions
            self._append_entries(path, [(), *versions])

    def _append_entries(self, path: Path, versions: Iterable[Iterable[object]]) -> None:
        directory = self.root or path.parent
        name = path.relative_to(directory).as_posix()
        lines = [f"\n{json.dumps([name, *version])}" for version in versions]
        with (directory / MANIFEST_FILENAME).open("a", encoding="utf-8") as manifest:
            manifest.write("".join(lines))


def _describe_difference(recorded: CommandKey, requested: CommandKey) -> str:
    if not (isinstance(recorded, Mapping) and isinstance(requested, Mapping)):
        return "another model, other audio or other options"
    settings = [name for name, value in requested.items() if recorded.get(name) != value]
    return f"a command that differs in {format_truncated_list(settings)}"


def is_recorded_output(path: Path) -> bool:
    """Return whether a command wrote `path`, and nobody edited it."""
    manifest_path = path.parent.resolve() / MANIFEST_FILENAME
    if not manifest_path.is_file():
        return False
    versions = _read_cached_manifest(manifest_path, manifest_path.stat().st_size).get(path.name)
    return versions is not None and hash_file(path) in dict(versions)


@lru_cache(maxsize=1)
def _read_cached_manifest(path: Path, size: int) -> Manifest:
    """Cache `_read_manifest`. `size` is in the key, because every change appends to the file."""
    return _read_manifest(path)


def _read_manifest(path: Path) -> Manifest:
    manifest: Manifest = defaultdict(list)
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, TypeError):  # an interruption may have truncated a line
            name, *version = json.loads(line)
            if version:
                content_hash, command_key = version
                manifest[str(name)].append((str(content_hash), command_key))
            else:
                manifest.pop(name, None)
    return manifest
