"""Resolves a recipe's plugins and sweeps. It needs no data, so it runs before any is read."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, get_args

from harness.contracts import Domain
from harness.data.windows.window_dataset import MAIN_FEATURES
from harness.errors import HarnessError
from harness.inference.network import ModelConfig
from harness.recipe.loader import RecipeFile
from harness.recipe.overrides import set_value
from harness.recipe.scales import Scale
from harness.recipe.schema import (
    MAX_JOBS,
    EnsembleStage,
    PluginConfig,
    TrainingStage,
    is_ensemble_stage,
)
from harness.registry import PluginSpec, Registry
from harness.registry.options import OptionError
from harness.storage.yaml_files import validate_config
from harness.training.config import AUGMENTATION_LISTS

_KINDS_BUILT_WITH_STAGE = ("models", "trainers", "features")


@dataclass(frozen=True)
class SweepTrial:
    """A training stage with one combination of its sweep's values."""

    key: str
    """The dotted key of the stage, for error messages."""
    stage: TrainingStage
    swept: Mapping[str, Any]


@dataclass(frozen=True)
class StagePlugins:
    """The plugins of a `SweepTrial`, with all their options filled in."""

    model_config: ModelConfig
    trainer: PluginSpec
    loss: PluginSpec
    augment: Mapping[str, tuple[PluginSpec, ...]]
    """The augmentations of each list that `AUGMENTATION_LISTS` names."""


