"""Builds a strongly labelled data set from a soundbank. No source recording is in two splits."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from harness.audio import AudioFile, Samples, find_audio
from harness.data.dataset import Split
from harness.data.schema import CLASS_DIRECTORIES, DatasetConfig
from harness.data.sources.loading import DATASET_FILENAME, read_dataset
from harness.data.sources.source import Diagnostics
from harness.data.synthesis.mixing import MixtureConfig, Soundbank, split_at_pauses, write_clips
from harness.errors import HarnessError, format_truncated_list
from harness.storage.yaml_files import validate_config
from harness.tables import Events, write_events

HELD_OUT_RATIO = 0.25
"""The number of clips in `select`, and in `test`, per training clip."""
MAX_SEGMENTS_PER_BACKGROUND = 20


class SplitConfig(NamedTuple):
    """What one split is mixed from."""

    clip_count: int
    soundbank: Soundbank
    backgrounds: Sequence[Samples] = ()


def synthesize_dataset(
    soundbank_directory: Path,
    output_directory: Path,
    clip_count: int,
    config: MixtureConfig,
    background_directory: Path | None = None,
    site_pattern: str | None = None,
    seed: int = 0,
) -> list[str]:
    """Write `clip_count` training clips, `select` and `test`. Return notes on the soundbank.

    `soundbank_directory` has one subdirectory per class. Recordings whose paths give the same
    match of `site_pattern` stay in one split.
    """
    if output_directory.exists() and any(output_directory.iterdir()):
        raise HarnessError(f"{output_directory} is not empty. Name a new directory.")
    content = {"weak": {"audio": ".", "labels": CLASS_DIRECTORIES}, "site_pattern": site_pattern}
    dataset_config = validate_config(DatasetConfig, {**content, "seed": seed}, "The soundbank")
    diagnostics = Diagnostics()
    sources = read_dataset(dataset_config, soundbank_directory, diagnostics)
    if sources is None:
        hint = f"{soundbank_directory} needs a directory for each class."
        raise HarnessError("\n".join([*diagnostics.errors, hint]))
    source_splits = {"strong": sources.training["weak"], "select": sources.select, **sources.tests}
    backgrounds = _load_backgrounds(background_directory, config)
    held_out_count = max(1, round(clip_count * HELD_OUT_RATIO))
    splits = {
        name: SplitConfig(
            clip_count if name == "strong" else held_out_count,
            _load_soundbank(split, config),
            backgrounds[name],
        )
        for name, split in source_splits.items()
    }
    name = f"mixtures of {soundbank_directory.resolve().name}"
    write_dataset(output_directory, name, splits, config, seed)
    notes = [*diagnostics.skipped_clips, *diagnostics.notes]
    unused = [r.name for split in source_splits.values() for r in split if len(r.labels) != 1]
    if unused:
        names = format_truncated_list(unused, 3)
        notes.append(f"{len(unused)} recordings have no class or several, and are unused: {names}.")
    for split in (sources.select, *sources.tests.values()):
        source_counts = Counter(
            label for label, _ in {(r.labels[0], r.group) for r in split if r.labels}
        )
        names = format_truncated_list(sorted(c for c, count in source_counts.items() if count == 1))
        if names:
            notes.append(
                f"{split.name}: all events of these classes come from one source, so their scores "
                f"say little about other sources: {names}."
            )
    return notes


def write_dataset(
    output_directory: Path,
    name: str,
    splits: Mapping[str, SplitConfig],
    config: MixtureConfig,
    seed: int = 0,
) -> None:
    """Write the audio and the label table of each split, and a data set file called `name`."""
    content: dict[str, object] = {"name": name}
    for index, (split, (clip_count, soundbank, backgrounds)) in enumerate(splits.items()):
        labels = write_clips(
            output_directory / split, clip_count, soundbank, backgrounds, config, (seed, index)
        )
        content[split] = split
        if split != "unlabeled":
            write_events(output_directory / f"{split}.tsv", Events.from_clips(labels))
            content[split] = {"audio": split, "labels": f"{split}.tsv"}
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
    (output_directory / DATASET_FILENAME).write_text(text, "utf-8")


def _load_soundbank(split: Split, config: MixtureConfig) -> Soundbank:
    soundbank = defaultdict(list)
    for recording in (recording for recording in split if len(recording.labels) == 1):
        samples = recording.audio.read(config.sample_rate)
        for sound in split_at_pauses(samples, config.sample_rate):
            soundbank[recording.labels[0]].append(sound)
    if not soundbank:
        raise HarnessError(f"The soundbank's recordings for {split.name} are all silent.")
    return soundbank


def _load_backgrounds(directory: Path | None, config: MixtureConfig) -> dict[str, list[Samples]]:
    """Return evenly spaced segments of each file by split, disjoint if there are three or more."""
    segments = []
    seconds = 2 * config.seconds[1]
    for audio in map(AudioFile.open, find_audio(directory) if directory else ()):
        segment_count = int(np.clip(audio.duration // seconds, 1, MAX_SEGMENTS_PER_BACKGROUND))
        starts = np.linspace(0, audio.duration, segment_count, endpoint=False)
        segments += [audio.span(start, seconds).read(config.sample_rate) for start in starts]
    segments = [segment for segment in segments if segment.any()]
    if directory and not segments:
        raise HarnessError(f"{directory} has no audio to use as background.")
    if len(segments) < 3:
        return {"strong": segments, "select": segments, "test": segments}
    held_out_count = max(1, len(segments) // 6)
    return {
        "select": segments[:held_out_count],
        "test": segments[held_out_count : 2 * held_out_count],
        "strong": segments[2 * held_out_count :],
    }
