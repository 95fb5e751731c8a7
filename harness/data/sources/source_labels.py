"""Reads the `labels` of one source, and gives them the names of its recordings."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.data.schema import CLASS_DIRECTORIES, DatasetConfig, SourceConfig
from harness.data.sources.audio_index import AudioIndex, assign_recordings
from harness.data.sources.dataset_keys import Exclusions
from harness.errors import HarnessError
from harness.storage.files import expand_user
from harness.tables import LabelOptions, Labels, read_labels
from harness.tables.class_directories import read_class_directories
from harness.tables.clip_tables import read_metadata
from harness.tables.label_files import list_label_files, read_label_files
from harness.tables.label_types import Attribute
from harness.tables.merging import merge_attributes, select_distinct


@dataclass
class SourceLabels:
    """What the label files of one source say about its audio."""

    parts: dict[Path, Labels] = field(default_factory=dict)
    """Each file's labels, under the names of the recordings."""
    missing: list[str] = field(default_factory=list)
    """The labelled clips that have no audio file."""
    classes: set[str] = field(default_factory=set)
    """Every label, including those of the `missing` clips."""
    attributes: dict[str, Attribute] = field(default_factory=dict)
    """The columns of sites and splits. They cover the `missing` clips too."""
    notes: list[str] = field(default_factory=list)
    lists_recordings: bool = False
    """True if the source consists only of the labelled recordings, as with a table."""


def resolve_path(base: Path, path: str) -> Path:
    """Return the absolute form of a `path` in a data set file that is in the directory `base`."""
    return (base / expand_user(path)).resolve()


def read_source_labels(
    source: SourceConfig,
    config: DatasetConfig,
    base: Path,
    audio: AudioIndex,
    exclusions: Exclusions,
) -> SourceLabels:
    """Read the labels of `source`, one of the sources of `config`, for the recordings `audio`."""
    path = _get_labels_path(source, base)
    options = config.get_label_options(source)
    if source.labels is None:
        result = SourceLabels()
    elif path is None or not path.is_dir():
        if path is None:
            labels = read_class_directories(audio.root, audio.paths)
        else:
            labels = read_labels(path, options, list(audio.paths))
        matched, missing = audio.match_labels(labels)
        parts, attributes = {path or audio.root: matched}, merge_attributes([labels, matched])
        result = SourceLabels(
            parts, missing, set(labels.classes), attributes, lists_recordings=True
        )
    else:
        reserved_paths = _list_named_paths(config, base, path)
        files = [
            file
            for file in list_label_files(path)
            if not exclusions.matches(file) and reserved_paths.isdisjoint((file, *file.parents))
        ]
        result = _read_directory(path, files, options, audio)
    if source.metadata:
        metadata = read_metadata(resolve_path(base, source.metadata), options)
        attributes = merge_attributes([metadata, audio.match_labels(metadata)[0]])
        result.attributes = attributes | result.attributes
    return result


def _get_labels_path(source: SourceConfig, base: Path) -> Path | None:
    if source.labels is None or source.labels == CLASS_DIRECTORIES:
        return None
    return resolve_path(base, source.labels)


def _list_named_paths(config: DatasetConfig, base: Path, directory: Path) -> set[Path]:
    """Return the tables and directories of any source that are below `directory`."""
    sources = config.list_sources()
    paths = [_get_labels_path(source, base) for source in sources]
    paths += [resolve_path(base, p) for s in sources for p in (s.annotated_spans, s.metadata) if p]
    return {path for path in paths if path and directory in path.parents}


def _read_directory(
    directory: Path, paths: list[Path], options: LabelOptions, audio: AudioIndex
) -> SourceLabels:
    files = read_label_files(paths, options)
    parts, missing = assign_recordings(files.labels, directory, audio)
    files.check_failures(directory, audio, " If it is not a label file, list it under `exclude`.")
    notes = files.describe_model_outputs(directory)
    if not parts and not missing:
        raise HarnessError(" ".join([f"{directory} has no label files.", *notes]))
    return SourceLabels(
        parts=select_distinct(parts),
        missing=missing,
        classes={name for labels in files.labels.values() for name in labels.classes},
        attributes=merge_attributes(parts.values()),
        notes=notes,
    )
