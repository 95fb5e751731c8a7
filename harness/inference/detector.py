"""The PyTorch backend. A run's scores and `harness predict` both come from here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.audio import Audio, Samples
from harness.contracts import Ensembler
from harness.data.dataset import Split
from harness.data.windows.extraction import Extractor, batched, extract_windows
from harness.data.windows.feature_cache import FeatureCache
from harness.decoding import LabelledScores, RawScores
from harness.inference.base import BaseDetector, ErrorCallback, WindowOutput
from harness.inference.network import FeatureModel
from harness.registry import PluginSpec
from harness.runtime import Precision


def get_batch_size(device: torch.device) -> int:
    """Return the number of windows per forward pass outside training."""
    return 16 if device.type == "cpu" else 128


def _disable_tf32(device: torch.device) -> AbstractContextManager[None]:
    """Stop cuDNN from rounding float32 to TF32, which makes GPU and CPU scores differ."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


@dataclass(kw_only=True, eq=False)
class Detector(BaseDetector):
    """One trained network or an ensemble, with its decoder."""

    networks: Sequence[FeatureModel] = field(repr=False)
    ensembler: Ensembler | None = None
    ensembler_spec: PluginSpec | None = None
    precision: Precision = "float32"

    @cached_property
    def extractors(self) -> dict[str, Extractor]:
        """The extractors by key, so that members with the same features extract them once."""
        extractors = (network.build_extractors(self.grid).values() for network in self.networks)
        return {extractor.key: extractor for extractor in chain.from_iterable(extractors)}

    @cached_property
    def _extractor_keys(self) -> list[dict[str, str]]:
        """For each network, the extractor key of each of its features."""
        return [
            {name: extractor.key for name, extractor in network.build_extractors(self.grid).items()}
            for network in self.networks
        ]

    @cached_property
    def _device(self) -> torch.device:
        model = self.networks[0].model
        return next(chain(model.parameters(), model.buffers())).device

    def predict_windows(
        self, recordings: Iterable[tuple[int, Audio]], on_error: ErrorCallback | None = None
    ) -> Iterator[WindowOutput]:
        windows = extract_windows(recordings, self.extractors, on_error)
        for batch in batched(windows, get_batch_size(self._device)):
            extracted = {
                key: torch.stack([window.extracted[key] for window in batch])
                for key in self.extractors
            }
            frame_counts = [self.grid.count_frames(window.duration) for window in batch]
            outputs = self._predict_batch(extracted, frame_counts)
            for window, values in zip(batch, outputs, strict=True):
                yield WindowOutput(window.recording, window.duration, values)

    def predict_window(self, samples: Samples, duration: float) -> NDArray[np.float32]:
        extracted = {key: extractor(samples)[None] for key, extractor in self.extractors.items()}
        return self._predict_batch(extracted, [self.grid.count_frames(duration)])[0]

    def run_cached(self, split: Split, caches: Mapping[str, FeatureCache]) -> Iterator[RawScores]:
        """Yield each recording's raw scores, from the split's feature caches by extractor key."""
        durations = split.durations
        # Clips of equal duration share these, so that the loop below only slices arrays.
        boundaries = {duration: self.grid.get_boundaries(duration) for duration in set(durations)}
        window_counts = {
            duration: len(self.grid.get_window_starts(duration)) for duration in boundaries
        }
        frame_counts = np.repeat(
            [len(boundaries[duration]) - 1 for duration in durations],
            [window_counts[duration] for duration in durations],
        )
        outputs = self._predict_cached_windows(caches, frame_counts.tolist())
        for duration in durations:
            if window_counts[duration] == 1:
                times = boundaries[duration]
                yield RawScores.from_columns(next(outputs)[: len(times) - 1], times)
            else:
                yield self.stitch_windows(islice(outputs, window_counts[duration]), duration)

    def predict_split(self, split: Split, caches: Mapping[str, FeatureCache]) -> LabelledScores:
        """Return the results of `run_cached` with the split's ground truth."""
        names = [recording.name for recording in split]
        raw = list(self.run_cached(split, caches))
        return LabelledScores(names, self.classes, raw, split.get_ground_truth(self.classes))

    def compute_probabilities(self, extracted: Mapping[str, Tensor], valid: Tensor) -> Tensor:
        """Map features by extractor key to frame and clip probabilities, [B, K, 2C].

        `valid` [B, K] is false on the padding after a short recording.
        """
        outputs = [
            network({name: extracted[key] for name, key in keys.items()}, valid, self.precision)
            for network, keys in zip(self.networks, self._extractor_keys, strict=True)
        ]
        return self.ensembler.combine(torch.stack(outputs)) if self.ensembler else outputs[0]

    def _predict_cached_windows(
        self, caches: Mapping[str, FeatureCache], frame_counts: Sequence[int]
    ) -> Iterator[NDArray[np.float32]]:
        batch_size = get_batch_size(self._device)
        for start in range(0, len(frame_counts), batch_size):
            stop = min(start + batch_size, len(frame_counts))
            extracted = {key: caches[key].read_range(start, stop) for key in self.extractors}
            yield from self._predict_batch(extracted, frame_counts[start:stop])

    def _predict_batch(
        self, extracted: Mapping[str, Tensor], frame_counts: Sequence[int]
    ) -> NDArray[np.float32]:
        """Return [B, K, 2C]. `frame_counts` has the length of each window's recording."""
        device = self._device
        valid = torch.from_numpy(
            np.arange(self.grid.window_frames) < np.array(frame_counts)[:, None]
        )
        inputs = {key: features.to(device) for key, features in extracted.items()}
        with torch.no_grad(), _disable_tf32(device):
            return self.compute_probabilities(inputs, valid.to(device)).cpu().numpy()
