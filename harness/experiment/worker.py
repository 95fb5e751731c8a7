"""Run one job, in this process, a local worker or a Slurm job."""

import errno
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import torch

from harness.errors import HarnessError
from harness.experiment.jobs.base import Job, JobContext
from harness.experiment.store import Store
from harness.runtime import precision_name, resolve_device, tune_process
from harness.storage.files import read_json, write_json
from harness.training.loop import ProgressCallback

PROGRESS_FILENAME = "progress.json"
PROGRESS_INTERVAL_SECONDS = 1.0

JobProgressCallback = Callable[[Job, int, int, str], None]
"""A `ProgressCallback` that is also passed the job."""


def run_job(
    job: Job, store: Store, device: torch.device, report_progress: ProgressCallback
) -> str | None:
    """Return the job's error message, or None. It is not raised, so that other jobs continue."""
    context = JobContext(store, device, report_progress)
    try:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        _check_precision(job, device)
        store.build(
            job.key, job.display_name, job.cache_key_fields, lambda path: job.run(context, path)
        )
    except torch.OutOfMemoryError:
        return (
            f"{device} ran out of memory. Lower the stage's batch, with "
            "--set stages.NAME.batch.unlabeled=N and the like, or lower --jobs."
        )
    except HarnessError as error:
        return str(error)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"The disk that holds {store.root} is full. `harness store` shows its usage."
        return str(error)
    except Exception:
        return traceback.format_exc()  # a bug in a plugin or in the harness
    return None


def _check_precision(job: Job, device: torch.device) -> None:
    """Reject a job planned for bfloat16 on a node without it, as its cache key would be wrong."""
    needs_bfloat16 = job.cache_key_fields.get("precision") == "bfloat16"
    if needs_bfloat16 and precision_name(device, "auto") != "bfloat16":
        raise HarnessError(
            f"The job was planned for bfloat16, which this node's {device} does not support. "
            "Pass --set precision=float32, or select other nodes with --slurm."
        )


def run_in_worker(job: Job, key: str, store: Store, device: str, thread_count: int) -> str | None:
    """Call `run_job` in a separate process, which writes its progress to a file in `store`."""
    tune_process()
    torch.set_num_threads(thread_count)
    write_time = 0.0

    def write_progress(completed: int, total: int, status: str) -> None:
        nonlocal write_time
        if time.monotonic() - write_time > PROGRESS_INTERVAL_SECONDS:
            # Windows cannot replace the file while the run reads it. The next update will.
            with suppress(PermissionError):
                write_json(
                    store.get_work_directory(key) / PROGRESS_FILENAME, [completed, total, status]
                )
            write_time = time.monotonic()

    try:
        # `key` was computed when planning, but this process may import the source hours later.
        if replace(job).key != key:
            return "The source code or a library version changed during the run. Run it again."
        return run_job(job, store, resolve_device(device), write_progress)
    except HarnessError as error:
        return str(error)


def poll_progress(store: Store, jobs: Iterable[Job], report_progress: JobProgressCallback) -> None:
    """Report the progress that `run_in_worker` last wrote for each of `jobs`."""
    for job in jobs:
        try:
            completed, total, status = read_json(
                store.get_work_directory(job.key) / PROGRESS_FILENAME
            )
        except (OSError, ValueError):
            continue
        report_progress(job, completed, total, status)
