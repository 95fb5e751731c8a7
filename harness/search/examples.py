"""Reads a search's examples, which are clips or marked events, and runs the encoder on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from harness.audio import AudioArray, AudioFile, Samples, name_recordings
from harness.audio.paths import match_recordings
from harness.data.windows.extraction import Extractor, extract_windows
from harness.errors import HarnessError, format_truncated_list
from harness.search.classifier import sample_frames
from harness.tables import read_labels

MAX_CLIP_SECONDS = 30
ACTIVE_RANGE_DB = 20
"""The frames of a clip that are this close to its loudest frame count as its sound."""
MIXING_SNR_DB = 10


@dataclass(frozen=True)
class Example:
    """A span of a file that holds the class `label`, or that does not if `is_positive` is false."""

    label: str
    path: Path
    onset: float
    offset: float
    is_clip: bool = False
    """True if the span is the whole file, so that the sound has no surroundings."""
    is_positive: bool = True


def read_examples(directory: Path) -> list[Example]:
    """Read a directory of clips for each class, or recordings with label files."""
    if not directory.is_dir():
        raise HarnessError(
            f"{directory} is not a directory. EXAMPLES has a directory of clips for each class, "
            "or recordings with label files."
        )
    recordings = name_recordings(directory)
    labels = read_labels(directory, clips=list(recordings))
    names = match_recordings(labels.clips, recordings)
    missing = [clip for clip in labels.clips if clip not in names]
    if missing:
        raise HarnessError(f"{directory} lacks the audio of {format_truncated_list(missing)}.")
    examples = []
    for clip, tags in (labels.tags or {}).items():
        audio = AudioFile.open(recordings[names[clip]])
        if audio.duration > MAX_CLIP_SECONDS:
            raise HarnessError(
                f"{audio.path} lasts {audio.duration:.0f} s, but an example clip may last at most "
                f"{MAX_CLIP_SECONDS} s. Cut it around the sound, or mark the sound in a label file."
            )
        for label in tags or labels.classes:
            examples.append(Example(label, audio.path, 0, audio.duration, True, bool(tags)))
    for events, is_positive in (labels.events, True), (labels.rejected, False):
        if events is not None:
            paths = [recordings[names[clip]] for clip in events.clips]
            events.check_onsets(np.array([AudioFile.open(path).duration for path in paths]))
            for path, clip_events in zip(paths, events.group_by_clip().values(), strict=True):
                for onset, offset, label in clip_events:
                    examples.append(Example(label, path, onset, offset, False, is_positive))
    if not any(example.is_positive for example in examples):
        raise HarnessError(f"{directory} holds no example of any class.")
    return examples


def extract_examples(
    examples: Sequence[Example], backgrounds: Sequence[AudioFile], extractor: Extractor
) -> list[Tensor]:
    """Return some of each example's frames, [frames, F], as `extractor` outputs them.

    An encoder describes a sound together with its surroundings, which a clip lacks. A clip is
    therefore encoded both alone and mixed into one of `backgrounds`, which are single windows.
    """
    grid, frame_indices = extractor.grid, []

    def generate_windows() -> Iterator[tuple[int, AudioArray]]:
        for index, example in enumerate(examples):
            audio = AudioFile.open(example.path)
            if example.is_clip:
                background = backgrounds[index % len(backgrounds)].read(grid.sample_rate)
                views = _build_clip_views(audio.read(grid.sample_rate), background, extractor)
            else:
                views = [_cut_window(audio, example, extractor)]
            for samples, indices in views:
                frame_indices.append(indices)
                yield index, AudioArray(samples, grid.sample_rate)

    parts: list[list[Tensor]] = [[] for _ in examples]
    for position, window in enumerate(extract_windows(generate_windows(), {"": extractor})):
        parts[window.recording].append(window.extracted[""].cpu()[frame_indices[position]])
    return [torch.cat(frames) for frames in parts]


def _cut_window(audio: AudioFile, example: Example, extractor: Extractor) -> tuple[Samples, Tensor]:
    """Return the window around a marked example, and the indices of the example's frames."""
    grid = extractor.grid
    seconds = grid.window_samples / grid.sample_rate
    start = max(0, min((example.onset + example.offset - seconds) / 2, audio.duration - seconds))
    window = audio.span(start, seconds)
    indices = np.arange(*grid.get_frame_span(example.onset - start, example.offset - start))
    indices = np.unique(indices.clip(0, grid.count_frames(window.duration) - 1))
    return window.read(grid.sample_rate)[: grid.window_samples], _sample_indices(indices)


def _build_clip_views(
    clip: Samples, background: Samples, extractor: Extractor
) -> list[tuple[Samples, Tensor]]:
    """Return `clip` alone and mixed into `background`, each with the indices of its sound."""
    grid, frame_samples = extractor.grid, extractor.grid.frame_samples
    length = grid.window_frames * frame_samples
    start = np.clip(np.abs(clip).argmax() - length // 2, 0, max(0, len(clip) - length))
    clip = clip[start : start + length]
    clip = clip - clip.mean()
    frame_count = grid.count_frames(len(clip) / grid.sample_rate)
    powers = np.resize(clip**2, (frame_count, frame_samples)).mean(axis=1)
    active = np.flatnonzero(powers >= powers.max() * 10 ** (-ACTIVE_RANGE_DB / 10))
    max_level = np.sqrt(powers[active].mean()) * 10 ** (-MIXING_SNR_DB / 20)
    mixture = np.resize(background, length) * min(1, max_level / (background.std() + 1e-9))
    first_frame = (length - len(clip)) // frame_samples // 2
    mixture[first_frame * frame_samples :][: len(clip)] += clip
    mixture /= max(1, np.abs(mixture).max())
    return [(clip, _sample_indices(active)), (mixture, _sample_indices(active + first_frame))]


def _sample_indices(indices: np.ndarray) -> Tensor:
    return torch.from_numpy(sample_frames(indices))
