"""The cache of job outputs. Entries are published atomically and verified before they are used."""

import math
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import BaseFileLock
from platformdirs import user_cache_path

from harness.errors import HarnessError
from harness.experiment.locks import create_lock, is_locked
from harness.registry.source_hashing import get_library_versions
from harness.storage.files import AnyPath, expand_user, read_json, read_versioned_json, write_json
from harness.storage.hashing import hash_file

FORMAT = 1
MARKER_FILENAME = "harness-store.json"
MANIFEST_FILENAME = "entry.json"
SAMPLE_BLOCK_COUNT = 16
SAMPLE_BLOCK_BYTES = 2**16


def get_default_store_path() -> Path:
    return Path(os.environ.get("HARNESS_STORE") or user_cache_path("sed-harness"))


@dataclass(frozen=True)
class Store:
    root: Path

    @staticmethod
    def open(root: AnyPath | None = None) -> "Store":
        """Open the store at `root` or at the default location, and create it if necessary."""
        root = expand_user(root or get_default_store_path()).resolve()
        # Cleaning deletes from these. List them first: a concurrent run writes the marker first.
        names = [name for name in ("results", "work", "locks", "memos") if (root / name).exists()]
        if (root / MARKER_FILENAME).exists():
            read_versioned_json(root / MARKER_FILENAME, FORMAT)
        elif names:
            raise HarnessError(
                f"--store {root} contains '{names[0]}/' but no {MARKER_FILENAME}, so it is not a "
                "sed-harness store. Pass an empty directory or an existing store."
            )
        else:
            write_json(root / MARKER_FILENAME, {"format": FORMAT})
        return Store(root)

    def path(self, key: str) -> Path:
        """Return the directory of the entry for `key`."""
        return self.root / "results" / key

    def get_work_directory(self, key: str) -> Path:
        """Return the working directory of an unfinished job, which survives an interruption."""
        return self.root / "work" / key

    def get_cache_path(self, name: str) -> Path:
        """Return the path of a JSON file for values that are cached only to save time."""
        return self.root / "memos" / f"{name}.json"

    def read_manifest(self, key: str) -> dict[str, Any] | None:
        """Return the manifest of the entry for `key`, or None if it is missing or corrupt."""
        with suppress(FileNotFoundError, ValueError):
            manifest = read_json(self.path(key) / MANIFEST_FILENAME)
            if isinstance(manifest, dict) and {"label", "identity", "files"} <= manifest.keys():
                return manifest
        return None

    def get_versions(self, key: str) -> dict[str, str]:
        """Return the versions of Python and of the libraries that built the entry for `key`."""
        return (self.read_manifest(key) or {}).get("versions", {})

    def has(self, key: str) -> bool:
        """Return whether a valid entry exists. It is rehashed only if a file signature changed."""
        manifest = self.read_manifest(key)
        if manifest is None:
            return False
        signatures = _map_entry_files(self.path(key), _compute_signature)
        if signatures != manifest.get("signatures"):
            if not self.verify(key):
                return False
            with suppress(OSError):  # the store may be read-only
                manifest["signatures"] = signatures
                write_json(self.path(key) / MANIFEST_FILENAME, manifest)
        with suppress(OSError):  # the time of last use, for `harness store --unused-days`
            os.utime(self.path(key))
        return True

    def verify(self, key: str) -> bool:
        """Return whether the full contents of the entry's files match its manifest."""
        manifest = self.read_manifest(key)
        return bool(manifest and manifest["files"] == _map_entry_files(self.path(key), hash_file))

    def build(
        self, key: str, display_name: str, cache_key_fields: Any, write: Callable[[Path], None]
    ) -> Path:
        """Return the directory of the entry for `key`, creating it if it is missing or corrupt.

        `write` fills the empty staging directory that it is passed. If another process is
        building the same entry, this call waits for it.
        """
        with self._create_lock(key):
            if not self.has(key):
                staging_directory = self.get_work_directory(key) / "draft"
                shutil.rmtree(staging_directory, ignore_errors=True)
                staging_directory.mkdir(parents=True)
                try:
                    start_time = time.monotonic()
                    write(staging_directory)
                    manifest = {
                        "label": display_name,
                        "identity": cache_key_fields,
                        "seconds": round(time.monotonic() - start_time, 3),
                        "versions": get_library_versions(),
                        "files": _map_entry_files(staging_directory, hash_file),
                        "signatures": _map_entry_files(staging_directory, _compute_signature),
                    }
                    write_json(staging_directory / MANIFEST_FILENAME, manifest)
                    shutil.rmtree(self.path(key), ignore_errors=True)
                    self.path(key).parent.mkdir(exist_ok=True)
                    staging_directory.rename(self.path(key))
                finally:
                    shutil.rmtree(staging_directory, ignore_errors=True)
            shutil.rmtree(self.get_work_directory(key), ignore_errors=True)
        return self.path(key)

    def list_directories(self, area: str, kind: str = "*") -> list[Path]:
        """List the job directories in `area`, which is "results" or "work"."""
        return sorted((self.root / area).glob(f"{kind}-*"))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make `remove` fail in every process for the duration of the block."""
        lock = self._create_lock(f"run-{uuid.uuid4().hex}")
        with self._create_lock("cleaning"):
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)

    def remove(self, directories: list[Path]) -> None:
        """Delete job `directories`. Raise `HarnessError` if a run is using the store."""
        with self._create_lock("cleaning"):
            for path in (self.root / "locks").glob("*-*"):
                if is_locked(path):
                    raise HarnessError(f"A run is using {self.root}. Try again after it ends.")
                path.unlink(missing_ok=True)
            for directory in directories:
                shutil.rmtree(directory)

    def _create_lock(self, name: str) -> BaseFileLock:
        return create_lock(self.root / "locks" / name)


def _map_entry_files(directory: Path, function: Callable[[Path], str]) -> dict[str, str]:
    """Apply `function` to each file of an entry, except the manifest and its temporary copies."""
    return {
        path.relative_to(directory).as_posix(): function(path)
        for path in directory.rglob("*")
        if path.is_file()
        and not (path.parent == directory and path.name.endswith(MANIFEST_FILENAME))
    }


def _compute_signature(path: Path) -> str:
    """Return a file's size, timestamps and the checksum of evenly spaced blocks, up to 1 MiB.

    Every write changes the timestamps. The blocks reveal data lost in a power failure.
    """
    stat = path.stat()
    block_count = min(SAMPLE_BLOCK_COUNT, math.ceil(stat.st_size / SAMPLE_BLOCK_BYTES))
    last_offset = max(0, stat.st_size - SAMPLE_BLOCK_BYTES)
    checksum = 0
    with path.open("rb") as file:
        for index in range(block_count):
            file.seek(last_offset * index // max(1, block_count - 1))
            checksum = zlib.crc32(file.read(SAMPLE_BLOCK_BYTES), checksum)
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {checksum}"
