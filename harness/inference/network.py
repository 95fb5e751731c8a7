"""A model together with its feature extractors: the modules whose state is saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from harness import runtime
from harness.contracts import SCORES_SUFFIX, Batch, Dimensions, Features, Model, Prediction
from harness.data.windows.extraction import Extractor
from harness.data.windows.time_grid import TimeGrid
from harness.data.windows.window_dataset import MAIN_FEATURES
from harness.errors import HarnessError
from harness.registry import PluginSpec, Registry


@dataclass(frozen=True)
class ModelConfig:
    model: PluginSpec
    features: Mapping[str, PluginSpec]
    """The features plugins by name: `MAIN_FEATURES` and the stage's `extra_features`."""

    @property
    def specs(self) -> list[PluginSpec]:
        return [self.model, *self.features.values()]

    def to_json(self) -> dict[str, Any]:
        features = {name: spec.to_json() for name, spec in self.features.items()}
        return {"model": self.model.to_json(), "features": features}

    @staticmethod
    def from_json(content: Mapping[str, Any]) -> "ModelConfig":
        features = {
            name: PluginSpec("features", **spec) for name, spec in content["features"].items()
        }
        return ModelConfig(PluginSpec("models", **content["model"]), features)

    def build(self, registry: Registry, class_count: int) -> "FeatureModel":
        """Build the features and the model, with initial weights."""
        main_name = self.features[MAIN_FEATURES].name
        required_name = getattr(
            registry.get_factory("models", self.model.name), "required_features", None
        )
        if required_name not in (None, main_name):
            raise HarnessError(
                f"The model '{self.model.name}' needs `features: {required_name}`; "
                f"got '{main_name}'."
            )
        features = {name: registry.build(spec) for name, spec in self.features.items()}
        extras = {name: plugin.bins for name, plugin in features.items() if name != MAIN_FEATURES}
        for name in list(extras):
            if features[name].score_count:
                extras[name + SCORES_SUFFIX] = features[name].score_count
        model = registry.build(
            self.model, Dimensions(features[MAIN_FEATURES].bins, class_count, extras)
        )
        if set(model.extras) != set(extras):
            raise HarnessError(
                f"The model '{self.model.name}' needs the `extra_features` {sorted(model.extras)}; "
                f"got {sorted(extras)}."
            )
        return FeatureModel(self, features, model)


def predict_batch(model: Model, batch: Batch, precision: runtime.Precision) -> Prediction:
    return runtime.predict(model, batch.features, batch.valid, precision, **batch.extras)


class FeatureModel(nn.Module):
    def __init__(
        self, model_config: ModelConfig, features: Mapping[str, Features], model: Model
    ) -> None:
        super().__init__()
        self.model_config, self.model = model_config, model
        self.feature_extractors = dict(features)
        self.features = nn.ModuleDict(features).eval().requires_grad_(False)

    @property
    def licences(self) -> dict[str, str]:
        """The terms of the pretrained weights, by the name of the features plugin."""
        specs, extractors = self.model_config.features, self.feature_extractors
        return {specs[name].name: item.licence for name, item in extractors.items() if item.licence}

    def with_model(self, model: Model) -> "FeatureModel":
        return FeatureModel(self.model_config, self.feature_extractors, model)

    def build_extractors(self, grid: TimeGrid) -> dict[str, Extractor]:
        return {
            name: Extractor(
                spec, self.feature_extractors[name], grid, aligned=name != MAIN_FEATURES
            )
            for name, spec in self.model_config.features.items()
        }

    def finish(self, batch: Batch) -> Batch:
        """Apply each feature extractor's per-batch normalization."""
        inputs = self._finish_features({MAIN_FEATURES: batch.features, **batch.extras})
        return batch.replace(features=inputs.pop(MAIN_FEATURES), extras=inputs)

    def _finish_features(self, extracted: Mapping[str, Tensor]) -> dict[str, Tensor]:
        inputs = {}
        for name, values in extracted.items():
            features, values = self.feature_extractors[name], values.float()
            if features.score_count and name != MAIN_FEATURES:
                inputs[name + SCORES_SUFFIX] = values[..., -features.score_count :].square()
            inputs[name] = features.finish(values)
        return inputs

    def forward(
        self, extracted: Mapping[str, Tensor], valid: Tensor, precision: runtime.Precision
    ) -> Tensor:
        """Return [B, K, 2C]: frame probabilities, then clip probabilities repeated per frame.

        They are zero in digital silence, on which a model's output is arbitrary.
        """
        inputs = self._finish_features(extracted)
        features = inputs.pop(MAIN_FEATURES)
        logits, tags = runtime.predict(self.model, features, valid, precision, **inputs)
        by_frame = extracted[MAIN_FEATURES][:, : valid.shape[1] * self.model.stride]
        is_audible = by_frame.reshape(*valid.shape, -1).abs().amax(dim=2, keepdim=True) > 0
        has_audio = is_audible.any(dim=1, keepdim=True)
        frames = logits.sigmoid() * (has_audio if self.model.handles_dropouts else is_audible)
        return torch.cat([frames, (tags[:, None] * has_audio).expand_as(logits)], dim=-1)
