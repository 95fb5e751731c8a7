"""Decides which files are the recordings that a journal already has."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

from harness.audio.reader import AudioError, get_file_version
from harness.audio.recordings import read_span
from harness.errors import HarnessError
from harness.storage.hashing import HASH_LENGTH, hash_file
from harness.survey.journal import Entry

_HEAD_OFFSET = _HEAD_SIZE = 4096
"""The head of a file starts after its header, which changes when the file grows."""
_MIN_DISTINCT_BYTES = 16
_EXCERPT_STARTS = (0, 0.4, 0.8)
"""As fractions of the duration. The end is excluded: a lossy file's changes when it grows."""


@dataclass
class Reconciliation:
    files: dict[str, Path] = field(default_factory=dict)
    """The command's recordings, by their final names."""
    unchanged_names: set[str] = field(default_factory=set)
    displaced_names: dict[str, str] = field(default_factory=dict)
    """The new name of each earlier recording whose name or path another one has taken."""
    has_updates: bool = False
    """Whether any entry got a new name, path or version."""


def hash_head(path: Path) -> str:
    """Hash the first samples. Return "" for digital silence, which identifies nothing."""
    with path.open("rb", buffering=0) as file:
        file.seek(_HEAD_OFFSET)
        head = file.read(_HEAD_SIZE)
    return _hash_bytes(head) if len(set(head)) >= _MIN_DISTINCT_BYTES else ""


def hash_excerpts(path: Path, duration: float) -> str:
    """Hash decoded excerpts of the first `duration` seconds. Return "" if they are all zeros."""
    seconds = min(1, duration / 10)
    starts = (fraction * duration for fraction in _EXCERPT_STARTS)
    excerpts = [read_span(path, start, start + seconds, mono=False)[0] for start in starts]
    has_signal = any(excerpt.any() for excerpt in excerpts)
    return _hash_bytes(b"".join(excerpt.tobytes() for excerpt in excerpts)) if has_signal else ""


def reconcile_entries(entries: dict[str, Entry], files: Mapping[str, Path]) -> Reconciliation:
    """Match `files` with `entries`, and update the entries' names and paths in place."""
    result = Reconciliation()
    entries_by_path = {entry.path: entry for entry in entries.values() if entry.version}
    unclaimed = dict(entries)
    matches: dict[str, Entry] = {}
    for name, path in files.items():
        entry = entries_by_path.get(str(path))
        if entry and entry.version == _get_version(path):
            matches[name] = unclaimed.pop(entry.name)
    result.has_updates = bool(unclaimed) and len(matches) < len(files)
    if result.has_updates:
        matches |= _claim_copies(unclaimed, {n: p for n, p in files.items() if n not in matches})
    unchanged = set(matches)

    displaced = []
    for name, path in files.items():
        entry = entries_by_path.get(str(path))
        if entry is None or entry.name not in unclaimed:
            continue
        del unclaimed[entry.name]
        if name not in matches and _is_modified_version(entry, path):
            matches[name] = entry
        else:
            displaced.append(entry)

    for name, path in files.items():
        # Naming one site's directory must not strip the site from its recordings' names.
        is_shorter = name in matches and matches[name].name.endswith(f"/{name}")
        final_name = matches[name].name if is_shorter and matches[name].name not in files else name
        result.files[final_name] = path
        if name in matches:
            result.has_updates |= matches[name].name != final_name
            matches[name].name = final_name
        if name in unchanged:
            result.unchanged_names.add(final_name)
        if final_name in unclaimed:
            displaced.append(unclaimed.pop(final_name))
            _check_gone(displaced[-1], path)
    taken_names = {*entries, *result.files}
    for entry in displaced:
        new_name = result.displaced_names[entry.name] = _get_free_name(entry.name, taken_names)
        taken_names.add(new_name)
        entry.name, entry.version = new_name, None
    renamed = {entry.name: entry for entry in entries.values()}
    entries.clear()
    entries.update(renamed)
    return result


def _claim_copies(unclaimed: dict[str, Entry], files: Mapping[str, Path]) -> dict[str, Entry]:
    """Remove and return the entries of files that were moved, copied or touched."""
    candidates = defaultdict(list)
    for entry in unclaimed.values():
        candidates[Path(entry.path).name, entry.size].append(entry)
    matches = {}
    for name, path in files.items():
        with suppress(OSError):  # processing the file reports the error
            version = get_file_version(path)
            similar = [
                e for e in candidates.get((path.name, version.size), ()) if e.name in unclaimed
            ]
            head_hash = hash_head(path) if similar else None
            similar = [entry for entry in similar if entry.head_hash == head_hash]
            content_hash = hash_file(path) if similar else None
            copies = [entry for entry in similar if entry.content_hash == content_hash]
            if copies:
                entry = next((copy for copy in copies if copy.name == name), copies[0])
                matches[name] = unclaimed.pop(entry.name)
                entry.path, entry.version = str(path), list(version)
    return matches


def _is_modified_version(entry: Entry, path: Path) -> bool:
    """Return whether `path` starts with the audio of `entry`, as after growing or a new header."""
    try:
        return bool(entry.excerpt_hash) and entry.excerpt_hash == hash_excerpts(
            path, entry.duration
        )
    except AudioError:
        return True  # processing the file reports the error, and leaves the entry unchanged


def _check_gone(entry: Entry, path: Path) -> None:
    if entry.version and Path(entry.path).exists():
        raise HarnessError(
            f"{path} would share the name '{entry.name}' with {entry.path}, which the output "
            "already has. Give both as AUDIO, or a directory that contains both, or change --out."
        )


def _get_free_name(name: str, taken_names: Collection[str]) -> str:
    path = PurePosixPath(name)
    names = (str(path.with_stem(f"{path.stem}~{number}")) for number in count(1))
    return next(candidate for candidate in names if candidate not in taken_names)


def _get_version(path: Path) -> list[int] | None:
    try:
        return list(get_file_version(path))
    except OSError:
        return None


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:HASH_LENGTH]
