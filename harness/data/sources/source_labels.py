"""Reads the `labels` of one source, and gives them the names of its recordings."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.data.schema import CLASS_DIRECTORIES, DatasetConfig, SourceConfig
from harness.data.sources.audio_index import AudioIndex, assign_recordings
from harness.data.sources.dataset_keys import Exclusions
from harness.errors import HarnessError
from harness.storage.files import expand_user
from harness.tables import LabelOptions, Labels, read_groups, read_labels
from harness.tables.class_directories import read_class_directories
from harness.tables.file_names import describe_model_outputs
from harness.tables.label_files import list_label_files, read_label_files
from harness.tables.merging import select_distinct


@dataclass
class SourceLabels:
    """What the label files of one source say about its audio."""

    parts: dict[Path, Labels] = field(default_factory=dict)
    """Each file's labels, under the names of the recordings."""
    missing: list[str] = field(default_factory=list)
    """The labelled clips that have no audio file."""
    classes: set[str] = field(default_factory=set)
    """Every label, including those of the `missing` clips."""
    sites: dict[str, str] = field(default_factory=dict)
    """The site of each recording that `site_column` covers."""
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
    if path is not None and not path.is_dir():
        return _read_table(path, options, source.site_column, audio)
    if source.site_column:
        raise HarnessError(
            f"site_column needs `labels` to be one table; got {source.labels}. Use site_pattern."
        )
    if source.labels is None:
        return SourceLabels()
    if path is None:
        labels = read_class_directories(audio.root, audio.paths)
        return SourceLabels(
            {audio.root: labels}, classes=set(labels.classes), lists_recordings=True
        )
    reserved_paths = _list_named_paths(config, base, path)
    files = [
        file
        for file in list_label_files(path)
        if not exclusions.matches(file) and reserved_paths.isdisjoint((file, *file.parents))
    ]
    return _read_directory(path, files, options, audio)


def _get_labels_path(source: SourceConfig, base: Path) -> Path | None:
    if source.labels is None or source.labels == CLASS_DIRECTORIES:
        return None
    return resolve_path(base, source.labels)


def _list_named_paths(config: DatasetConfig, base: Path, directory: Path) -> set[Path]:
    """Return the `labels` and `annotated_spans` of any source that are below `directory`."""
    sources = config.list_sources()
    paths = [_get_labels_path(source, base) for source in sources]
    paths += [resolve_path(base, s.annotated_spans) for s in sources if s.annotated_spans]
    return {path for path in paths if path and directory in path.parents}


def _read_table(
    path: Path, options: LabelOptions, site_column: str | None, audio: AudioIndex
) -> SourceLabels:
    labels = read_labels(path, options, list(audio.paths))
    recordings = audio.match_table(labels.clips)
    names = {clip: name for clip, name in recordings.items() if name is not None}
    sites = read_groups(path, site_column, options.columns) if site_column else {}
    return SourceLabels(
        parts={path: labels.rename_clips(names)},
        missing=[clip for clip in recordings if clip not in names],
        classes=set(labels.classes),
        sites={names[clip]: site for clip, site in sites.items() if clip in names},
        lists_recordings=True,
    )


def _read_directory(
    directory: Path, paths: list[Path], options: LabelOptions, audio: AudioIndex
) -> SourceLabels:
    files = read_label_files(paths, options)
    parts, missing = assign_recordings(files.labels, directory, audio)
    labelled = {clip for labels in parts.values() for clip in labels.clips}
    files.check_failures(directory, audio, labelled)
    notes = [describe_model_outputs(directory, files.model_outputs)] if files.model_outputs else []
    if not parts and not missing:
        raise HarnessError(" ".join([f"{directory} has no label files.", *notes]))
    return SourceLabels(
        parts=select_distinct(parts),
        missing=missing,
        classes={name for labels in files.labels.values() for name in labels.classes},
        notes=notes,
    )
