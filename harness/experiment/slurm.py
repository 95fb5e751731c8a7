"""Run jobs on Slurm through submitit. Every node must have access to the store and the data."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import submitit

from harness.errors import HarnessError
from harness.experiment.backends import Backend, CompletedJobs
from harness.experiment.jobs.base import Job
from harness.experiment.store import Store
from harness.experiment.worker import JobProgressCallback, poll_progress, run_in_worker

POLL_SECONDS = 1.0
QUEUE_POLL_SECONDS = 15.0
# A shared file system may show a result only some time after its job has left the queue.
MAX_MISSED_POLLS = 2
DEFAULT_OPTIONS = {"time": "240", "cpus-per-task": "4", "mem": "16G"}
_RESERVED_OPTIONS = {"job-name", "output", "error", "array", "signal", "wrap", "ntasks", "nodes"}
# `clean_env` also removes these, which are the site's and the user's settings, not a parent job's.
_PRESERVED_VARIABLE_PREFIXES = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SBATCH_")


class _RequeueableTask:
    """What a node runs. submitit requeues it on a timeout or pre-emption, and it resumes."""

    def __call__(self, *arguments: Any) -> str | None:
        return run_in_worker(*arguments)

    def checkpoint(self, *arguments: Any) -> submitit.helpers.DelayedSubmission:
        return submitit.helpers.DelayedSubmission(self, *arguments)


def requests_gpus(options: Mapping[str, str] | None, device: str = "auto") -> bool:
    """Return whether jobs with these sbatch `options` (None without Slurm) will run on GPUs."""
    if options is None or device != "auto":
        return options is not None and device.startswith("cuda")
    return any("gpu" in f"{key}={value}" for key, value in options.items() if key[:1] == "g")


@contextmanager
def _hide_parent_job() -> Iterator[None]:
    """Hide the variables of an enclosing Slurm job, such as its memory limit and CPU bindings."""
    preserved = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_PRESERVED_VARIABLE_PREFIXES)
    }
    with submitit.helpers.clean_env():
        os.environ.update(preserved)
        yield


class SlurmBackend(Backend):
    def __init__(
        self, store: Store, device: str, max_workers: int, options: Mapping[str, str]
    ) -> None:
        """`options` are sbatch's long options, without their dashes."""
        if not shutil.which("sbatch"):
            raise HarnessError("--slurm needs Slurm's sbatch, which is not on the PATH.")
        self.options = DEFAULT_OPTIONS | {key.replace("_", "-"): v for key, v in options.items()}
        if any(key.startswith("mem-per") for key in self.options):
            del self.options["mem"]
        for key, value in self.options.items():
            if key in _RESERVED_OPTIONS or not (key + value).isprintable():
                raise HarnessError(f"--slurm cannot set {key!r} to {value!r}.")
        for key, unit in (("cpus-per-task", "cores"), ("time", "minutes")):
            if not self.options[key].isdecimal():
                raise HarnessError(f"--slurm {key} must be a whole number of {unit}.")
        cluster = self.options.get("clusters") or self.options.get("cluster")
        if cluster and (cluster == "all" or "," in cluster):
            raise HarnessError(
                f"--slurm clusters must name one cluster, not '{cluster}', because job IDs are "
                "unique only within a cluster."
            )
        self.cluster_flags = [f"--clusters={cluster}"] if cluster else []
        self.store, self.device, self.max_workers = store, device, max_workers
        self.executor = submitit.SlurmExecutor(store.root / "slurm", max_num_timeout=100)
        self.running: dict[Job, submitit.Job[str | None]] = {}
        self.missed_poll_counts: dict[Job, int] = {}
        self.queue_poll_time = time.monotonic()

    def submit(self, job: Job) -> None:
        options: dict[str, Any] = dict(self.options)
        thread_count = int(options.pop("cpus-per-task"))
        self.executor.update_parameters(
            job_name=job.key,  # no text from a recipe may enter the batch script
            cpus_per_task=thread_count,
            # From Slurm 22.05 to 23.11, srun does not inherit this option from sbatch.
            srun_args=[f"--cpus-per-task={thread_count}"],
            time=int(options.pop("time")),
            additional_parameters={key: value or True for key, value in options.items()},
            stderr_to_stdout=True,
        )
        arguments = (job, job.key, self.store, self.device, thread_count)
        try:
            with _hide_parent_job():
                self.running[job] = self.executor.submit(_RequeueableTask(), *arguments)
        except submitit.core.utils.FailedJobError as error:
            raise HarnessError(f"Slurm rejected a job: {error}") from None

    def wait(self, report_progress: JobProgressCallback) -> CompletedJobs:
        time.sleep(POLL_SECONDS)
        self._poll_queue()
        completed: CompletedJobs = []
        for job, slurm_job in list(self.running.items()):
            log_hint = f"Its log is {slurm_job.paths.stdout}."
            if slurm_job.paths.result_pickle.exists():
                outcome, result = submitit.core.utils.pickle_load(slurm_job.paths.result_pickle)
                error_message = result if outcome == "success" else f"It failed. {log_hint}"
            elif self.missed_poll_counts.get(job, 0) >= MAX_MISSED_POLLS:
                error_message = f"Slurm ended job {slurm_job.job_id} before it finished. {log_hint}"
            else:
                continue
            completed.append((job, error_message))
            del self.running[job]
        poll_progress(self.store, self.running, report_progress)
        return completed

    def _poll_queue(self) -> None:
        """Call squeue, since submitit's own check needs accounting, which some clusters lack."""
        if time.monotonic() - self.queue_poll_time < QUEUE_POLL_SECONDS:
            return
        self.queue_poll_time = time.monotonic()
        command = ["squeue", *self.cluster_flags, "--me", "--all", "--noheader", "--format=%i"]
        squeue = subprocess.run(command, capture_output=True, text=True, check=False)
        if squeue.returncode == 0:
            queued_ids = set(squeue.stdout.split())
            for job, slurm_job in self.running.items():
                missed_count = self.missed_poll_counts.get(job, 0) + 1
                self.missed_poll_counts[job] = 0 if slurm_job.job_id in queued_ids else missed_count

    def close(self) -> None:
        if self.running:
            job_ids = [slurm_job.job_id for slurm_job in self.running.values()]
            subprocess.run(["scancel", *self.cluster_flags, *job_ids], check=False)
