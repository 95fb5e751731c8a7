"""The label reader: any supported format, from one file or from a directory of them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import HarnessError, format_truncated_list
from harness.tables.class_directories import read_class_directories
from harness.tables.events import Events
from harness.tables.file_names import (
    TABLE_SUFFIXES,
    describe_model_outputs,
    is_model_output_file,
    is_per_recording,
    list_clip_names,
    list_files,
    list_label_files,
    qualify_clip,
)
from harness.tables.label_files import is_other_content, read_label_file, read_label_files
from harness.tables.label_types import OWN_CLIP, LabelOptions, Labels
from harness.tables.merging import merge_labels
from harness.tables.names import ClipIndex, has_audio_suffix
from harness.tables.parsing.delimited import AnyPath

_DEFAULT_OPTIONS = LabelOptions()


def read_labels(
    path: AnyPath, options: LabelOptions = _DEFAULT_OPTIONS, clips: Sequence[str] = ()
) -> Labels:
    """Read ground truth from a label file, a directory of them, or class directories.

    In a directory, the files that a model wrote are skipped. A file that does not
    name its recording labels the clip that it is named after: `a_labels.txt` labels `a`, or
    `a_labels` if that is among the known `clips`.
    """
    path = Path(path)
    if not path.is_dir():
        return _read_file(path, options, ClipIndex(clips))
    files = list_label_files(path)
    skipped = set(filter(is_model_output_file, files))
    candidates = sorted(set(files) - skipped)
    labels = _read_directory(path, candidates, options, ClipIndex(clips))
    if labels is None:
        labels = _read_class_directories(path, candidates)
    notes = [describe_model_outputs(path, skipped)] if skipped else []
    if not labels.clips:
        raise HarnessError(" ".join([f"{path} holds no label files.", *notes]))
    return replace(labels, notes=(*labels.notes, *notes))


def read_detections(
    path: AnyPath, options: LabelOptions = _DEFAULT_OPTIONS, clips: Sequence[str] = ()
) -> Labels:
    """Read a system's output from a file or a directory, with the parameters of `read_labels`.

    If a directory has files that a model wrote, only those are read. `unknown`
    is an ordinary class here, and an event without a label is an error.
    """
    path, options = Path(path), replace(options, unknown_labels=(), require_labels=True)
    if not path.is_dir():
        return _read_file(path, options, ClipIndex(clips))
    files = list_label_files(path)
    files = list(filter(is_model_output_file, files)) or files
    labels = _read_directory(path, files, options, ClipIndex(clips))
    if labels is None:
        raise HarnessError(f"{path} holds no files of detections.")
    return labels


def read_events(path: AnyPath) -> Events:
    """Read the events of a file or directory, all of which must have a label."""
    events = read_detections(path).events
    if events is None:
        raise HarnessError(f"{path} needs the columns onset and offset; it holds only tags.")
    return events


def read_tags(path: AnyPath) -> dict[str, tuple[str, ...]]:
    """Read weak labels, as the classes of each clip."""
    tags = read_labels(path).tags
    if tags is None:
        raise HarnessError(f"{path} holds events with times, not tags.")
    return dict(tags)


def _read_file(path: Path, options: LabelOptions, known_clips: ClipIndex) -> Labels:
    labels = read_label_file(path, options)
    if labels.clips != (OWN_CLIP,):
        return labels
    return _name_own_clip(labels, path.name, known_clips)


def _read_directory(
    directory: Path, files: Sequence[Path], options: LabelOptions, known_clips: ClipIndex
) -> Labels | None:
    """Return the merged labels of `files`, or None if none of them is a label file."""
    parts, other_files = {}, []
    for path, result in read_label_files(files, options).items():
        relative_path = path.relative_to(directory).as_posix()
        if isinstance(result, HarnessError):
            if not is_other_content(path, result):
                raise result
            other_files.append(relative_path)
        elif is_per_recording(path, result):
            parts[path] = _name_own_clip(result, relative_path, known_clips)
        else:
            names = {clip: qualify_clip(clip, relative_path) for clip in result.clips}
            parts[path] = result.rename_clips(names)
    if not parts:
        return None
    labels = merge_labels(directory, parts)
    note = f"{directory}: in no label format, so skipped: {format_truncated_list(other_files)}."
    return replace(labels, notes=(*labels.notes, note)) if other_files else labels


def _read_class_directories(directory: Path, unread_files: Sequence[Path]) -> Labels:
    """Tag audio by its subdirectory, unless one of `unread_files` may hold the real labels."""
    audio_paths = [path for path in list_files(directory) if has_audio_suffix(path.name)]
    audio_stems = {path.with_suffix("") for path in audio_paths}
    for path in unread_files:
        if path.suffix.lower() in TABLE_SUFFIXES or path.with_suffix("") in audio_stems:
            raise HarnessError(
                f"{path} is in no known label format, and {directory} holds no other label file."
            )
    names = (path.relative_to(directory).as_posix() for path in audio_paths)
    return read_class_directories(directory, names)


def _name_own_clip(labels: Labels, label_path: str, known_clips: ClipIndex) -> Labels:
    names = list_clip_names(label_path, any_ending=True)
    default = list_clip_names(label_path)[-1]
    name = next((name for name in names if known_clips.match(name).indices), default)
    renamed = labels.rename_clips(dict.fromkeys(labels.clips or [OWN_CLIP], name))
    return replace(renamed, names_clips=False)
