"""The options of a run, and its plan: the jobs to run and those that are cached."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from harness.contracts import DatasetProfile, Override
from harness.contracts.configurators import find_resolution_problems
from harness.data.dataset import Dataset
from harness.data.profile import compute_profile
from harness.data.sources.loading import load_dataset
from harness.data.synthesis.demo import write_demo
from harness.data.windows.window_dataset import MAIN_FEATURES
from harness.errors import HarnessError, format_suggestion, format_truncated_list
from harness.experiment.auto_configuration import configure_recipe
from harness.experiment.job_graph import JobGraphBuilder, RowPlan
from harness.experiment.jobs.base import Job, list_source_files
from harness.experiment.jobs.train import CHECKPOINT_FILENAME, TrainJob
from harness.experiment.store import Store
from harness.experiment.training_config import TrainingConfigResolver
from harness.inference.serialization import MODEL_CONFIG_FILENAME, load_model, save_model
from harness.recipe.loader import RecipeFile, RecipeLoader
from harness.recipe.scales import SCALES, Scale
from harness.recipe.schema import MAX_SEEDS, Recipe, is_ensemble_stage
from harness.recipe.stages import StageReader
from harness.registry import PluginSpec, Registry
from harness.registry.source_hashing import get_library_versions, hash_source_files
from harness.runtime import list_devices, resolve_precision
from harness.storage.files import AnyPath
from harness.storage.hashing import hash_json


@dataclass(frozen=True)
class RunOptions:
    """The parameters of `harness.run` that determine a plan."""

    recipe: AnyPath | Mapping[str, Any]
    data: AnyPath | None = None
    scale: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    seeds: int | None = None
    max_steps: int | None = None
    device: str = "auto"
    start: AnyPath | None = None
    on_gpus: bool = False
    """The jobs will run on the GPUs of other machines, so this one need not have any."""


@dataclass(frozen=True)
class Plan:
    request: RunOptions
    store: Store
    resolver: TrainingConfigResolver
    seeds: Sequence[int]
    rows: Sequence[RowPlan]
    devices: Sequence[torch.device]
    """The devices of this machine."""
    skipped_clips: Sequence[str]
    """For each clip that is left out, a sentence with the reason."""
    unreadable_clips: Sequence[str]
    """Those of `skipped_clips` whose audio exists but cannot be read."""
    profile: DatasetProfile
    requested_recipe: Recipe
    """The recipe as the user gave it, before a configurator's choices."""
    choices: Sequence[Override]
    """The values that the recipe's configurator chose and the user did not replace."""
    unused_stages: Sequence[str]
    """The stages that no row of the table depends on."""

    @property
    def recipe(self) -> Recipe:
        return self.resolver.recipe

    @property
    def data(self) -> Dataset:
        return self.resolver.data

    @property
    def name(self) -> str:
        return self.resolver.reader.file.path.stem

    @property
    def scale(self) -> str:
        return self.resolver.scale.name

    @cached_property
    def resolution_warnings(self) -> list[str]:
        """The ways in which unconfigured frames or features cannot resolve the labelled events."""
        if self.recipe.configure and self.request.start is None:
            return []
        warnings = []
        for job in self.jobs:
            if isinstance(job, TrainJob):
                band_hz = get_band_hz(job)
                warnings += find_resolution_problems(self.profile, job.grid.frame_seconds, band_hz)
        return list(dict.fromkeys(warnings))

    @cached_property
    def jobs(self) -> list[Job]:
        """All jobs that the table depends on, each after its inputs."""
        return collect_dependencies(self._targets, skip=set())

    @cached_property
    def cached(self) -> set[str]:
        """The keys of the jobs whose results are in the store."""
        return {job.key for job in self.jobs if self.store.has(job.key)}

    @cached_property
    def pending(self) -> list[Job]:
        """The jobs to run. The inputs of a cached job need not be in the store any more."""
        return collect_dependencies(self._targets, skip=self.cached)

    @property
    def _targets(self) -> list[Job]:
        targets: list[Job] = []
        for row in self.rows:
            for jobs_by_seed in row.scores.values():
                score_jobs = [job for jobs in jobs_by_seed for job in jobs]
                targets += [job for score in score_jobs for job in (score.model, score)]
        return targets


