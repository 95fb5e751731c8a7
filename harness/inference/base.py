"""Audio to scores and events, for any backend. This module does not import torch."""

import os
import shutil
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.audio import Audio, AudioArray, AudioError, AudioFile, Samples
from harness.data.windows.time_grid import TimeGrid
from harness.decoding import Decoder, RawScores
from harness.errors import HarnessError
from harness.inference.operating_points import (
    OperatingPoint,
    SavedCurves,
    Threshold,
    choose_operating_point,
)
from harness.inference.streaming import StreamDecoder, convert_stream, predict_chunks
from harness.registry import PluginSpec
from harness.scoring import Events, FrameScores

if TYPE_CHECKING:
    import pandas as pd

ErrorCallback = Callable[[int, AudioError], None]
"""Receives the index of a recording that cannot be read, and the error."""


class Detection(NamedTuple):
    """The tuple that `BaseDetector.stream` yields for an event."""

    onset: float
    offset: float
    event_label: str
    confidence: float


class WindowOutput(NamedTuple):
    recording_index: int
    duration: float
    """The duration of the whole recording, in seconds."""
    values: NDArray[np.float32]
    """[window frames, 2C] frame and clip probabilities"""


@dataclass(kw_only=True, eq=False)
class BaseDetector(ABC):
    """A model with its decoder, as `harness.load_model` returns it."""

    classes: Sequence[str]
    grid: TimeGrid
    decoder: Decoder
    decoder_spec: PluginSpec
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The data set, scale, seed and library versions of the training run."""
    curves: SavedCurves | None = field(default=None, repr=False)
    seen_audio: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict, repr=False)
    """By content hash, the (start, end) seconds of the audio that it trained or selected on."""
    content_hash: str = ""
    """A hash of the files that the model was loaded from."""

    def run(
        self, recordings: Iterable[tuple[int, Audio]], on_error: ErrorCallback | None = None
    ) -> Iterator[tuple[int, RawScores]]:
        """Yield the raw scores of `(index, audio)` pairs, in order.

        Without `on_error`, unreadable audio raises. With it, such a recording yields nothing or
        partial scores, after the callback.
        """
        outputs = self.predict_windows(recordings, on_error)
        for (index, duration), group in groupby(outputs, lambda output: output[:2]):
            yield index, self.stitch_windows((output.values for output in group), duration)

    def predict_windows(
        self, recordings: Iterable[tuple[int, Audio]], on_error: ErrorCallback | None = None
    ) -> Iterator[WindowOutput]:
        """Yield the output of every window, in order. The parameters are those of `run`."""
        for index, audio in recordings:
            try:
                for window in self.grid.cut(audio.blocks(self.grid.sample_rate), audio.duration):
                    values = self.predict_window(window, audio.duration)
                    yield WindowOutput(index, audio.duration, values)
            except AudioError as error:
                if on_error is None:
                    raise
                on_error(index, error)

    @abstractmethod
    def predict_window(self, samples: Samples, duration: float) -> NDArray[np.float32]:
        """Return one window's frame and clip probabilities, [window frames, 2C].

        `samples` is [grid.window_samples]. `duration` is that of the whole recording, in seconds.
        Rows after the end of the recording are undefined.
        """

    def __call__(
        self,
        audio: Any,
        sample_rate: float | None = None,
        *,
        threshold: Threshold | None = None,
        min_precision: float | None = None,
        classes: Iterable[str] | None = None,
        channel: int | None = None,
    ) -> "pd.DataFrame":
        """Return the events in `audio`, with the columns onset, offset, event_label, confidence.

        `audio`, `sample_rate` and `channel` are those of `scores`, and the others those of
        `choose_operating_point`. Times are in seconds.
        """
        point = self._choose_and_warn(threshold, min_precision, classes)
        scores = point.select_classes(self.scores(audio, sample_rate, channel=channel))
        events = scores.detect(point.thresholds).to_frame().drop(columns="filename")
        return events.sort_values(["onset", "event_label"], ignore_index=True)

    def scores(
        self, audio: Any, sample_rate: float | None = None, *, channel: int | None = None
    ) -> FrameScores:
        """Return the decoder's frame scores.

        `audio` is a path, a binary file object, or an array [samples], [samples, channels] or
        [channels, samples]. `sample_rate` is the array's, in hertz. `channel` counts from 1; by
        default all channels are mixed down.
        """
        if hasattr(audio, "read"):
            with TemporaryDirectory() as directory:
                path = Path(directory, "file_object")
                with path.open("wb") as file:
                    shutil.copyfileobj(audio, file)
                return self.scores(path, channel=channel)
        source: Audio
        if isinstance(audio, str | os.PathLike):
            name, source = Path(audio).name, AudioFile.open(Path(audio), channel)
            for note in source.notes:
                warnings.warn(note, stacklevel=2)
        elif sample_rate is None:
            raise HarnessError("An array needs its sample rate: model(samples, sample_rate).")
        else:
            name, source = "array", AudioArray(audio, sample_rate, channel)
        ((_, raw),) = self.run([(0, source)])
        return self.decode({name: raw})

    def stream(
        self,
        blocks: Iterable[ArrayLike],
        sample_rate: float,
        *,
        threshold: Threshold | None = None,
        min_precision: float | None = None,
        classes: Iterable[str] | None = None,
        channel: int | None = None,
    ) -> Iterator[Detection]:
        """Yield each event in a stream of any length once it is final, in constant memory.

        `blocks` are consecutive arrays [samples] or [samples, channels] of any sizes, at
        `sample_rate` hertz. The other parameters are those of `__call__`. An event is a named tuple
        `(onset, offset, event_label, confidence)`, with times in seconds from the first block.
        """
        point = self._choose_and_warn(threshold, min_precision, classes)
        mono_blocks = convert_stream(blocks, sample_rate, self.grid.sample_rate, channel)
        chunks = predict_chunks(mono_blocks, self.grid, self.predict_window, len(self.classes))
        decoder = StreamDecoder(self.decoder, self.classes, self.grid.frame_seconds, point)
        events = (event for chunk in chunks for event in decoder.decode(chunk))
        return (Detection._make([*event, event.confidence]) for event in events)

    def choose_operating_point(
        self,
        *,
        threshold: Threshold | None = None,
        min_precision: float | None = None,
        classes: Iterable[str] | None = None,
    ) -> OperatingPoint:
        """Return the classes to detect and their thresholds; by default, the decoder's.

        `threshold` is one value from 0 to 1 for all classes, or `{class: value}` for some.
        `min_precision`, from 0 to 1, gives each other class the threshold with the highest recall
        at that precision on the validation split. `classes` names the only classes to detect.
        """
        defaults = self.decoder.thresholds(len(self.classes)).tolist()
        return choose_operating_point(
            dict(zip(self.classes, defaults, strict=True)),
            self.curves,
            threshold,
            min_precision,
            [classes] if isinstance(classes, str) else classes,
        )

    def get_precision_recall(self) -> "pd.DataFrame":
        """Return precision, recall and counts on the validation split, by class and threshold."""
        if self.curves is None:
            raise HarnessError("This model was saved without precision-recall curves.")
        return self.curves.to_frame(self.classes)

    def decode(self, raw_by_name: Mapping[str, RawScores]) -> FrameScores:
        """Apply the decoder to the raw scores of some recordings."""
        batch = list(raw_by_name.values())
        boundaries = [raw.boundaries for raw in batch]
        values = self.decoder.process_batch(batch)
        return FrameScores(list(raw_by_name), self.classes, values, boundaries)

    def detect(self, scores: FrameScores) -> Events:
        """Return the events in `scores` at the decoder's thresholds."""
        return scores.detect(self.decoder.thresholds(len(self.classes)))

    def _choose_and_warn(
        self,
        threshold: Threshold | None,
        min_precision: float | None,
        classes: Iterable[str] | None,
    ) -> OperatingPoint:
        point = self.choose_operating_point(
            threshold=threshold, min_precision=min_precision, classes=classes
        )
        if point.unreachable_classes:
            warnings.warn(point.format_warning(), stacklevel=3)
        return point

    def stitch_windows(self, windows: Iterable[NDArray[np.float32]], duration: float) -> RawScores:
        """Cross-fade a recording's window outputs, each [window frames, 2C]."""
        stitched = self.grid.stitch(windows, duration, 2 * len(self.classes))
        return RawScores.from_columns(stitched, self.grid.get_boundaries(duration))
