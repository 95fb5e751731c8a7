"""Records which command wrote an output file, so that no other file is replaced by accident.

Each output directory has a hidden manifest with one JSON line per file written. It is only
appended to, so several commands can write into one directory at the same time.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from harness.errors import HarnessError
from harness.storage.files import atomic_write
from harness.storage.hashing import hash_file

MANIFEST_FILENAME = ".harness-outputs.jsonl"

Manifest = dict[str, set[tuple[str, str]]]
"""For each file name, the content hash and command key of every version written."""


class OutputGuard:
    """Writes output files, and replaces only the unedited output of an equivalent command.

    Commands are equivalent if they have the same `command_key`, a hash of all that they depend on.
    With `overwrite`, any regular file is replaced.
    """

    def __init__(self, overwrite: bool) -> None:
        self.overwrite = overwrite
        self._manifests: dict[Path, Manifest] = {}

    def check_replaceable(self, path: Path, command_key: str) -> None:
        """Raise `HarnessError` if writing `path` would destroy anything else."""
        if not path.exists():
            return
        if not path.is_file():
            raise HarnessError(f"Cannot write {path}: it exists and is not a regular file.")
        if self.overwrite:
            return
        versions, content_hash = self._get_manifest(path.parent)[path.name], hash_file(path)
        if (content_hash, command_key) in versions:
            return
        if any(content_hash == recorded_hash for recorded_hash, _ in versions):
            reason = "was written with another model, other audio or other options"
        elif versions:
            reason = "has changed since it was written"
        else:
            reason = "already exists"
        raise HarnessError(f"{path} {reason}. Choose another path, or pass --overwrite.")

    @contextmanager
    def write(self, path: Path, command_key: str) -> Iterator[Path]:
        """Like `atomic_write`, with `check_replaceable` and an entry in the manifest."""
        with atomic_write(path) as temporary:
            yield temporary
            self.check_replaceable(path, command_key)
            version = (hash_file(temporary), command_key)
            versions = self._get_manifest(path.parent)[path.name]
            if version not in versions:
                versions.add(version)
                # Before the rename, so that an interruption leaves no unrecorded output.
                with (path.parent / MANIFEST_FILENAME).open("a", encoding="utf-8") as manifest:
                    manifest.write(f"\n{json.dumps([path.name, *version])}")

    def _get_manifest(self, directory: Path) -> Manifest:
        if directory not in self._manifests:
            self._manifests[directory] = _read_manifest(directory / MANIFEST_FILENAME)
        return self._manifests[directory]


def is_recorded_output(path: Path) -> bool:
    """Return whether `harness predict` or `harness export` wrote `path`, and nobody edited it."""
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
    manifest: Manifest = defaultdict(set)
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, TypeError):  # an interruption may have truncated a line
            name, content_hash, command_key = json.loads(line)
            manifest[name].add((content_hash, command_key))
    return manifest
