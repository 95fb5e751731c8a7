"""Reads a directory or a data set file into checked splits."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from harness.audio import AudioFile
from harness.data.dataset import TRAINING_SPLITS, Dataset, Recording, Split
from harness.data.schema import DatasetConfig, SourceConfig
from harness.data.sources.desed import find_desed_root, find_desed_splits
from harness.data.sources.source import (
    CachePathFactory,
    Diagnostics,
    SourceReader,
    check_dataset_keys,
)
from harness.data.splits.evaluation_splits import (
    LABELLED_SPLITS,
    NON_TEST_SPLITS,
    separate_evaluation_splits,
)
from harness.data.splits.lock_file import Lock, read_lock_file, update_lock_file
from harness.errors import HarnessError, format_suggestion, format_truncated_list
from harness.storage.files import expand_user
from harness.storage.yaml_files import read_yaml, validate_config
from harness.tables import ALL_CLASSES
from harness.tables.names import get_spelling_key

DATASET_FILENAME = "dataset.yaml"
MAX_AUDIO_NOTES = 5


def load_dataset(
    path: Path, get_cache_path: CachePathFactory | None = None
) -> tuple[Dataset, Diagnostics]:
    """Like `check_dataset`, but raise one `HarnessError` that lists every error."""
    dataset, diagnostics = check_dataset(path, get_cache_path)
    if dataset is None:
        raise HarnessError("\n".join(diagnostics.errors))
    return dataset, diagnostics


def check_dataset(
    path: Path, get_cache_path: CachePathFactory | None = None
) -> tuple[Dataset | None, Diagnostics]:
    """Read `path`: a data set file, a directory that has one, or a directory in DESED's layout.

    The data set is None if the diagnostics have errors. `get_cache_path` locates the cache of
    audio info; without it, every file is decoded.
    """
    diagnostics = Diagnostics()
    path = expand_user(path).resolve()
    config, base = _read_config(path, diagnostics)
    lock_path = (path / DATASET_FILENAME if path.is_dir() else path).with_suffix(".lock")
    return read_dataset(config, base, diagnostics, get_cache_path, lock_path), diagnostics


def read_dataset(
    config: DatasetConfig,
    base: Path,
    diagnostics: Diagnostics,
    get_cache_path: CachePathFactory | None = None,
    lock_path: Path | None = None,
) -> Dataset | None:
    """Read `config`, whose paths are relative to `base`. Return None if there are errors.

    The file `lock_path` records the splits that are held out, if there are any.
    """
    splits = _read_splits(config, base, diagnostics, get_cache_path)
    check_dataset_keys(config, diagnostics)
    _check_classes(splits, config, diagnostics)
    if not diagnostics.errors:
        with diagnostics.collect():
            lock, name = read_lock_file(lock_path), config.name or base.name
            dataset = _build_dataset(splits, config, name, lock, diagnostics.notes)
            diagnostics.notes += update_lock_file(lock_path, lock) if lock_path else []
            return dataset
    return None


def _read_config(path: Path, diagnostics: Diagnostics) -> tuple[DatasetConfig, Path]:
    """Return the configuration at `path`, and the directory that its paths are relative to."""
    if not path.exists():
        raise HarnessError(f"The data {path} does not exist.")
    if (path / DATASET_FILENAME).is_file():
        path /= DATASET_FILENAME
    if path.is_dir():
        config, base = DatasetConfig(desed="."), path
    else:
        config, base = validate_config(DatasetConfig, read_yaml(path), path), path.parent
    for name in config.tests:
        if name in (*NON_TEST_SPLITS, "test"):
            raise HarnessError(
                f"{path}: tests.{name}: the name is reserved for a split. Rename it."
            )
    if config.desed is None:
        return config, base
    directory = (base / expand_user(config.desed)).resolve()
    root = find_desed_root(directory)
    if root is None:
        raise HarnessError(
            f"{directory} has neither DESED's directories, such as audio/train/weak, nor a "
            f"{DATASET_FILENAME}. `harness data init` writes one for your own recordings."
        )
    configured_splits = (config.model_fields_set - {"tests"}) | config.tests.keys()
    sources = find_desed_splits(root, configured_splits, diagnostics.notes)
    sources["tests"] |= config.tests
    return config.model_copy(update=sources), base


def _read_splits(
    config: DatasetConfig,
    base: Path,
    diagnostics: Diagnostics,
    get_cache_path: CachePathFactory | None,
) -> dict[str, Split]:
    """Return the non-empty splits that `config` states."""
    sources_by_split: dict[str, list[SourceConfig]] = {
        name: getattr(config, name) for name in (*NON_TEST_SPLITS, "test")
    }
    # By split, the recordings of each source.
    parts: dict[str, list[list[Recording]]] = defaultdict(list)
    missing: dict[str, list[str]] = defaultdict(list)
    for name, sources in (sources_by_split | config.tests).items():
        for source in sources:
            with diagnostics.collect():
                if (source.labels is None) != (name == "unlabeled"):
                    requirement = "takes no" if source.labels else "needs"
                    raise HarnessError(f"{name}: {source.audio} {requirement} `labels`.")
                reader = SourceReader(source, config, base, diagnostics, get_cache_path)
                parts[name].append(reader.read())
                missing[name] += reader.missing
                if name == "strong" and reader.unannotated:
                    parts["unlabeled"].append(reader.unannotated)
    _remove_repeated_unlabelled(parts)
    recordings_by_split = {name: _join_sources(split_parts) for name, split_parts in parts.items()}
    labelled = [r for name in LABELLED_SPLITS for r in recordings_by_split.get(name, ())]
    classes = sorted({label for recording in labelled for label in recording.labels})
    splits = {}
    for name, recordings in recordings_by_split.items():
        if name == "weak":
            recordings = [_convert_to_tags(recording, classes) for recording in recordings]
        # Only here are the classes of the other sources known.
        all_classes = {*classes, *(label for r in recordings for label in r.labels)}
        recordings = [
            replace(r, annotated=None)
            if r.rejected is None and r.annotated and all_classes.issubset(r.annotated)
            else r
            for r in recordings
        ]
        split = Split(name, tuple(recordings), tuple(missing[name]))
        _check_split(split, diagnostics)
        if recordings:
            splits[name] = split
    return splits


def _remove_repeated_unlabelled(parts: dict[str, list[list[Recording]]]) -> None:
    """List each unlabelled channel once, and no labelled file: one directory often has both."""
    labelled_parts = [part for name in parts if name != "unlabeled" for part in parts[name]]
    labelled_paths = {recording.audio.path for part in labelled_parts for recording in part}
    seen_audio: set[AudioFile] = set()
    for part in parts.get("unlabeled", ()):
        part[:] = [
            r for r in part if r.audio.path not in labelled_paths and r.audio not in seen_audio
        ]
        seen_audio.update(recording.audio for recording in part)


def _join_sources(parts: list[list[Recording]]) -> list[Recording]:
    """Concatenate the sources. If names collide, prefix each with the number of its source."""
    recordings = [recording for part in parts for recording in part]
    if len({recording.name for recording in recordings}) == len(recordings):
        return recordings
    return [
        replace(recording, name=f"{source_number}/{recording.name}")
        for source_number, part in enumerate(parts, 1)
        for recording in part
    ]


def _convert_to_tags(recording: Recording, classes: list[str]) -> Recording:
    """Drop the event times. A class that an unknown span may hold becomes unannotated."""
    tags = tuple(sorted(set(recording.labels)))
    annotated = recording.annotated
    if recording.unknown:
        unknown_classes = {span.event_label for span in recording.unknown}
        annotated = tuple(
            label
            for label in (classes if annotated is None else annotated)
            if label in tags or unknown_classes.isdisjoint((label, ALL_CLASSES))
        )
    return replace(
        recording, events=None, tags=tags, annotated=annotated, unknown=(), unmerged_events=()
    )


def _check_split(split: Split, diagnostics: Diagnostics) -> None:
    has_times = {recording.events is not None for recording in split}
    if False in has_times and (True in has_times or split.name == "strong"):
        diagnostics.errors.append(
            f"{split.name}: some labels have no times. List those under `weak`."
        )
    if split.missing:
        diagnostics.notes.append(
            f"{split.name}: {len(split.missing)} of {len(split) + len(split.missing)} clips have "
            f"no usable audio and are left out: {format_truncated_list(split.missing, 3)}."
        )
    for recording in split:
        with diagnostics.collect():
            _check_skipped_periods(recording)
    audio_notes = list(dict.fromkeys(note for r in split for note in r.audio.notes))
    diagnostics.add_notes(audio_notes, f"{split.name}, audio files", MAX_AUDIO_NOTES)


def _check_skipped_periods(recording: Recording) -> None:
    """Reject labels that were made on a triggered recording as it plays, without its pauses."""
    if not recording.events:
        return
    periods = recording.audio.find_skipped_periods()
    for event in recording.events:
        index = bisect_right(periods, event.onset, key=lambda period: period[0]) - 1
        if index >= 0 and event.offset < periods[index][1]:
            raise HarnessError(
                f"{recording.name}: the '{event.event_label}' event at {event.onset:g} s lies in a "
                "period that the AudioMoth skipped, so its labels seem to be in playback time. "
                "Give real times, or convert the file to FLAC, which is read as it plays."
            )


def _check_classes(
    splits: dict[str, Split], config: DatasetConfig, diagnostics: Diagnostics
) -> None:
    # By spelling key, each spelling and the first split that uses it.
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for split in splits.values():
        for label in sorted(split.classes):
            spellings[get_spelling_key(label)].setdefault(label, split.name)
    for variants in spellings.values():
        if len(variants) > 1:
            labels = " and ".join(f"'{label}' (in {name})" for label, name in variants.items())
            diagnostics.errors.append(
                f"{labels} look like one class. Spell them alike, or use `rename` in a data set "
                "file."
            )
    classes = {label for split in splits.values() for label in split.classes}
    annotated = {c for source in config.list_sources() for c in source.annotated_classes or ()}
    unmatched = annotated - classes
    if unmatched and not diagnostics.errors:
        label = min(unmatched)
        diagnostics.errors.append(
            f"No label is of the class '{label}'. {format_suggestion(label, classes)}"
        )
    for split in splits.values():
        restricted = (recording for recording in split if recording.annotated is not None)
        unlisted = {c for r in restricted for c in r.labels if c not in (r.annotated or ())}
        if unlisted:
            diagnostics.errors.append(
                f"{split.name}: {format_truncated_list(sorted(unlisted))} have labels, but are not "
                "among annotated_classes. Add them there, or drop them with `rename`."
            )


def _build_dataset(
    splits: dict[str, Split], config: DatasetConfig, name: str, lock: Lock, notes: list[str]
) -> Dataset:
    if not any(splits[labelled].classes for labelled in LABELLED_SPLITS if labelled in splits):
        raise HarnessError("The data has no strong or weak labels to train on.")
    splits = separate_evaluation_splits(splits, config, lock, notes)
    training = {key: splits[key] for key in TRAINING_SPLITS if key in splits}
    classes = {label for split in training.values() for label in split.classes}
    tests = {key: split for key, split in splits.items() if key not in NON_TEST_SPLITS}
    for split in (splits["select"], *tests.values()):
        if not split.classes:
            raise HarnessError(f"{split.name} has no event or tag, so nothing can be scored on it.")
        if split.classes - classes:
            untrained = format_truncated_list(sorted(split.classes - classes))
            notes.append(f"{split.name}: never trained on, so scored 0: {untrained}.")
        if classes - split.classes:
            absent = format_truncated_list(sorted(classes - split.classes))
            notes.append(f"{split.name}: no labels, so not in its averages: {absent}.")
    return Dataset(name, tuple(sorted(classes)), training, splits["select"], tests, notes)
