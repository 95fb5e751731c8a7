"""Inspects many audio files in parallel, and caches the results of unchanged files."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.audio import AudioError, AudioInfo, inspect_audio, percent_encode_filename
from harness.audio.reader import get_file_version
from harness.storage.files import read_json, write_json
from harness.storage.hashing import hash_json

CACHE_VERSION = 6
"""Increment it when `inspect_audio` returns something else for an unchanged file."""
MIN_FILE_AGE_SECONDS = 2
"""File timestamps are coarse, so a newer file may change again without a new timestamp."""


def inspect_audio_files(
    paths: Sequence[Path], cache_path: Path | None
) -> dict[Path, AudioInfo | AudioError]:
    """Return the info or the error of each of `paths`. `cache_path` is a JSON file, or None."""
    old_entries = _read_cache(cache_path) if cache_path else {}
    new_entries: dict[str, AudioInfo] = {}

    def inspect_file(path: Path) -> AudioInfo | AudioError:
        try:
            version = get_file_version(path)
        except OSError as error:
            return AudioError(f"{percent_encode_filename(path)} cannot be read: {error.strerror}.")
        key = " ".join(map(percent_encode_filename, (path, *version)))
        is_cacheable = time.time() - version.ctime_ns / 1e9 > MIN_FILE_AGE_SECONDS
        try:
            info = AudioInfo(*old_entries[key]) if key in old_entries else inspect_audio(path)
        except AudioError as error:
            return error
        if is_cacheable:
            new_entries[key] = info
        return info

    pool = ThreadPoolExecutor()
    try:
        results = dict(zip(paths, pool.map(inspect_file, paths), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    if cache_path and new_entries.keys() != old_entries.keys():
        write_json(cache_path, {"digest": _hash_entries(new_entries), "files": new_entries})
    return results


def _hash_entries(entries: dict[str, Any]) -> str:
    return hash_json([CACHE_VERSION, entries])


def _read_cache(path: Path) -> dict[str, Any]:
    """Return the cached entries, or none if the file is missing, corrupt or of another version."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        content = read_json(path)
        if content["digest"] == _hash_entries(content["files"]):
            return dict(content["files"])
    return {}
