"""Reads the label files in a directory, and accounts for those that label no recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.data.sources.audio_index import AudioIndex, get_relative_name
from harness.errors import HarnessError
from harness.tables import LabelOptions, Labels
from harness.tables.file_names import is_model_output_file, is_per_recording, list_clip_names
from harness.tables.label_files import read_label_files
from harness.tables.label_tables import FrameScoresError


@dataclass
class LabelFiles:
    """Files with the extension of a label format, by what they hold."""

    labels: dict[Path, Labels] = field(default_factory=dict)
    model_outputs: list[Path] = field(default_factory=list)
    failures: dict[Path, HarnessError] = field(default_factory=dict)
    """Both label files with errors and files that hold something else."""


def classify_label_files(paths: Sequence[Path], options: LabelOptions) -> LabelFiles:
    """Read `paths`, except those that `is_model_output_file` recognizes."""
    files = LabelFiles(model_outputs=list(filter(is_model_output_file, paths)))
    candidates = sorted(set(paths) - set(files.model_outputs))
    for path, result in read_label_files(candidates, options).items():
        if isinstance(result, FrameScoresError):
            files.model_outputs.append(path)
        elif isinstance(result, HarnessError):
            files.failures[path] = result
        else:
            files.labels[path] = result
    return files


def assign_recordings(
    parts: dict[Path, Labels], directory: Path, audio: AudioIndex
) -> tuple[dict[Path, Labels], list[str]]:
    """Match the label files `parts` in `directory` with the recordings of `audio`.

    Returns each file's labels under the names of its recordings, without the files that match
    none, and the names of the clips that have no audio.
    """
    matched, missing = {}, []
    for path, recordings in audio.match_label_files(parts, directory).items():
        labels = parts[path]
        names = {clip: name for clip, name in recordings.items() if name is not None}
        if names:
            matched[path] = labels.rename_clips(names)
        if is_per_recording(path, labels):
            # An empty text file that is named after no recording is not a label track.
            if not names and (labels.events or labels.unknown or labels.tags):
                missing.append(list_clip_names(get_relative_name(path, directory))[-1])
        else:
            missing += [clip for clip in recordings if clip not in names]
    return matched, missing
