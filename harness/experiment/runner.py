"""Run a recipe: plan its jobs, execute them, and publish the results."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, format_truncated_list
from harness.experiment.auto_configuration import format_choices, select_stage_choices
from harness.experiment.backends import Backend, InProcessBackend, LocalWorkerBackend
from harness.experiment.estimates import estimate_jobs
from harness.experiment.jobs.base import Job
from harness.experiment.jobs.train import TrainJob
from harness.experiment.output_directory import OutputDirectory
from harness.experiment.plan import Plan, RunOptions, explain_cache_misses, make_plan
from harness.experiment.progress import ProgressDisplay
from harness.experiment.publishing import publish_results
from harness.experiment.results import list_caveats
from harness.experiment.scheduler import execute_jobs
from harness.experiment.slurm import SlurmBackend, requests_gpus
from harness.experiment.store import Store
from harness.experiment.training_logs import LOGS_DIRECTORY, TrainingLogs
from harness.formatting import create_console
from harness.inference.serialization import load_model
from harness.storage.files import AnyPath
from harness.storage.hashing import hash_json

SLURM_MAX_WORKERS = 100
MAX_LISTED_CLASSES = 50


def run(
    recipe: AnyPath | Mapping[str, Any],
    *,
    data: AnyPath | None = None,
    scale: str | None = None,
    out: AnyPath | None = None,
    store: AnyPath | None = None,
    changes: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    max_steps: int | None = None,
    start: AnyPath | None = None,
    jobs: int | None = None,
    device: str = "auto",
    slurm: Mapping[str, str] | None = None,
    overwrite: bool = False,
    confidential: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Train and score a recipe's models, as `harness run` does.

    Args:
        recipe: A YAML file, the name of an installed recipe, or a recipe as a dictionary, in
            which a plugin's class may stand for its name.
        data: A data set's directory or YAML file. The default is generated demo data.
        scale: "demo", "small" or "paper". The default depends on the data and the device.
        out: The output directory. The default is a subdirectory of `runs`.
        store: The directory of cached jobs. The default is `HARNESS_STORE`, or the user's cache.
        changes: Recipe values to override, by dotted key, as with `--set`.
        seeds: The number of times that everything is repeated with a different seed.
        max_steps: The maximum number of steps of each training run.
        start: A saved model's directory, or a pretrained detector's name, to fine-tune.
        jobs: The maximum number of concurrent jobs. The default is one per GPU, or 100 on Slurm.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        slurm: sbatch's long options, without dashes, to run the jobs on Slurm.
        overwrite: Replace files in `out` that an equivalent command did not write.
        confidential: Leave audio, spectrograms, and clip and site names out of `out`.
        quiet: Print no progress.

    Returns:
        The content of `results.json`, with the output directory under the key "out".
    """
    on_gpus = requests_gpus(slurm, device)
    options = RunOptions(
        recipe, data, scale, changes or {}, seeds, max_steps, device, start, on_gpus
    )
    console, job_store = create_console(quiet), Store.open(store)
    with job_store.in_use():
        plan = make_plan(options, job_store)
        backend = _create_backend(plan, jobs, slurm)
        output_path = Path(out) if out else _get_default_output_path(plan)
        output_directory = OutputDirectory(output_path, _describe_command(plan), overwrite)
        logs = TrainingLogs(plan.jobs, job_store, output_directory)
        console.print("\n".join(_describe_inputs(plan)))
        console.print(f"{len(plan.pending)} of {len(plan.jobs)} jobs to run.")
        if any(isinstance(job, TrainJob) for job in plan.pending):
            console.print(f"Training logs: {output_path / LOGS_DIRECTORY}")
        display = ProgressDisplay(console, plan.pending, backend.max_workers)
        with display.bars:
            failures = execute_jobs(plan.pending, backend, [display, logs])
        if failures:
            raise HarnessError(_format_failures(failures))
        content = publish_results(plan, output_directory, confidential=confidential)
    return {**content, "out": str(output_path)}


