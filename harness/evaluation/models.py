"""Run a saved model on labelled audio, for `harness score MODEL`."""

import logging
from collections.abc import Mapping
from pathlib import Path

from harness.audio import AudioFile, find_audio
from harness.data.dataset import Split
from harness.data.sources.loading import load_dataset
from harness.errors import HarnessError, format_suggestion, format_truncated_list
from harness.evaluation.inputs import TruthFiles
from harness.inference.base import BaseDetector
from harness.scoring import FrameScores, Output, Truth
from harness.tables.names import find_clips

logger = logging.getLogger(__name__)


def load_split(data: Path, name: str | None) -> Split:
    """Return the test set or `select` split `name` of a data set; by default its first test set."""
    dataset, _ = load_dataset(data)
    splits = {**dataset.tests, dataset.select.name: dataset.select}
    name = name or next(iter(splits))
    if name not in splits:
        raise HarnessError(f"--split: {data} has no '{name}'. {format_suggestion(name, splits)}")
    split = splits[name]
    if split.missing:
        total_count = len(split) + len(split.missing)
        logger.warning(
            f"Partial test set: {name} has audio for {len(split)} of {total_count} clips."
        )
    return split


def load_labelled_audio(path: Path, truth_files: TruthFiles) -> tuple[Truth, dict[str, AudioFile]]:
    """Return the labels, with the audio's durations, and each clip's file in or at `path`."""
    files = {path.name: path}
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in find_audio(path)}
    reader = truth_files.read(list(files))
    truth, paths = reader.truth, list(files.values())
    indices = find_clips(truth.clips, list(files))
    if len(files) == len(truth.clips) == 1 and not reader.truth_names_clips:
        indices[0] = 0
    missing = [clip for clip, index in zip(truth.clips, indices, strict=True) if index < 0]
    if missing:
        raise HarnessError(
            f"--audio {path} has no file for {len(missing)} of the {len(truth.clips)} labelled "
            f"clips: {format_truncated_list(missing)}."
        )
    if len(files) > len(truth.clips):
        logger.warning(
            f"{len(files) - len(truth.clips)} files of {path} have no labels, and do not count."
        )
    audio = {clip: AudioFile.open(paths[i]) for clip, i in zip(truth.clips, indices, strict=True)}
    if truth.has_times:
        truth = truth.replace(durations={clip: file.duration for clip, file in audio.items()})
        truth.unmerged_events.check_onsets(truth.seconds)
    return truth, audio


def predict_clips(detector: BaseDetector, audio: Mapping[str, AudioFile]) -> Output:
    """Return the decoded frame scores of each clip, with the model's thresholds."""
    if detector.metadata.get("demo_data"):
        logger.warning("This model was trained on demo data.")
    values, boundaries = [], []
    for _, raw in detector.run(enumerate(audio.values())):
        values.append(detector.decoder.process(raw))
        boundaries.append(raw.boundaries)
    scores = FrameScores(list(audio), detector.classes, values, boundaries)
    return Output(scores, detector.decoder.thresholds(len(detector.classes)))
