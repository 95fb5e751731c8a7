"""Finds audio files, names them as tables do, and resolves those names."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

from harness.errors import HarnessError, format_truncated_list
from harness.storage.files import AnyPath
from harness.tables.file_names import list_files, percent_encode_filename
from harness.tables.names import ClipIndex, get_clip_key, has_audio_suffix


def find_audio(directory: Path) -> list[Path]:
    """Return the audio files among those that `list_files` finds below `directory`."""
    return [path for path in list_files(directory) if has_audio_suffix(path.name)]


def list_paths(audio: AnyPath | Sequence[AnyPath]) -> list[Path]:
    """Return one path or several as a list."""
    return [Path(audio)] if isinstance(audio, str | os.PathLike) else list(map(Path, audio))


def name_recordings(audio: AnyPath | Sequence[AnyPath]) -> dict[str, Path]:
    """Return the absolute paths of the recordings in `audio`, by their `filename` in a table.

    A file in one of the directories in `audio` is named relative to it. If two files would share a
    name, all are named relative to the deepest directory that contains all of `audio`.
    """
    roots_by_file: dict[Path, Path] = {}
    for path in list_paths(audio):
        if not path.exists():
            raise HarnessError(f"{path} does not exist.")
        root = (path if path.is_dir() else path.parent).resolve()
        files = find_audio(root) if path.is_dir() else [root / path.name]
        if not files:
            raise HarnessError(f"{path} has no audio files.")
        for file in files:
            roots_by_file.setdefault(file, root)
    files_by_name = {_get_name(file, root): file for file, root in roots_by_file.items()}
    if len(files_by_name) == len(roots_by_file):
        return files_by_name
    try:
        root = Path(os.path.commonpath(set(roots_by_file.values())))
    except ValueError:
        raise HarnessError("Recordings on different drives share a name. Rename them.") from None
    return {_get_name(file, root): file for file in roots_by_file}


def _get_name(file: Path, root: Path) -> str:
    return percent_encode_filename("/".join(file.parts[len(root.parts) :]))


def match_recordings(filenames: Iterable[str], recordings: Mapping[str, Path]) -> dict[str, str]:
    """Return the key in `recordings`, from `name_recordings`, of each of a table's `filenames`.

    A filename without a recording is omitted, and one that may mean several raises `HarnessError`.
    """
    unique_filenames = dict.fromkeys(filenames)
    matches = {filename: filename for filename in unique_filenames if filename in recordings}
    if len(matches) == len(unique_filenames):
        return matches
    names = list(recordings)
    name_index = ClipIndex(names)
    path_index = ClipIndex([percent_encode_filename(recordings[name].as_posix()) for name in names])
    for filename in unique_filenames:
        if filename in matches:
            continue
        indices = path_index.match(filename).indices
        if not indices and PureWindowsPath(filename).root:  # a path on another computer
            indices = name_index.match(filename).indices
        # A recording that the table also lists by its exact name is not `filename` in a directory.
        indices = [
            index
            for index in indices
            if names[index] not in unique_filenames
            or get_clip_key(names[index]) == get_clip_key(filename)
        ]
        if len(indices) > 1:
            candidates = format_truncated_list(names[index] for index in indices)
            raise HarnessError(f"The filename '{filename}' may mean any of {candidates}.")
        if indices:
            matches[filename] = names[indices[0]]
    return matches


def locate_recordings(
    filenames: Iterable[str], audio: AnyPath | Sequence[AnyPath]
) -> dict[str, Path]:
    """Return the path in `audio` of each of a table's `filenames`. See `match_recordings`."""
    recordings = name_recordings(audio)
    matches = match_recordings(filenames, recordings)
    return {filename: recordings[name] for filename, name in matches.items()}