class StageReader:
    """Validates the stages of a recipe. Every error names the file and the dotted key."""

    def __init__(self, file: RecipeFile, scale: Scale) -> None:
        self.file, self.recipe, self.scale = file, file.recipe, scale
        self.registry = Registry.discover(file.plugin_files)

    def make_error(self, key: str, error_message: str) -> HarnessError:
        return HarnessError(f"{self.file.path}: {key}: {error_message}")

    def make_job_limit_error(self, key: str) -> HarnessError:
        return self.make_error(key, f"the number of jobs exceeds the limit of {MAX_JOBS:,}.")

    @contextmanager
    def prefix_errors(self, key: str) -> Iterator[None]:
        """Prefix any `HarnessError` of the block with the file and `key`."""
        try:
            yield
        except OptionError as error:
            raise self.make_error(f"{key}.{error.key}", error.error_message) from None
        except HarnessError as error:
            raise self.make_error(key, str(error)) from None

    def resolve_plugin(self, kind: str, config: PluginConfig, key: str) -> PluginSpec:
        """Validate `config`, the value at `key`, and fill in its defaults for the scale."""
        options = {name: value for name, value in config.items() if name != "name"}
        with self.prefix_errors(key):
            spec = self.registry.resolve(kind, config["name"], options, self.scale.name)
            if kind not in _KINDS_BUILT_WITH_STAGE:
                self.registry.build(spec)  # a constructor may reject a combination of options
        return spec

    def resolve_decoder(self, config: PluginConfig | None, parent_key: str) -> PluginSpec:
        """Resolve the decoder of a stage or a row, or the recipe's if `config` is None."""
        key = f"{parent_key}.decoder" if config else "decoder"
        return self.resolve_plugin("decoders", config or self.recipe.decoder, key)

    def read_ensemble(self, name: str) -> tuple[EnsembleStage, PluginSpec]:
        """Return the ensemble stage `name` and its ensembler."""
        key = f"stages.{name}"
        stage = validate_config(EnsembleStage, self.recipe.stages[name], self.file.path, key)
        return stage, self.resolve_plugin("ensemblers", stage.ensembler, f"{key}.ensembler")

    def expand_sweep(self, name: str) -> list[SweepTrial]:
        """Return the trials of the training stage `name`. Without a sweep it has one."""
        key, content = f"stages.{name}", self.recipe.stages[name]
        sweep = validate_config(TrainingStage, content, self.file.path, key).sweep
        if math.prod(map(len, sweep.values())) > MAX_JOBS:
            raise self.make_job_limit_error(f"{key}.sweep")
        inherited = {"features": self.recipe.features, "decoder": self.recipe.decoder}
        trials = []
        for values in itertools.product(*sweep.values()):
            swept = dict(zip(sweep, values, strict=True))
            trial_content = deepcopy(content)
            with self.prefix_errors(f"{key}.sweep"):
                for swept_key, value in swept.items():
                    # The placeholder name keeps a stage name with dots out of the dotted key.
                    recipe_content = {**inherited, "stages": {"_": trial_content}}
                    set_value(recipe_content, f"stages._.{swept_key}", value)
            stage = validate_config(TrainingStage, trial_content, self.file.path, key)
            trials.append(SweepTrial(key, stage, swept))
        return trials

    def resolve_stage_plugins(self, trial: SweepTrial) -> StagePlugins:
        key, stage = trial.key, trial.stage
        features = self._resolve_features(trial)
        model = self.resolve_plugin("models", stage.model, f"{key}.model")
        trainer = self.resolve_plugin("trainers", stage.trainer, f"{key}.trainer")
        loss = self.resolve_plugin("losses", stage.loss, f"{key}.loss")
        augment = {}
        for list_name in AUGMENTATION_LISTS:
            specs = []
            for index, config in enumerate(getattr(stage, list_name)):
                item_key = f"{key}.{list_name}.{index}"
                specs.append(self.resolve_plugin("augmentations", config, item_key))
                self._require_accepted_domain(specs[-1], features[MAIN_FEATURES], item_key)
            augment[list_name] = tuple(specs)
        plugins = StagePlugins(ModelConfig(model, features), trainer, loss, augment)
        self._require_trainer_support(trial, plugins)
        return plugins

    def _resolve_features(self, trial: SweepTrial) -> dict[str, PluginSpec]:
        stage = trial.stage
        main_key = f"{trial.key}.features" if stage.features else "features"
        main_config = stage.features or self.recipe.features
        features = {MAIN_FEATURES: self.resolve_plugin("features", main_config, main_key)}
        for name, config in stage.extra_features.items():
            key = f"{trial.key}.extra_features.{name}"
            if name == MAIN_FEATURES:
                error_message = (
                    f"the name '{name}' is reserved for the stage's `features`; rename it."
                )
                raise self.make_error(key, error_message)
            features[name] = self.resolve_plugin("features", config, key)
        return features

    def _require_accepted_domain(
        self, augmentation: PluginSpec, features: PluginSpec, key: str
    ) -> None:
        accepted = getattr(self.registry.build(augmentation), "domains", get_args(Domain))
        factory: Any = self.registry.get_factory("features", features.name)
        # Building the features may load weights, so it is avoided where the class has the answer.
        domain = (factory if hasattr(factory, "domain") else self.registry.build(features)).domain
        if domain not in accepted:
            raise self.make_error(
                key,
                f"the augmentation '{augmentation.name}' accepts features of the domain "
                f"{' or '.join(accepted)}, but '{features.name}' extracts {domain}. "
                "Remove the augmentation, or use other features.",
            )

    def _require_trainer_support(self, trial: SweepTrial, plugins: StagePlugins) -> None:
        trainer_name = plugins.trainer.name
        factory = self.registry.get_factory("trainers", trainer_name)
        if getattr(factory, "needs_teacher", False) and trial.stage.teacher is None:
            error_message = f"the trainer '{trainer_name}' needs a teacher."
            raise self.make_error(f"{trial.key}.teacher", error_message)
        for list_name in ("student_noise", "teacher_noise"):
            key = f"{trial.key}.{list_name}"
            for spec in plugins.augment[list_name]:
                if not getattr(factory, "uses_teacher_view", False):
                    raise self.make_error(
                        key,
                        f"`{list_name}` requires a trainer with `uses_teacher_view = True`, such "
                        f"as 'mean_teacher'; got '{trainer_name}'. Move its entries to `augment`.",
                    )
                if self.registry.build(spec).moves_targets:
                    error_message = (
                        f"'{spec.name}' moves the targets, so it belongs under `augment`."
                    )
                    raise self.make_error(key, error_message)

    def validate_recipe(self) -> None:
        """Raise the first error that can be found in the recipe without the data."""
        if self.recipe.configure:
            self.resolve_plugin("configurators", self.recipe.configure, "configure")
        train_job_count = 0
        for name, content in self.recipe.stages.items():
            if is_ensemble_stage(content):
                stage, _ = self.read_ensemble(name)
                self.resolve_decoder(stage.decoder, f"stages.{name}")
                continue
            trials = self.expand_sweep(name)
            train_job_count += sum(max(1, trial.stage.rounds) for trial in trials)
            if train_job_count > MAX_JOBS:
                raise self.make_job_limit_error(f"stages.{name}")
            for trial in trials:
                self.resolve_stage_plugins(trial)
                self.resolve_decoder(trial.stage.decoder, trial.key)
