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
    get_relative_name,
    is_per_recording,
    list_clip_names,
    list_files,
    qualify_clip,
)
from harness.tables.label_files import (
    LabelFiles,
    holds_only_metadata,
    is_document,
    list_label_files,
    read_label_files,
)
from harness.tables.label_tables import FrameScoresError
from harness.tables.label_types import OWN_CLIP, LabelOptions, Labels
from harness.tables.merging import merge_labels
from harness.tables.names import ClipIndex, find_clips, has_audio_suffix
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
    labels = _merge_directory(path, files, clips)
    notes = files.describe_model_outputs(path)
    if not labels.clips:
        raise HarnessError(" ".join([f"{path} holds no label files.", *notes]))
    return replace(labels, notes=(*labels.notes, *notes))


def read_detections(
    path: AnyPath, options: LabelOptions = _DEFAULT_OPTIONS, clips: Sequence[str] = ()
) -> Labels:
    """Read a system's output from a file or a directory, with the parameters of `read_labels`.

    In a directory, a model's output replaces any other file of its recording. `unknown`
    is an ordinary class here, and an event without a label is an error.
    """
    path, options = Path(path), replace(options, unknown_labels=(), require_labels=True)
    if not path.is_dir():
        return _read_file(path, options, clips)
    files = read_label_files(list_label_files(path), options, skip_model_outputs=False)
    if not files.labels:
        files.check_failures(path, RecordingIndex(path, clips))
        raise HarnessError(f"{path} holds no files of detections.")
    return _merge_directory(path, files, clips)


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


def _merge_directory(directory: Path, files: LabelFiles, clips: Sequence[str]) -> Labels:
    """Return the labels of `files` as one, or else class directories. `clips` are known names."""
    audio_paths = (path for path in list_files(directory) if has_audio_suffix(path.name))
    audio_names = [get_relative_name(path, directory) for path in audio_paths]
    new_names = compress(audio_names, find_clips(audio_names, clips) < 0)
    index = RecordingIndex(directory, [*clips, *new_names])
    files.check_failures(directory, index)
    # The recordings may be unknown, so a file's name does not show that it holds no labels.
    suffixes = {*TABLE_SUFFIXES, *(path.suffix.lower() for path in files.labels)}
    for path, error in files.failures.items():
        is_other_content = is_document(path) or holds_only_metadata(path)
        is_scores = isinstance(error, FrameScoresError)
        if path.suffix.lower() in suffixes and not is_other_content and not is_scores:
            raise HarnessError(f"{error} If it holds no labels, move it out of {directory}.")
    parts = {}
    for path, labels in files.labels.items():
        label_path = get_relative_name(path, directory)
        if is_per_recording(path, labels):
            parts[path] = _name_own_clip(labels, label_path, index)
        else:
            names = {clip: qualify_clip(clip, label_path) for clip in labels.clips}
            parts[path] = labels.rename_clips(names)
    if not parts:
        return read_class_directories(directory, audio_names)
    detected = ClipIndex([c for part in parts.values() if part.is_model_output for c in part.clips])
    for path, part in list(parts.items()):
        if not part.is_model_output and any(detected.match(clip).indices for clip in part.clips):
            del parts[path]
    merged = merge_labels(directory, parts)
    skipped = format_truncated_list(get_relative_name(path, directory) for path in files.failures)
    notes = [f"{directory}: in no label format, so skipped: {skipped}."] if skipped else []
    return replace(merged, notes=(*merged.notes, *notes))


def _name_own_clip(labels: Labels, label_path: str, index: RecordingIndex) -> Labels:
    names = list_clip_names(label_path, any_ending=True)
    default = list_clip_names(label_path)[-1]
    name = next((name for name in names if index.find_candidates(name)), default)
    renamed = labels.rename_clips(dict.fromkeys(labels.clips or [OWN_CLIP], name))
    return replace(renamed, names_clips=False)
