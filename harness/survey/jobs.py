"""Spreads recordings over worker processes or Slurm jobs, through the backends of `run`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.errors import HarnessError
from harness.experiment.backends import Backend, LocalWorkerBackend
from harness.experiment.jobs.base import Job, JobContext
from harness.experiment.scheduler import execute_jobs
from harness.experiment.slurm import SlurmBackend
from harness.experiment.store import Store
from harness.inference.base import BaseDetector
from harness.inference.loading import is_onnx_file, load_model
from harness.registry import PluginSource
from harness.runtime import list_devices
from harness.survey.journal import Journal, read_records
from harness.survey.processing import PredictionSettings, RecordingProcessor, get_file_size
from harness.survey.progress import AudioProgress

SHARDS_PER_LOCAL_WORKER = 16
"""A worker takes the next shard when it finishes one, so that all finish at about the same time."""
SLURM_MAX_JOBS = 100
SLURM_BYTES_PER_JOB = 2**30

_load_cached_model: Callable[..., BaseDetector] = lru_cache(maxsize=1)(load_model)


@dataclass(frozen=True, eq=False)
class PredictJob(Job):
    """One shard of recordings. Its results go to `log_path`, and its store entry stays empty."""

    kind = "predict"
    model: str
    settings: PredictionSettings
    files: Mapping[str, Path]
    log_path: Path

    @property
    def inputs(self) -> list[Job]:
        return []

    def get_cache_key_fields(self) -> dict[str, Any]:
        return {"log": self.log_path.name}

    @property
    def cache_key_fields(self) -> dict[str, Any]:
        return self.get_cache_key_fields()

    def run(self, context: JobContext, output_directory: Path) -> None:
        device = "cpu" if is_onnx_file(Path(self.model)) else str(context.device)
        detector = _load_cached_model(self.model, device, self.plugin_files)
        if detector.content_hash != self.settings.model_hash:
            raise HarnessError(f"{self.model} has changed since the command started.")
        # Slurm runs a preempted job again from its start.
        finished_names = {record["name"] for record in read_records(self.log_path)}
        files = {name: path for name, path in self.files.items() if name not in finished_names}

        def report_progress(done_seconds: float, total_seconds: float) -> None:
            context.report(round(done_seconds), round(total_seconds), "")

        RecordingProcessor(detector, self.settings, files, self.log_path, report_progress).run()


@dataclass(frozen=True)
class JobOptions:
    """`model`, `plugins`, `device`, `jobs` and `slurm` are the arguments of `harness.predict`."""

    model: str
    plugins: tuple[PluginSource, ...]
    device: str
    jobs: int | None
    slurm: Mapping[str, str] | None


def process_in_jobs(
    options: JobOptions, settings: PredictionSettings, files: Mapping[str, Path], journal: Journal
) -> list[str]:
    """Process `files`, and return the error messages of the jobs that failed."""
    sizes = {name: get_file_size(path) for name, path in files.items()}
    store = Store.open(journal.directory / "jobs")
    backend: Backend
    if options.slurm is None:
        devices = list_devices(options.device)
        backend = LocalWorkerBackend(store, devices, options.jobs or len(devices))
        shard_count = backend.max_workers * SHARDS_PER_LOCAL_WORKER
    else:
        default_count = min(SLURM_MAX_JOBS, 1 + sum(sizes.values()) // SLURM_BYTES_PER_JOB)
        shard_count = options.jobs or default_count
        backend = SlurmBackend(store, options.device, shard_count, options.slurm)
    names = sorted(files, key=sizes.__getitem__, reverse=True)
    jobs = [
        PredictJob(
            f"shard {index + 1}",
            options.model,
            settings,
            {name: files[name] for name in names[index::shard_count]},
            journal.get_log_path(),
            plugin_files=options.plugins,
        )
        for index in range(min(shard_count, len(names)))
    ]
    progress = AudioProgress({job: sum(sizes[name] for name in job.files) for job in jobs})
    with progress.bar:
        failures = execute_jobs(jobs, backend, [progress])
    return list(dict.fromkeys(failures.values()))