def get_band_hz(job: TrainJob) -> tuple[float, float]:
    """Return the lowest and the highest frequency of the job's main features."""
    options = job.config.model_config.features[MAIN_FEATURES].options
    return options.get("f_min") or 0, options.get("f_max") or job.grid.sample_rate / 2


def collect_dependencies(targets: Sequence[Job], skip: set[str]) -> list[Job]:
    """Return `targets` and their transitive inputs in topological order, pruned at `skip` keys."""
    ordered: dict[str, Job] = {}
    stack = [(job, False) for job in reversed(targets)]
    while stack:
        job, inputs_visited = stack.pop()
        if inputs_visited:
            ordered.setdefault(job.key, job)
        elif job.key not in ordered and job.key not in skip:
            stack += [(job, True), *((input_job, False) for input_job in reversed(job.inputs))]
    return list(ordered.values())


def make_plan(request: RunOptions, store: Store) -> Plan:
    """Validate the recipe, load the data and build the job graph. Nothing is trained."""
    if request.seeds is not None and not 1 <= request.seeds <= MAX_SEEDS:
        raise HarnessError(f"The number of seeds must be from 1 to {MAX_SEEDS}.")
    if request.max_steps is not None and request.max_steps < 1:
        raise HarnessError("--max-steps must be at least 1.")
    devices = list_devices("auto" if request.on_gpus else request.device)
    loader = RecipeLoader(request.recipe)
    scale = _choose_scale(request, loader, has_gpu=request.on_gpus or devices[0].type == "cuda")
    overrides = request.changes
    file = loader.load(scale.name, overrides)
    if request.start is not None:
        model_directory = _get_start_directory(Path(request.start), file, store)
        overrides = {**_get_start_overrides(model_directory, file), **overrides}
        file = loader.load(scale.name, overrides)
    reader = StageReader(file, scale)
    reader.validate_recipe()
    data_path = _build_demo_data(store) if request.data is None else Path(request.data)
    data, diagnostics = load_dataset(data_path, store.get_cache_path)
    data = replace(data, is_demo=request.data is None)
    profile = compute_profile(data)
    reader = configure_recipe(loader, reader, overrides, profile)
    precision = reader.recipe.precision
    if not request.on_gpus:  # a Slurm GPU is assumed to support bfloat16, which the job checks
        precision = resolve_precision(precision, devices)
    resolver = TrainingConfigResolver(reader, data, request.max_steps, precision)
    metadata = {"demo_data": data.is_demo, "scale": scale.name, "max_steps": request.max_steps}
    seeds = range(request.seeds or reader.recipe.seeds)
    builder = JobGraphBuilder(resolver, seeds, metadata)
    rows = builder.build_rows()
    return Plan(
        request=request,
        store=store,
        resolver=resolver,
        seeds=seeds,
        rows=rows,
        devices=devices,
        skipped_clips=diagnostics.skipped_clips,
        unreadable_clips=diagnostics.unreadable_clips,
        profile=profile,
        requested_recipe=file.recipe,
        choices=reader.file.choices,
        unused_stages=builder.list_unused_stages(),
    )


def _choose_scale(request: RunOptions, loader: RecipeLoader, has_gpu: bool) -> Scale:
    if request.scale is not None:
        name = request.scale
    elif request.data is None:
        name = "demo"
    else:
        recipe_scale = request.changes.get("scale", loader.get_default_scale())
        name = str(recipe_scale or ("paper" if has_gpu else "small"))
    if name not in SCALES:
        raise HarnessError(f"There is no scale '{name}'. {format_suggestion(name, SCALES)}")
    return SCALES[name]


