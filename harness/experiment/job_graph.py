"""Expands a recipe into the jobs that its table needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from harness.data.dataset import Split
from harness.data.windows.time_grid import TimeGrid
from harness.errors import format_suggestion
from harness.experiment.jobs.base import Job, ModelRef
from harness.experiment.jobs.features import FeaturesJob
from harness.experiment.jobs.finalize import (
    MODEL_DIRECTORY,
    FinalizeJob,
    TrainedMember,
    select_members,
)
from harness.experiment.jobs.pseudo_label import PseudoLabelJob
from harness.experiment.jobs.score import ScoreJob
from harness.experiment.jobs.train import TrainJob
from harness.experiment.training_config import TrainingConfigResolver
from harness.inference.network import ModelConfig
from harness.inference.serialization import load_model
from harness.recipe.schema import MAX_JOBS, MAX_STAGE_DEPTH, RowConfig, is_ensemble_stage
from harness.recipe.stages import SweepTrial
from harness.registry import PluginSpec
from harness.training.initialization import get_state_shapes, require_same_shapes
from harness.training.step import derive_seed

AnyJob = TypeVar("AnyJob", bound=Job)


@dataclass(frozen=True)
class StageResult:
    """One model that a stage yields: a trial of its sweep, or an ensemble."""

    display_name: str
    members: Sequence[TrainedMember]
    ensembler: PluginSpec | None
    decoder: PluginSpec


@dataclass(frozen=True)
class RowPlan:
    row: RowConfig
    scores: Mapping[str, Sequence[Sequence[ScoreJob]]]
    """By test set, then seed, then sweep trial. A row shows the mean over seeds and trials."""


class JobGraphBuilder:
    """Builds each job once. A parameter `key` is the dotted recipe key that an error names."""

    def __init__(
        self, resolver: TrainingConfigResolver, seeds: Sequence[int], metadata: Mapping[str, Any]
    ) -> None:
        self.resolver, self.reader = resolver, resolver.reader
        self.seeds, self.metadata = seeds, metadata
        self.recipe, self.data, self.registry = resolver.recipe, resolver.data, resolver.registry
        self._jobs_by_key: dict[str, Job] = {}
        self._stage_results: dict[tuple[str, int], list[StageResult]] = {}
        self._stage_stack: list[str] = []
        """The stages that are being built, each of which depends on the next."""
        self._compatible_configs: set[str] = set()
        self._dependencies: dict[str, set[str]] = {name: set() for name in self.recipe.stages}
        """The stages that each stage depends on, directly or not."""

    def build_rows(self) -> list[RowPlan]:
        for name in self.recipe.stages:  # a stage that no row needs is validated too
            self._build_stage(name, self.seeds[0], "stages")
        metrics = self.resolver.resolve_metrics()
        names = [row.name for row in self.recipe.rows]
        row_plans = []
        for index, row in enumerate(self.recipe.rows):
            key = f"table.{index}"
            if names.index(row.name) != index:
                error_message = f"an earlier row is named '{row.name}'."
                raise self.reader.make_error(f"{key}.name", error_message)
            models_by_seed = [self._add_row_models(row, seed, key) for seed in self.seeds]
            scores = {
                name: [self._add_score_jobs(models, split, metrics) for models in models_by_seed]
                for name, split in self.data.tests.items()
            }
            row_plans.append(RowPlan(row, scores))
        return row_plans

    def list_unused_stages(self) -> list[str]:
        """List the stages that no row depends on. Call it after `build_rows`."""
        row_stages = {row.stage for row in self.recipe.rows}
        used_stages = row_stages.union(*(self._dependencies[name] for name in row_stages))
        return [name for name in self.recipe.stages if name not in used_stages]

    def _add_job(self, job_class: type[AnyJob], *args: Any, **kwargs: Any) -> AnyJob:
        """Create a job, or return the existing one that has the same cache key."""
        job = job_class(*args, **kwargs, plugin_files=self.reader.file.plugin_files)
        if len(self._jobs_by_key) >= MAX_JOBS:
            raise self.reader.make_job_limit_error("stages")
        return cast(AnyJob, self._jobs_by_key.setdefault(job.key, job))

    def _build_stage(self, name: str, seed: int, key: str) -> list[StageResult]:
        if (name, seed) not in self._stage_results:
            self._validate_stage_reference(name, key)
            self._stage_stack.append(name)
            if is_ensemble_stage(self.recipe.stages[name]):
                results = [self._build_ensemble(name, seed)]
            else:
                trials = self.reader.expand_sweep(name)
                results = [self._build_rounds(name, trial, seed) for trial in trials]
            self._stage_stack.pop()
            self._stage_results[name, seed] = results
        if self._stage_stack:
            self._dependencies[self._stage_stack[-1]] |= {name, *self._dependencies[name]}
        return self._stage_results[name, seed]

    def _validate_stage_reference(self, name: str, key: str) -> None:
        if name not in self.recipe.stages:
            suggestion = format_suggestion(name, self.recipe.stages)
            raise self.reader.make_error(key, f"no stage '{name}'. {suggestion}")
        if name in self._stage_stack:
            raise self.reader.make_error(
                key,
                f"dependency cycle between stages: {' -> '.join([*self._stage_stack, name])}. "
                "Remove one `teacher`, `start` or `members` reference.",
            )
        if len(self._stage_stack) >= MAX_STAGE_DEPTH:
            error_message = (
                f"the chain of dependencies exceeds the limit of {MAX_STAGE_DEPTH} stages."
            )
            raise self.reader.make_error(key, error_message)

    def _build_single_result(self, name: str, seed: int, key: str) -> StageResult:
        first, *others = self._build_stage(name, seed, key)
        if others:
            error_message = f"'{name}' is a sweep; name an ensemble of it instead."
            raise self.reader.make_error(key, error_message)
        return first

    def _filter_results(
        self, results: list[StageResult], where: dict[str, Any], key: str
    ) -> list[StageResult]:
        """Return the `results` whose swept values match `where`."""
        for swept_key, requested in where.items():
            where_key = f"{key}.where.{swept_key}"
            trials = [result.members[0] for result in results if not result.ensembler]
            swept_keys = {name for trial in trials for name in trial.swept}
            if swept_key not in swept_keys:
                error_message = f"it is not swept. {format_suggestion(swept_key, swept_keys)}"
                raise self.reader.make_error(where_key, error_message)
            allowed = requested if isinstance(requested, list) else [requested]
            results = [r for r in results if r.members[0].swept.get(swept_key) in allowed]
            if not results:
                raise self.reader.make_error(where_key, f"the sweep has no {requested}.")
        return results

    def _format_display_name(self, name: str, seed: int, swept: Mapping[str, Any]) -> str:
        values = {**swept, "seed": seed} if len(self.seeds) > 1 else swept
        return " ".join([name, *(f"{key}={value}" for key, value in values.items())])

    def _build_ensemble(self, name: str, seed: int) -> StageResult:
        key, members_key = f"stages.{name}", f"stages.{name}.members"
        stage, ensembler = self.reader.read_ensemble(name)
        results = []
        if not set(stage.exclude) < set(stage.members):
            error_message = f"it must name some but not all of the members {stage.members}."
            raise self.reader.make_error(f"{key}.exclude", error_message)
        for member_name in stage.members:
            if member_name not in stage.exclude:
                results += self._build_stage(member_name, seed, members_key)
        if any(result.ensembler for result in results):
            raise self.reader.make_error(members_key, "members must be training stages.")
        members = [result.members[0] for result in self._filter_results(results, stage.where, key)]
        names_by_grid = {member.job.grid: member.job.display_name for member in members}
        if len(names_by_grid) > 1:
            grids = "; ".join(f"'{n}' has {_format_grid(g)}" for g, n in names_by_grid.items())
            error_message = f"ensemble members must share one time grid: {grids}."
            raise self.reader.make_error(members_key, error_message)
        with self.reader.prefix_errors(f"{key}.ensembler"):  # a dry run: are there enough members?
            select_members(self.registry, ensembler, members, [0.0] * len(members))
        decoder = self.reader.resolve_decoder(stage.decoder, key)
        return StageResult(self._format_display_name(name, seed, {}), members, ensembler, decoder)

    def _build_rounds(self, name: str, trial: SweepTrial, seed: int) -> StageResult:
        """Add a trial's jobs. Each round is the teacher and the initial weights of the next."""
        stage, display_name = trial.stage, self._format_display_name(name, seed, trial.swept)
        teacher = None
        if stage.teacher:
            teacher = self._build_single_result(stage.teacher, seed, f"{trial.key}.teacher")
        decoder = self.reader.resolve_decoder(stage.decoder, trial.key)
        if teacher and stage.rounds == 0:
            members = [replace(member, swept=trial.swept) for member in teacher.members]
            return StageResult(
                display_name,
                teacher.members if teacher.ensembler else members,
                teacher.ensembler,
                decoder,
            )
        start = self._resolve_start(trial, seed, teacher)
        for round_number in range(1, stage.rounds + 1):
            job_name = f"{display_name} round {round_number}" if stage.rounds > 1 else display_name
            job = self._add_train_job(job_name, trial, seed, teacher, start)
            teacher = StageResult(job_name, [TrainedMember(job, trial.swept)], None, decoder)
            start = ModelRef(job, "student")
        return StageResult(display_name, [TrainedMember(job, trial.swept)], None, decoder)

    def _resolve_start(
        self, trial: SweepTrial, seed: int, teacher: StageResult | None
    ) -> ModelRef | Path | None:
        """Return the model whose weights a trial starts from, or None for random weights."""
        key, name = f"{trial.key}.start", trial.stage.start
        recipe_directory = self.reader.file.path.parent
        if "start" not in trial.stage.model_fields_set:
            parent = teacher
        elif name is None:
            return None
        elif name not in self.recipe.stages and (recipe_directory / name).is_dir():
            return (recipe_directory / name).resolve()
        else:
            parent = self._build_single_result(name, seed, key)
        if parent and parent.ensembler:
            raise self.reader.make_error(key, "a model cannot start from an ensemble; set `start`.")
        return ModelRef(parent.members[0].job, "student") if parent else None

    def _require_compatible_start(
        self, target: ModelConfig, start: ModelRef | Path, key: str
    ) -> None:
        with self.reader.prefix_errors(key):
            if isinstance(start, ModelRef):
                source = cast(TrainJob, start.job).config.model_config
            else:
                networks = load_model(start, "cpu", self.reader.file.plugin_files).networks
                source = networks[0].model_config
            config_pair = repr((target, source))
            if target != source and config_pair not in self._compatible_configs:
                require_same_shapes(
                    get_state_shapes(target, self.registry, 1),
                    get_state_shapes(source, self.registry, 1),
                )
                self._compatible_configs.add(config_pair)

    def _add_train_job(
        self,
        display_name: str,
        trial: SweepTrial,
        seed: int,
        teacher: StageResult | None,
        start: ModelRef | Path | None,
    ) -> TrainJob:
        stage = trial.stage
        parent_seed = cast(TrainJob, start.job).config.seed if isinstance(start, ModelRef) else None
        # Swept values other than the fold do not enter the seed, which pairs their comparison.
        job_seed = derive_seed(seed, stage.seed, stage.fold, parent_seed)
        config = self.resolver.resolve_config(trial, job_seed)
        model_config = config.model_config
        if start is not None:
            self._require_compatible_start(model_config, start, f"{trial.key}.start")
        _, grid = self.resolver.get_network(model_config)
        splits = {name: self.data.training[name] for name in config.batch}
        splits_to_label = {name: split for name, split in splits.items() if not split.has_events}
        pseudo_label_job = None
        if teacher and splits_to_label:
            teacher_features = {
                name: self._add_member_features_jobs(teacher.members, split)
                for name, split in splits_to_label.items()
            }
            pseudo_label_job = self._add_job(
                PseudoLabelJob,
                f"by {teacher.display_name}",
                self._get_labelling_model(teacher, stage.pseudo_labels.decode),
                splits_to_label,
                teacher_features,
                grid,
                config.precision,
                **stage.pseudo_labels.model_dump(),
            )
        splits["select"] = self.data.select
        features = {name: self._add_features_jobs(model_config, s) for name, s in splits.items()}
        classes = self.data.classes
        return self._add_job(
            TrainJob, display_name, config, classes, grid, splits, features, pseudo_label_job, start
        )

    def _get_labelling_model(self, teacher: StageResult, decode: bool) -> ModelRef:
        if teacher.ensembler or decode:
            return ModelRef(self._add_finalize_job(teacher, teacher.decoder), MODEL_DIRECTORY)
        job = teacher.members[0].job
        trainer_factory = self.registry.get_factory("trainers", job.config.trainer.name)
        return ModelRef(job, getattr(trainer_factory, "labels_with", "student"))

    def _add_features_jobs(self, model_config: ModelConfig, split: Split) -> dict[str, FeaturesJob]:
        network, grid = self.resolver.get_network(model_config)
        return {
            name: self._add_job(
                FeaturesJob,
                f"{extractor.spec.name} of {split.name}",
                split,
                extractor.spec,
                grid,
                extractor.aligned,
                extractor.key,
            )
            for name, extractor in network.build_extractors(grid).items()
        }

    def _add_member_features_jobs(
        self, members: Sequence[TrainedMember], split: Split
    ) -> list[FeaturesJob]:
        jobs_by_key: dict[str, FeaturesJob] = {}
        for member in members:
            jobs = self._add_features_jobs(member.job.config.model_config, split)
            jobs_by_key |= {job.key: job for job in jobs.values()}
        return list(jobs_by_key.values())

    def _add_finalize_job(self, result: StageResult, decoder: PluginSpec) -> FinalizeJob:
        members, select = result.members, self.data.select
        features = self._add_member_features_jobs(members, select)
        args = (members, result.ensembler, decoder, select, features, self.metadata)
        return self._add_job(FinalizeJob, result.display_name, *args)

    def _add_row_models(self, row: RowConfig, seed: int, key: str) -> list[FinalizeJob]:
        stage_results = self._build_stage(row.stage, seed, f"{key}.stage")
        results = self._filter_results(stage_results, row.where, key)
        row_decoder = self.reader.resolve_decoder(row.decoder, key) if row.decoder else None
        return [self._add_finalize_job(result, row_decoder or result.decoder) for result in results]

    def _add_score_jobs(
        self, models: Sequence[FinalizeJob], split: Split, metrics: Mapping[str, PluginSpec]
    ) -> list[ScoreJob]:
        return [
            self._add_job(
                ScoreJob,
                f"{model.display_name} on {split.name}",
                model,
                split,
                self._add_member_features_jobs(model.members, split),
                metrics,
                self.recipe.resamples,
            )
            for model in models
        ]


def _format_grid(grid: TimeGrid) -> str:
    return ", ".join(f"{name}={value}" for name, value in vars(grid).items())
