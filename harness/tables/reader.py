"""The label reader: any supported format, from one file or from a directory of them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from harness.errors import HarnessError, format_truncated_list
from harness.tables.class_directories import read_class_directories
from harness.tables.events import Events
from harness.tables.file_names import (
    TABLE_SUFFIXES,
    describe_model_outputs,
    get_relative_name,
    is_model_output_file,
    is_per_recording,
    list_clip_names,
    list_files,
    qualify_clip,
)
from harness.tables.label_files import LabelFiles, list_label_files, read_label_files
from harness.tables.label_types import OWN_CLIP, LabelOptions, Labels
from harness.tables.merging import merge_labels
from harness.tables.names import find_clips, has_audio_suffix
from harness.tables.parsing.delimited import AnyPath
from harness.tables.recording_index import RecordingIndex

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
        return _read_file(path, options, clips)
    files = read_label_files(list_label_files(path), options)
    audio_names = _list_audio_names(path)
    if files.labels:
        labels = _merge_directory(path, files, clips, audio_names)
    else:
        labels = _read_class_directories(path, files, audio_names)
    notes = [describe_model_outputs(path, files.model_outputs)] if files.model_outputs else []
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
        return _read_file(path, options, clips)
    paths = list_label_files(path)
    paths = list(filter(is_model_output_file, paths)) or paths
    files = read_label_files(paths, options, skip_model_outputs=False)
    if not files.labels:
        files.check_failures(path, RecordingIndex(path, clips), ())
        raise HarnessError(f"{path} holds no files of detections.")
    return _merge_directory(path, files, clips, _list_audio_names(path))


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


def _read_file(path: Path, options: LabelOptions, clips: Sequence[str]) -> Labels:
    files = read_label_files([path], options, skip_model_outputs=False)
    if files.failures:
        raise files.failures[path]
    labels = files.labels[path]
    if labels.clips != (OWN_CLIP,):
        return labels
    return _name_own_clip(labels, path.name, RecordingIndex(path.parent, clips))


def _list_audio_names(directory: Path) -> list[str]:
    paths = (path for path in list_files(directory) if has_audio_suffix(path.name))
    return [get_relative_name(path, directory) for path in paths]


def _merge_directory(
    directory: Path, files: LabelFiles, clips: Sequence[str], audio_names: Sequence[str]
) -> Labels:
    """Return the labels of `files` as one. `clips` and `audio_names` are the known recordings."""
    index = RecordingIndex(directory, _join_names(clips, audio_names))
    parts = {}
    for path, labels in files.labels.items():
        label_path = get_relative_name(path, directory)
        if is_per_recording(path, labels):
            parts[path] = _name_own_clip(labels, label_path, index)
        else:
            parts[path] = labels.rename_clips(
                {c: qualify_clip(c, label_path) for c in labels.clips}
            )
    merged = merge_labels(directory, parts)
    if not files.failures:
        return merged
    names = _join_names(merged.clips, _join_names(clips, audio_names))
    files.check_failures(directory, RecordingIndex(directory, names), set(merged.clips))
    skipped = format_truncated_list(get_relative_name(path, directory) for path in files.failures)
    note = f"{directory}: in no label format, so skipped: {skipped}."
    return replace(merged, notes=(*merged.notes, note))


def _join_names(names: Sequence[str], others: Sequence[str]) -> list[str]:
    """Return `names`, followed by those of `others` that match none of them."""
    return [*names, *compress(others, find_clips(others, names) < 0)]


def _read_class_directories(directory: Path, files: LabelFiles, audio_names: list[str]) -> Labels:
    """Tag audio by its subdirectory, unless an unreadable file may hold the real labels."""
    index = RecordingIndex(directory, audio_names)
    for path, error in files.failures.items():
        if path.suffix.lower() in TABLE_SUFFIXES or index.find_by_label_path(path, directory):
            raise HarnessError(
                f"{path} is in no known label format, and {directory} holds no other label file. "
                f"{error}"
            )
    files.check_failures(directory, index, ())
    return read_class_directories(directory, audio_names)


def _name_own_clip(labels: Labels, label_path: str, index: RecordingIndex) -> Labels:
    names = list_clip_names(label_path, any_ending=True)
    default = list_clip_names(label_path)[-1]
    name = next((name for name in names if index.find_candidates(name)), default)
    renamed = labels.rename_clips(dict.fromkeys(labels.clips or [OWN_CLIP], name))
    return replace(renamed, names_clips=False)