def plan(
    recipe: AnyPath | Mapping[str, Any],
    *,
    data: AnyPath | None = None,
    scale: str | None = None,
    store: AnyPath | None = None,
    changes: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    max_steps: int | None = None,
    start: AnyPath | None = None,
    device: str = "auto",
    slurm: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """List the jobs of `run` with the same arguments, as `harness plan` does. Nothing is trained.

    Returns:
        The lines that describe the "inputs", the "devices", the expected "seconds" and "bytes",
        and the "jobs". Each job has a "kind", a "name" and a "state", which says whether it is
        cached and why not. A job that has to run also has "seconds" and "bytes".
    """
    on_gpus = requests_gpus(slurm, device)
    options = RunOptions(
        recipe, data, scale, changes or {}, seeds, max_steps, device, start, on_gpus
    )
    run_plan = make_plan(options, Store.open(store))
    estimator, byte_counts = estimate_jobs(run_plan)
    jobs: list[dict[str, Any]] = []
    for job, state in explain_cache_misses(run_plan).items():
        jobs.append({"kind": job.kind, "name": job.display_name, "state": state})
        if job in byte_counts:
            jobs[-1] |= {"seconds": estimator.estimate_job(job), "bytes": byte_counts[job]}
    return {
        "inputs": _describe_inputs(run_plan),
        "devices": list(map(str, run_plan.devices)),
        "seconds": estimator.estimate(),
        "bytes": sum(byte_counts.values()),
        "jobs": jobs,
    }


def _describe_inputs(plan: Plan) -> list[str]:
    counts = ", ".join(f"{len(split)} {split.name}" for split in plan.data.splits)
    notes = [*plan.data.notes, *plan.unreadable_clips, *_describe_dropped_classes(plan)]
    return [
        f"Recipe: {plan.name}. {' '.join(list_caveats(plan))}",
        f"Clips: {counts}; {len(plan.data.classes)} classes.",
        *format_choices(select_stage_choices(plan.choices, plan.unused_stages)),
        *(f"Note: {note}" for note in notes),
    ]


def _describe_dropped_classes(plan: Plan) -> Iterator[str]:
    """Yield a note for each saved model to fine-tune that has classes which the data lacks."""
    jobs_by_start = {job.start: job for job in plan.jobs if isinstance(job, TrainJob)}
    for start, job in jobs_by_start.items():
        if isinstance(start, Path):
            parent_classes = load_model(start, "cpu", job.plugin_files).classes
            dropped_classes = [name for name in parent_classes if name not in job.classes]
            if dropped_classes:
                yield (
                    f"Fine-tuning drops {len(dropped_classes)} of the {len(parent_classes)} "
                    f"classes of {plan.request.start or start}, as the data has no labels for "
                    f"them: {format_truncated_list(dropped_classes, MAX_LISTED_CLASSES)}. "
                    "The new model will not detect them."
                )


def _create_backend(plan: Plan, jobs: int | None, slurm: Mapping[str, str] | None) -> Backend:
    if slurm is not None:
        return SlurmBackend(plan.store, plan.request.device, jobs or SLURM_MAX_WORKERS, slurm)
    max_workers = jobs or len(plan.devices)
    if max_workers > 1:
        return LocalWorkerBackend(plan.store, plan.devices, max_workers)
    return InProcessBackend(plan.store, plan.devices[0])


def _describe_command(plan: Plan) -> dict[str, Any]:
    """Return the settings that must be equal for a run to replace another's files."""
    return {
        "the recipe's values": hash_json(plan.requested_recipe.model_dump(mode="json")),
        "--data": plan.data.fingerprint,
        "--scale": plan.scale,
        "--seeds": len(plan.seeds),
        "--max-steps": plan.request.max_steps,
    }


def _get_default_output_path(plan: Plan) -> Path:
    parts = [plan.name, *([] if plan.data.is_demo else [plan.data.name]), plan.scale]
    if plan.request.max_steps:
        parts.append(f"{plan.request.max_steps}-steps")
    return Path("runs") / "-".join(re.sub(r"\W+", "_", part)[:60] for part in parts)


def _format_failures(failures: Mapping[Job, str]) -> str:
    names_by_message: dict[str, list[str]] = {}
    for job, message in failures.items():
        names_by_message.setdefault(message, []).append(f"{job.kind} {job.display_name}")
    lines = [
        f"{format_truncated_list(job_names, 3)}: {message}"
        for message, job_names in names_by_message.items()
    ]
    return "\n".join([*lines, "Finished jobs are kept. The same command resumes from them."])
