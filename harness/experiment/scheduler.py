"""Run jobs in dependency order. A failed job blocks only the jobs that depend on it."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Protocol

from harness.experiment.backends import Backend
from harness.experiment.jobs.base import Job


class JobListener(Protocol):
    """Receives the events of a run, such as the progress display does."""

    def start_job(self, job: Job) -> None: ...

    def update_job(self, job: Job, completed: int, total: int, status: str) -> None: ...

    def end_job(self, job: Job, has_failed: bool) -> None: ...


def execute_jobs(
    jobs: Sequence[Job], backend: Backend, listeners: Sequence[JobListener]
) -> dict[Job, str]:
    """Run `jobs` on `backend`, and return the error message of each job that failed."""

    def report_progress(job: Job, completed: int, total: int, status: str) -> None:
        for listener in listeners:
            listener.update_job(job, completed, total, status)

    job_indices = {job: index for index, job in enumerate(jobs)}
    graph = TopologicalSorter({job: job_indices.keys() & set(job.inputs) for job in jobs})
    graph.prepare()
    ready = list(graph.get_ready())
    running_count = 0
    failures = {}
    try:
        while ready or running_count:
            ready.sort(key=job_indices.__getitem__)
            while ready and running_count < backend.max_workers:
                job = ready.pop(0)
                running_count += 1
                for listener in listeners:
                    listener.start_job(job)
                backend.submit(job)
            for job, error_message in backend.wait(report_progress):
                running_count -= 1
                for listener in listeners:
                    listener.end_job(job, error_message is not None)
                if error_message is None:
                    graph.done(job)
                else:
                    failures[job] = error_message
            ready += graph.get_ready()
    finally:
        backend.close()
    return failures
