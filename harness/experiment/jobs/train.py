import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from harness.data.dataset import Split
from harness.data.seen_audio import SeenAudio, list_seen_audio, merge_seen_audio
from harness.data.splits.holdout import get_fold_groups, select_holdout_groups
from harness.data.windows.sampling import Sampler, build_samplers
from harness.data.windows.time_grid import TimeGrid
from harness.data.windows.window_dataset import WindowDataset
from harness.experiment.jobs.base import Job, JobContext, ModelRef, hash_split
from harness.experiment.jobs.features import FeaturesJob, open_caches
from harness.experiment.jobs.pseudo_label import PseudoLabelJob
from harness.inference.network import FeatureModel
from harness.inference.serialization import (
    MODEL_CONFIG_FILENAME,
    hash_model,
    load_model,
    save_model,
)
from harness.registry.source_hashing import get_library_versions
from harness.runtime import PLANNED_PRECISION_NAMES, precision_name
from harness.storage.files import read_json, write_json
from harness.training.config import TrainingConfig
from harness.training.initialization import fit_features, load_pretrained_weights
from harness.training.loop import TrainingLoop
from harness.training.metrics_log import compute_loss_curve
from harness.training.step import StepRunner
from harness.training.validation import Validator

SUMMARY_FILENAME = "training.json"
CHECKPOINT_FILENAME = "checkpoint.pt"
METRICS_FILENAME = "metrics.csv"


@dataclass(frozen=True, eq=False)
class TrainJob(Job):
    """Trains one network, and saves each of its trainer's candidates at its best on `select`."""

    kind = "train"
    config: TrainingConfig
    classes: Sequence[str]
    grid: TimeGrid
    splits: Mapping[str, Split]
    """The splits named in `config.batch`, and the validation split `select`."""
    caches: Mapping[str, Mapping[str, FeaturesJob]]
    """By split, then by the features' name."""
    labels: PseudoLabelJob | None
    start: ModelRef | Path | None

    @property
    def inputs(self) -> list[Job]:
        jobs: list[Job] = [job for by_name in self.caches.values() for job in by_name.values()]
        jobs += [self.labels] if self.labels else []
        return [*jobs, self.start.job] if isinstance(self.start, ModelRef) else jobs

    def get_cache_key_fields(self) -> dict[str, Any]:
        start: Any = self.start.subdirectory if isinstance(self.start, ModelRef) else None
        if isinstance(self.start, Path):
            start = hash_model(self.start)
        return {
            **self.config.describe(self.registry),
            "precision": PLANNED_PRECISION_NAMES[self.config.precision],
            "classes": list(self.classes),
            "data": {name: hash_split(split) for name, split in self.splits.items()},
            "grid": asdict(self.grid),
            "start": start,
        }

    def run(self, context: JobContext, output_directory: Path) -> None:
        samplers, held_out = self._build_samplers(context)
        step_runner = StepRunner(
            self.config, self._initialize_network(context, samplers), self.registry, context.device
        )
        select_caches = open_caches(self.caches["select"].values(), context, resident=True)
        validator = Validator(
            step_runner,
            self.registry,
            self.classes,
            self.grid,
            self.splits["select"],
            select_caches,
            held_out,
        )
        checkpoint_path = context.store.get_work_directory(self.key) / CHECKPOINT_FILENAME
        metrics_path = context.store.get_work_directory(self.key) / METRICS_FILENAME
        loop = TrainingLoop(step_runner, samplers, validator, checkpoint_path, metrics_path)
        state = loop.run(context.report)
        shutil.copyfile(metrics_path, output_directory / METRICS_FILENAME)
        seen_audio = self._list_seen_audio(context)
        for name, model in step_runner.trainer.candidates().items():
            detector = validator.build_detector(model)
            detector.seen_audio = seen_audio
            save_model(detector, output_directory / name)
        best_candidate = max(state.best_scores, key=state.best_scores.__getitem__)
        summary = {
            "best": best_candidate,
            "select_score": state.best_scores[best_candidate],
            "steps": state.step,
            "device": context.device.type,
            "precision": precision_name(context.device, self.config.precision),
            "versions": get_library_versions(),
            "log": state.log,
            "curve": compute_loss_curve(state.metrics),
        }
        write_json(output_directory / SUMMARY_FILENAME, summary)

    def _list_seen_audio(self, context: JobContext) -> SeenAudio:
        """Return the audio of the job's splits, and that of its teacher and its initial model."""
        parts = list(map(list_seen_audio, self.splits.values()))
        for parent in (self.start, self.labels and self.labels.teacher):
            if isinstance(parent, ModelRef):
                parent = context.store.path(parent.job.key) / parent.subdirectory
            if parent:
                parts.append(read_json(parent / MODEL_CONFIG_FILENAME).get("seen_audio", {}))
        return merge_seen_audio(*parts)

    def _build_samplers(
        self, context: JobContext
    ) -> tuple[list[Sampler], list[tuple[WindowDataset, list[int]]]]:
        """Return the training samplers, and each split's held-out window indices."""
        holdout = self.config.holdout
        samplers, held_out = [], []
        for name, batch_size in self.config.batch.items():
            split, jobs = self.splits[name], self.caches[name]
            by_key = open_caches(jobs.values(), context, resident=True)
            caches = {features: by_key[job.extractor_key] for features, job in jobs.items()}
            pseudo_labels = None
            if self.labels and name in self.labels.splits:
                pseudo_labels = self.labels.read(context, name, len(self.classes))
            windows = WindowDataset(
                split, self.classes, self.grid, caches, pseudo_labels, self.config.min_gap_frames
            )
            if holdout.fold is not None:
                groups = get_fold_groups(split, holdout.fold, holdout.folds)
            else:
                groups = select_holdout_groups(split, holdout.weak_share * (name == "weak"), "weak")
            indices = windows.get_group_windows(groups, inside=False)
            samplers += build_samplers(windows, indices, batch_size, self.config.class_balance)
            held_out_indices = windows.get_group_windows(groups)
            held_out.append(
                (
                    windows,
                    held_out_indices[:: -(-len(held_out_indices) // holdout.checked_windows) or 1],
                )
            )
        return samplers, held_out

    def _initialize_network(self, context: JobContext, samplers: Sequence[Sampler]) -> FeatureModel:
        torch.manual_seed(self.config.seed)
        network = self.config.model_config.build(self.registry, len(self.classes))
        if self.start is None:
            fit_features(network, samplers)
            return network
        if isinstance(self.start, ModelRef):
            parent = self.start.load(context)
        else:
            parent = load_model(self.start, "cpu", self.plugin_files)
        load_pretrained_weights(
            network, self.classes, parent.networks[0], parent.classes, self.registry
        )
        return network
