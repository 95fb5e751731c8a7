"""The decoder contract. It does not import torch, so it applies to any system's frame scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.errors import HarnessError
from harness.scoring import FrameScores, Output, Truth, align_output


class RawScores(NamedTuple):
    """One recording's probabilities."""

    frames: NDArray[np.float32]
    """[frames, C] frame probabilities"""
    tags: NDArray[np.float32]
    """[frames, C] the clip probabilities of the window around each frame"""
    boundaries: NDArray[np.float64]
    """[frames + 1] frame boundaries in seconds"""

    @classmethod
    def from_columns(cls, values: NDArray[np.float32], boundaries: NDArray[np.float64]) -> Self:
        """Split `values` [frames, 2C]: frame probabilities followed by clip probabilities."""
        class_count = values.shape[1] // 2
        return cls(values[:, :class_count], values[:, class_count:], boundaries)

    @property
    def frame_seconds(self) -> float:
        return float(self.boundaries[1] - self.boundaries[0])


@dataclass(frozen=True)
class LabelledScores:
    """A split's raw scores, in the order of `clips`, with its ground truth."""

    clips: Sequence[str]
    classes: Sequence[str]
    raw: Sequence[RawScores]
    truth: Truth

    def decode(self, decoder: "Decoder") -> Output:
        """Apply `decoder` to every clip. Classes that occur only in `truth` get a score of 0."""
        unknown = [name for name in self.truth.classes if name not in self.classes]
        values = decoder.process_batch(self.raw)
        if unknown:
            values = [np.pad(value, ((0, 0), (0, len(unknown)))) for value in values]
        boundaries = [scores.boundaries for scores in self.raw]
        scores = FrameScores(tuple(self.clips), (*self.classes, *unknown), values, boundaries)
        thresholds = np.append(decoder.thresholds(len(self.classes)), np.ones(len(unknown)))
        return Output(scores=scores, thresholds=thresholds)


class Decoder(ABC):
    """Frame scores to processed scores. F1 applies the thresholds, and PSDS sweeps them."""

    context_frames: int = 32
    """How many frames to each side `process` needs to compute a frame's score. A stream reports
    an event once this many frames have followed its offset."""

    @abstractmethod
    def process(self, raw: RawScores) -> NDArray[np.float32]:
        """Return one recording's processed scores, [frames, C], from 0 to 1."""

    def process_batch(self, batch: Sequence[RawScores]) -> list[NDArray[np.float32]]:
        """Return `process` of each recording. Override it to process many at once."""
        return [self.process(raw) for raw in batch]

    @abstractmethod
    def thresholds(self, classes: int) -> NDArray[np.float64]:
        """Return the threshold of each class, [C]. `classes` is the class count C."""

    def fit(self, select: Callable[[], LabelledScores]) -> None:  # noqa: B027
        """Fit on the validation split. Calling `select()` runs the model and returns its scores."""

    def state_dict(self) -> dict[str, Any]:
        """Return the fitted state as JSON values."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None: ...  # noqa: B027


def decode_scores(
    decoder: Decoder, scores: FrameScores, held_out: tuple[Truth, FrameScores] | None = None
) -> Output:
    """Apply `decoder` to any system's frame scores, after fitting it on `held_out` if given.

    Such scores have no clip probabilities, so each class's maximum in a clip is used instead.
    """
    if held_out:
        truth, held_out_scores = held_out
        if held_out_scores.classes != scores.classes:
            raise HarnessError("The scores to fit on need the same classes, in the same order.")
        truth, output = align_output(truth, Output(held_out_scores))
        assert output.scores is not None
        if truth.has_times and truth.durations is None:
            ends = (float(times[-1]) for times in output.scores.boundaries)
            truth = truth.replace(durations=dict(zip(truth.clips, ends, strict=True)))
        raw = _to_raw_scores(output.scores, len(scores.classes))
        decoder.fit(
            lambda: LabelledScores(truth.clips, truth.classes[: len(scores.classes)], raw, truth)
        )
    values = decoder.process_batch(_to_raw_scores(scores, len(scores.classes)))
    processed = FrameScores(scores.clips, scores.classes, values, scores.boundaries)
    return Output(processed, decoder.thresholds(len(scores.classes)))


def _to_raw_scores(scores: FrameScores, class_count: int) -> list[RawScores]:
    raw = []
    for clip, values, boundaries in zip(
        scores.clips, scores.values, scores.boundaries, strict=True
    ):
        frames = values[:, :class_count].astype(np.float32)
        frames[np.isneginf(frames)] = 0  # `align_output` marks unannotated frames this way
        if not len(frames) or frames.min() < 0 or frames.max() > 1:
            raise HarnessError(f"A decoder needs scores from 0 to 1, unlike those of '{clip}'.")
        raw.append(RawScores(frames, np.broadcast_to(frames.max(axis=0), frames.shape), boundaries))
    return raw