def _build_demo_data(store: Store) -> Path:
    source_hash = hash_source_files(list_source_files("audio", "data/synthesis", "tables"))
    key = f"demo-{hash_json([source_hash, get_library_versions(['numpy'])])}"
    return store.build(key, "demo data", {}, write_demo)


def _get_start_directory(model: Path, file: RecipeFile, store: Store) -> Path:
    """Return the directory of `model`. A pretrained detector is first saved in the store."""
    if (model / MODEL_CONFIG_FILENAME).is_file():
        return model
    detector = load_model(model, "cpu", file.plugin_files)
    registry = Registry.discover(file.plugin_files)
    specs = [spec for network in detector.networks for spec in network.model_config.specs]
    digest = hash_json([detector.content_hash, *map(registry.get_fingerprint, specs)])
    return store.build(f"detector-{digest}", str(model), {}, partial(save_model, detector))


def _get_start_overrides(model_directory: Path, file: RecipeFile) -> dict[str, Any]:
    """Return the overrides for `--start`.

    Every training stage gets the saved model's network and features. A stage that would otherwise
    begin with random weights also gets the saved weights.
    """
    network, *others = load_model(model_directory, "cpu", file.plugin_files).networks
    if others:
        raise HarnessError(
            f"{model_directory} is an ensemble. Training starts from a single model."
        )

    def to_plugin_config(spec: PluginSpec) -> dict[str, Any]:
        return {"name": spec.name, **spec.options}

    model_config = network.model_config
    extra_features = {name: to_plugin_config(spec) for name, spec in model_config.features.items()}
    features = extra_features.pop(MAIN_FEATURES)
    overrides: dict[str, Any] = {"features": features}
    for name, stage in file.recipe.stages.items():
        if is_ensemble_stage(stage):
            continue
        overrides[f"stages.{name}.model"] = to_plugin_config(model_config.model)
        overrides[f"stages.{name}.features"] = features
        overrides[f"stages.{name}.extra_features"] = extra_features
        if stage.get("start") is None and ("start" in stage or "teacher" not in stage):
            overrides[f"stages.{name}.start"] = str(model_directory.resolve())
    return overrides


def explain_cache_misses(plan: Plan) -> dict[Job, str]:
    """Return, for each job, whether it is cached, and if it is not, the reason."""
    store, pending = plan.store, set(plan.pending)
    stored_fields = defaultdict(list)
    for directory in store.list_directories("results"):
        manifest = store.read_manifest(directory.name)
        if manifest:
            kind = directory.name.partition("-")[0]
            stored_fields[kind, manifest["label"]].append(manifest["identity"])

    def get_state(job: Job) -> str:
        if job not in pending:
            return "cached" if job.key in plan.cached else "not needed"
        if store.path(job.key).exists():
            return "corrupt, so it is rebuilt"
        if (store.get_work_directory(job.key) / CHECKPOINT_FILENAME).exists():
            return "resumes from a checkpoint"
        differences = [
            _list_changed_fields(job.cache_key_fields, fields)
            for fields in stored_fields[job.kind, job.display_name]
        ]
        fewest: list[str] = min(differences, key=len, default=[])
        return f"changed: {format_truncated_list(fewest, 3)}" if fewest else "new"

    return {job: get_state(job) for job in plan.jobs}


def _list_changed_fields(current: Any, stored: Any, path: str = "") -> list[str]:
    """Return the dotted paths, under `path`, at which two JSON values differ."""
    if not (isinstance(current, dict) and isinstance(stored, dict)):
        return [path] if hash_json(current) != hash_json(stored) else []
    changed = []
    for key in current | stored:
        child_path = path if key == "options" else f"{path}.{key}".lstrip(".")
        changed += _list_changed_fields(current.get(key), stored.get(key), child_path)
    return changed
