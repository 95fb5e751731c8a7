"""A search's detector: an encoder, a `LinearProbe`, and a decoder that gives boxes."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.contracts import Dimensions, Encoder
from harness.data.windows.extraction import Extractor, build_time_grid
from harness.data.windows.time_grid import TimeGrid
from harness.data.windows.window_dataset import MAIN_FEATURES
from harness.errors import HarnessError
from harness.inference.detector import Detector
from harness.inference.network import FeatureModel, ModelConfig
from harness.inference.serialization import save_model
from harness.registry import PluginSpec, Registry
from harness.runtime import place
from harness.search.classifier import Frames
from harness.search.probe import LinearProbe
from harness.storage.hashing import HASH_LENGTH

PROBE_NAME, DECODER_NAME = "linear_probe", "boxes"
WINDOW_SECONDS = 10
EMBEDDING_SIZE = 128
MAX_SMOOTHING_SECONDS = 0.16
"""The limit of the moving average's radius and of the decoder's step filter."""


@dataclass(frozen=True)
class SearchModel:
    """A `Detector` whose encoder and projection stay fixed while its classifier is refitted."""

    detector: Detector
    registry: Registry

    @classmethod
    def create(cls, encoder_spec: PluginSpec, registry: Registry, device: torch.device) -> Self:
        """Return a model whose projection and classifier are still to be fitted."""
        encoder = registry.build(encoder_spec)
        if not isinstance(encoder, Encoder):
            raise HarnessError(
                f"--encoder: the features '{encoder_spec.name}' are not a pretrained encoder."
            )
        chunk_seconds = (encoder.chunk_samples or encoder.sample_rate) / encoder.sample_rate
        grid = build_time_grid(encoder, 1, max(1, WINDOW_SECONDS // chunk_seconds) * chunk_seconds)
        options = {"size": min(EMBEDDING_SIZE, encoder.bins)}
        config = ModelConfig(
            registry.resolve("models", PROBE_NAME, options), {MAIN_FEATURES: encoder_spec}
        )
        probe = registry.build(config.model, Dimensions(encoder.bins, 1))
        decoder_spec = registry.resolve("decoders", DECODER_NAME, {})
        detector = Detector(
            networks=[FeatureModel(config, {MAIN_FEATURES: place(encoder, device)}, probe)],
            classes=[""],
            grid=grid,
            decoder=registry.build(decoder_spec),
            decoder_spec=decoder_spec,
        )
        return cls(detector, registry)

    @property
    def grid(self) -> TimeGrid:
        return self.detector.grid

    @property
    def probe(self) -> LinearProbe:
        return cast(LinearProbe, self.detector.networks[0].model)

    @property
    def extractor(self) -> Extractor:
        (extractor,) = self.detector.extractors.values()
        return extractor

    @property
    def thresholds(self) -> dict[str, float]:
        classes = self.detector.classes
        return dict(
            zip(classes, self.detector.decoder.thresholds(len(classes)).tolist(), strict=True)
        )

    @cached_property
    def embedding_key(self) -> str:
        """A hash of all that determines a recording's embeddings."""
        digest = hashlib.sha256(self.extractor.key.encode())
        digest.update(self.probe.projection.weight.detach().numpy().tobytes())
        return digest.hexdigest()[:HASH_LENGTH]

    @torch.no_grad()
    def finish(self, extracted: Tensor) -> Tensor:
        """Return the probe's input on the CPU, for the encoder's output [frames, F]."""
        features = self.extractor.features
        return features.finish(extracted[None].to(features.get_buffer("mean")))[0].cpu()

    @torch.no_grad()
    def embed(self, extracted: Tensor) -> Frames:
        """Map the encoder's output [frames, F] to [frames, size]. Digital silence stays zero."""
        is_audible = extracted.cpu().ne(0).any(dim=1, keepdim=True)
        return (self.probe.embed(self.finish(extracted)) * is_audible).numpy()

    @torch.no_grad()
    def classify(self, embeddings: Frames) -> NDArray[np.float32]:
        """Return the probabilities [frames, C] of consecutive `embeddings`."""
        values = torch.from_numpy(embeddings)
        is_audible = values.norm(dim=1, keepdim=True) > 0
        return (self.probe.classify(values[None])[0].sigmoid() * is_audible).numpy()

    def replace_classifier(
        self,
        classes: Sequence[str],
        weights: NDArray[np.float64],
        event_seconds: float,
        metadata: Mapping[str, Any],
    ) -> Self:
        """Return a model with `weights` [C, size + 1] and the default thresholds.

        It resolves events of `event_seconds`.
        """
        seconds = min(MAX_SMOOTHING_SECONDS, event_seconds / 4)
        radius = round(seconds / self.grid.frame_seconds)
        (network,) = self.detector.networks
        options = {**network.model_config.model.options, "smoothing_radius": radius}
        config = replace(network.model_config, model=PluginSpec("models", PROBE_NAME, options))
        dimensions = Dimensions(self.probe.projection.in_features, len(classes))
        probe = self.registry.build(config.model, dimensions).eval()
        probe.projection = self.probe.projection
        values = torch.from_numpy(weights)
        probe.head.load_state_dict({"weight": values[:, :-1], "bias": values[:, -1]})
        decoder_options = {"step_frames": [max(1, radius)], "gap_ratio": [2], "tag_power": [0]}
        decoder_spec = self.registry.resolve("decoders", DECODER_NAME, decoder_options)
        detector = Detector(
            networks=[FeatureModel(config, network.feature_extractors, probe)],
            classes=classes,
            grid=self.grid,
            decoder=self.registry.build(decoder_spec),
            decoder_spec=decoder_spec,
            metadata=metadata,
        )
        return replace(self, detector=detector)

    def set_thresholds(self, thresholds: Mapping[str, float]) -> None:
        values = list({**self.thresholds, **thresholds}.values())
        decoder = self.detector.decoder
        decoder.load_state_dict({**decoder.state_dict(), "thresholds": values})

    def save(self, directory: Path) -> None:
        """Replace `directory`, so that it never holds the files of two different models."""
        new, old = (directory.with_name(f".{directory.name}.{age}") for age in ("new", "old"))
        for leftover in new, old:
            shutil.rmtree(leftover, ignore_errors=True)
        save_model(self.detector, new)
        if directory.exists():
            directory.rename(old)
        new.rename(directory)
        shutil.rmtree(old, ignore_errors=True)
