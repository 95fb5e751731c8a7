"""Feature extraction from windows of audio, shared by training and prediction."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
import soxr
import torch
from torch import Tensor

from harness.audio import Audio, AudioError, Samples
from harness.contracts import Features
from harness.data.windows.time_grid import TimeGrid
from harness.errors import HarnessError
from harness.registry import PluginSpec
from harness.storage.hashing import hash_json

WINDOWS_PER_BATCH = 32

Item = TypeVar("Item")
_AudioWindow = tuple[int, float, Samples]


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield lists of `size` consecutive items; the last list may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def build_time_grid(features: Features, stride: int, window_seconds: float) -> TimeGrid:
    """Return the grid of a model that pools `stride` feature frames into one output frame."""
    sample_count = round(window_seconds * features.sample_rate)
    try:
        frame_count = features.extract(torch.zeros(1, sample_count)).shape[1] // stride
    except RuntimeError as error:
        raise HarnessError(f"The features fail on {window_seconds:g} s of audio: {error}") from None
    if not frame_count:
        raise HarnessError(f"A window of {window_seconds:g} s is shorter than one output frame.")
    return TimeGrid(
        features.sample_rate, features.hop * stride, sample_count, frame_count, fixed_hop=True
    )


@dataclass(frozen=True)
class Extractor:
    """A features plugin on a time grid."""

    spec: PluginSpec
    features: Features
    grid: TimeGrid
    aligned: bool
    """Whether to average the feature frames onto the output frames, as `extra_features` need."""

    @property
    def key(self) -> str:
        """Cache key: equal for extractors that produce the same output."""
        options = self.spec.options.items()
        ignored = self.features.finish_options
        extraction_options = {name: value for name, value in options if name not in ignored}
        return hash_json(
            [self.spec.name, extraction_options, self.aligned, self.features.files_digest]
        )

    def __call__(self, window: Samples) -> Tensor:
        """Extract the features of `window`, [window_samples] at the grid's sample rate."""
        return self.extract_batch([window])[0]

    @torch.no_grad()
    def extract_batch(self, windows: Sequence[Samples]) -> Tensor:
        features, grid = self.features, self.grid
        if features.sample_rate != grid.sample_rate:
            windows = [soxr.resample(w, grid.sample_rate, features.sample_rate) for w in windows]
        state = next(chain(features.buffers(), features.parameters()), torch.empty(0))
        return self.extract(torch.from_numpy(np.stack(windows)).to(state.device))

    def extract(self, audio: Tensor) -> Tensor:
        """Map [B, samples] at the plugin's sample rate to [B, feature frames, bands].

        If `aligned`, the result has shape [B, window_frames, bands].
        """
        features, grid = self.features, self.grid
        extracted = features.extract(audio)
        if not self.aligned:
            return extracted
        seconds = grid.window_frames * grid.frame_seconds
        covered_frames = extracted[:, : round(seconds * features.sample_rate / features.hop)]
        if covered_frames.shape[1] == grid.window_frames:
            return covered_frames
        pooled = torch.nn.functional.adaptive_avg_pool1d(
            covered_frames.mT.float(), grid.window_frames
        )
        return pooled.mT.contiguous().to(extracted.dtype)


class Window(NamedTuple):
    """The extracted features of one window."""

    recording: int
    """Index of the recording."""
    duration: float
    """Duration of the recording in seconds."""
    extracted: Mapping[str, Tensor]
    """Features by extractor key."""


def extract_windows(
    recordings: Iterable[tuple[int, Audio]],
    extractors: Mapping[str, Extractor],
    on_error: Callable[[int, AudioError], None] | None = None,
) -> Iterator[Window]:
    """Yield every window of `recordings`, which are (index, audio) pairs, in order.

    `on_error` receives the index and the error of an unreadable recording. If it is None, the
    error is raised.
    """
    grid = next(iter(extractors.values())).grid

    def report_error(index: int, error: AudioError) -> None:
        if on_error is None:
            raise error
        on_error(index, error)

    def read(index: int, duration: float, samples: Iterator[Samples]) -> _AudioWindow | None:
        try:
            return index, duration, next(samples)
        except AudioError as error:
            report_error(index, error)
            return None

    def extract(windows: list[_AudioWindow]) -> list[Window]:
        samples = [window[2] for window in windows]
        extracted: dict[str, list[Tensor]] = {key: [] for key in extractors}
        for key, extractor in extractors.items():
            for batch in batched(samples, extractor.features.batch_size):
                extracted[key] += extractor.extract_batch(batch)
        return [
            Window(index, duration, {key: values[row] for key, values in extracted.items()})
            for row, (index, duration, _) in enumerate(windows)
        ]

    def generate_tasks() -> Iterator[Callable[[], _AudioWindow | None]]:
        for index, audio in recordings:
            windows = grid.cut(audio.blocks(grid.sample_rate), audio.duration)
            task = partial(read, index, audio.duration)
            if len(grid.get_window_starts(audio.duration)) == 1:
                yield partial(task, windows)  # so that decoding happens in the pool too
                continue
            try:
                yield from (partial(task, iter([window])) for window in windows)
            except AudioError as error:
                report_error(index, error)

    # One thread per batch is faster than intra-op parallelism.
    thread_count = torch.get_num_threads()
    batch_size = max(extractor.features.batch_size for extractor in extractors.values())
    batch_size = min(batch_size, math.ceil(WINDOWS_PER_BATCH / thread_count))
    try:
        with ThreadPoolExecutor(
            thread_count, initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            for tasks in batched(generate_tasks(), WINDOWS_PER_BATCH):
                windows = filter(None, pool.map(lambda task: task(), tasks))
                yield from chain(*pool.map(extract, batched(windows, batch_size)))
    finally:
        torch.set_num_threads(thread_count)
