"""Backends that run jobs in this process or in local worker processes. See also `slurm.py`."""

import multiprocessing
import os
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import torch

from harness.experiment.jobs.base import Job
from harness.experiment.store import Store
from harness.experiment.worker import JobProgressCallback, poll_progress, run_in_worker, run_job

POLL_SECONDS = 0.5

CompletedJobs = list[tuple[Job, str | None]]
"""Completed jobs, each with its error message, or None if it succeeded."""


class Backend(ABC):
    max_workers: int
    """The maximum number of concurrent jobs."""

    @abstractmethod
    def submit(self, job: Job) -> None: ...

    @abstractmethod
    def wait(self, report_progress: JobProgressCallback) -> CompletedJobs:
        """Block until a job completes or one polling interval passes, and report progress."""

    def close(self) -> None:  # noqa: B027
        """Terminate all jobs that are still running."""


class InProcessBackend(Backend):
    max_workers = 1

    def __init__(self, store: Store, device: torch.device) -> None:
        self.store, self.device = store, device

    def submit(self, job: Job) -> None:
        self.job = job

    def wait(self, report_progress: JobProgressCallback) -> CompletedJobs:
        job = self.job
        return [(job, run_job(job, self.store, self.device, partial(report_progress, job)))]


def _serve_jobs(connection: Connection, store: Store, device: str, thread_count: int) -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run handles Ctrl-C, and stops its workers
    threading.Thread(target=exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            job, key = connection.recv()
            connection.send(run_in_worker(job, key, store, device, thread_count))


@dataclass
class _Worker:
    process: BaseProcess
    connection: Connection
    job: Job | None = None


class LocalWorkerBackend(Backend):
    """A process pool. Threads are divided evenly, and `devices` are assigned round-robin."""

    def __init__(self, store: Store, devices: Sequence[torch.device], max_workers: int) -> None:
        self.store, self.devices, self.max_workers = store, devices, max_workers
        self.thread_count = max(1, torch.get_num_threads() // max_workers)
        self.workers: dict[int, _Worker] = {}

    def submit(self, job: Job) -> None:
        busy_indices = {worker_index for worker_index, worker in self.workers.items() if worker.job}
        worker_index = min(set(range(self.max_workers)) - busy_indices)
        if worker_index not in self.workers or not self.workers[worker_index].process.is_alive():
            context = multiprocessing.get_context("spawn")
            parent_connection, child_connection = context.Pipe()
            arguments = (
                child_connection,
                self.store,
                str(self.devices[worker_index % len(self.devices)]),
                self.thread_count,
            )
            process = context.Process(target=_serve_jobs, args=arguments, daemon=True)
            process.start()
            child_connection.close()
            self.workers[worker_index] = _Worker(process, parent_connection)
        self.workers[worker_index].job = job
        with suppress(ConnectionError):  # `wait` reports the dead worker
            self.workers[worker_index].connection.send((job, job.key))

    def wait(self, report_progress: JobProgressCallback) -> CompletedJobs:
        ready = wait(
            [worker.connection for worker in self.workers.values() if worker.job], POLL_SECONDS
        )
        completed: CompletedJobs = []
        for worker in self.workers.values():
            if worker.job and worker.connection in ready:
                try:
                    completed.append((worker.job, worker.connection.recv()))
                except (EOFError, ConnectionError):
                    worker.process.join()
                    message = f"The worker process exited with status {worker.process.exitcode}."
                    completed.append((worker.job, f"{message} If memory ran out, lower --jobs."))
                worker.job = None
        running_jobs = [worker.job for worker in self.workers.values() if worker.job]
        poll_progress(self.store, running_jobs, report_progress)
        return completed

    def close(self) -> None:
        for worker in self.workers.values():
            worker.process.kill()
            worker.process.join()
