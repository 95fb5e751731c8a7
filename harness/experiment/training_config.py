"""Resolves a stage against the data and the scale: its windows, batches, schedule and metrics."""

import math
from typing import Any

from harness.data.dataset import TRAINING_SPLITS, Dataset
from harness.data.windows.extraction import build_time_grid
from harness.data.windows.time_grid import TimeGrid
from harness.data.windows.window_dataset import MAIN_FEATURES
from harness.errors import format_suggestion
from harness.inference.network import FeatureModel, ModelConfig
from harness.recipe import schema
from harness.recipe.stages import StageReader, SweepTrial
from harness.registry import PluginSpec
from harness.runtime import Precision
from harness.storage.hashing import hash_json
from harness.training.config import HoldoutConfig, Schedule, TrainingConfig


class TrainingConfigResolver:
    """Combines the stages that `reader` validates with what depends on `data`."""

    def __init__(
        self, reader: StageReader, data: Dataset, max_steps: int | None, precision: Precision
    ) -> None:
        self.reader, self.data, self.max_steps = reader, data, max_steps
        self.precision = precision
        self.recipe, self.scale, self.registry = reader.recipe, reader.scale, reader.registry
        self._networks: dict[str, tuple[FeatureModel, TimeGrid]] = {}

    def resolve_metrics(self) -> dict[str, PluginSpec]:
        """Return the recipe's metrics, plus the tagging metrics if a test set has only tags."""
        has_events = [split.has_events for split in self.data.tests.values()]
        default_names = schema.DEFAULT_EVENT_METRICS if any(has_events) else ()
        configs = self.recipe.metrics or {name: {"name": name} for name in default_names}
        if not all(has_events):
            configs = {name: {"name": name} for name in schema.DEFAULT_TAG_METRICS} | configs
        for key in self.recipe.shown:
            if key not in configs:
                error_message = f"no metric '{key}'. {format_suggestion(key, configs)}"
                raise self.reader.make_error("shown", error_message)
        return {
            key: self.reader.resolve_plugin("metrics", config, f"metrics.{key}")
            for key, config in configs.items()
        }

    def resolve_config(self, trial: SweepTrial, seed: int) -> TrainingConfig:
        stage = trial.stage
        plugins = self.reader.resolve_stage_plugins(trial)
        self.get_network(plugins.model_config, trial.key)
        trainer_factory = self.registry.get_factory("trainers", plugins.trainer.name)
        return TrainingConfig(
            plugins.model_config,
            plugins.trainer,
            plugins.loss,
            plugins.augment,
            batch=self._resolve_batch(trial, getattr(trainer_factory, "sources", TRAINING_SPLITS)),
            schedule=self._resolve_schedule(stage),
            holdout=HoldoutConfig(
                stage.fold, stage.folds, stage.weak_held_out, self.scale.checked_windows
            ),
            select_metric=self._resolve_select_metric(),
            select_decoder=self.reader.resolve_decoder(self.recipe.select.decoder, "select"),
            precision=self.precision,
            compile=self.recipe.compile,
            seed=seed,
            class_balance=stage.class_balance,
            min_gap_frames=stage.min_gap_frames,
            background_noise=stage.background_noise,
        )

    def _resolve_select_metric(self) -> PluginSpec:
        has_events = self.data.select.has_events
        default_names = schema.DEFAULT_EVENT_METRICS if has_events else schema.DEFAULT_TAG_METRICS
        config = self.recipe.select.metric or {"name": default_names[0]}
        spec = self.reader.resolve_plugin("metrics", config, "select.metric")
        if getattr(self.registry.build(spec), "lower_is_better", False):
            error_message = (
                f"'{spec.name}' is better when lower; use one that is better when higher."
            )
            raise self.reader.make_error("select.metric", error_message)
        return spec

    def get_network(
        self, model_config: ModelConfig, key: str = ""
    ) -> tuple[FeatureModel, TimeGrid]:
        """Return an untrained network and its time grid. Errors in building it name `key`."""
        config_hash = hash_json(model_config.to_json())
        if config_hash not in self._networks:
            with self.reader.prefix_errors(key):
                network = model_config.build(self.registry, len(self.data.classes))
                grid = build_time_grid(
                    network.feature_extractors[MAIN_FEATURES],
                    network.model.stride,
                    self._get_window_seconds(),
                )
            self._networks[config_hash] = network, grid
        return self._networks[config_hash]

    def _get_window_seconds(self) -> float:
        max_duration = max(max(split.durations) for split in self.data.training.values())
        whole_seconds = math.ceil(round(max_duration, 1)) or 1
        return self.recipe.window_seconds or min(schema.MAX_DEFAULT_WINDOW_SECONDS, whole_seconds)

    def _resolve_batch(self, trial: SweepTrial, sources: tuple[str, ...]) -> dict[str, int]:
        """Return the windows per split. The counts of absent splits go to the present ones."""
        configured: dict[Any, int] = trial.stage.batch
        requested = {name: configured[name] for name in sources if configured.get(name)}
        present = {name: count for name, count in requested.items() if name in self.data.training}
        splits_with_targets = [n for n in present if n != "unlabeled" or trial.stage.teacher]
        if not splits_with_targets:
            error_message = (
                f"it draws no labelled clips; the data has {', '.join(self.data.training)}."
            )
            raise self.reader.make_error(f"{trial.key}.batch", error_message)
        factor = self.scale.batch_factor * sum(requested.values()) / sum(present.values())
        return {name: max(1, round(count * factor)) for name, count in present.items()}

    def _resolve_schedule(self, stage: schema.TrainingStage) -> Schedule:
        steps_per_epoch = self.scale.steps_per_epoch
        default_epochs = schema.DEFAULT_STUDENT_EPOCHS if stage.teacher else schema.DEFAULT_EPOCHS
        steps = max(1, round((stage.epochs or default_epochs) * steps_per_epoch))
        check_epochs = stage.check_epochs or self.scale.check_epochs
        steps_per_check = max(1, round(check_epochs * steps_per_epoch))
        return Schedule(min(steps, self.max_steps or steps), steps_per_epoch, steps_per_check)
