"""Progress bars on a terminal, or periodic progress lines when the output is redirected."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from harness.experiment.jobs.base import Job
from harness.experiment.time_estimator import TimeEstimator
from harness.formatting import format_duration

LINE_INTERVAL_SECONDS = 30
ESTIMATE_INTERVAL_SECONDS = 1.0


class ProgressDisplay:
    def __init__(self, console: Console, jobs: Sequence[Job], max_workers: int) -> None:
        """`jobs` are all jobs to run, each after its inputs."""
        self.console, self.job_count = console, len(jobs)
        self.estimator = TimeEstimator(jobs, max_workers)
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TextColumn("{task.fields[text]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self.overall_task = self.bars.add_task("all jobs", total=None, text="")
        self.tasks: dict[Job, tuple[TaskID, float]] = {}
        self.completed_count = 0
        self.start_time = self.print_time = self.estimate_time = time.monotonic()

    def start_job(self, job: Job) -> None:
        task = self.bars.add_task(f"{job.kind} {job.display_name}", total=None, text="")
        self.tasks[job] = task, time.monotonic()
        self.estimator.record_start(job, time.monotonic())

    def update_job(self, job: Job, completed: int, total: int, status: str) -> None:
        now = time.monotonic()
        self.estimator.record_progress(job, completed / total, now)
        text = ", ".join(filter(None, [f"{completed}/{total}", status]))
        self.bars.update(self.tasks[job][0], completed=completed, total=total, text=text)
        if self.console.is_terminal:
            if now - self.estimate_time > ESTIMATE_INTERVAL_SECONDS:
                self._update_estimate()
        elif now - self.print_time > LINE_INTERVAL_SECONDS:
            self._print(f"  {job.kind} {job.display_name}: {text}; {self._update_estimate()}")

    def end_job(self, job: Job, has_failed: bool) -> None:
        task, start_time = self.tasks.pop(job)
        self.bars.remove_task(task)
        self.estimator.record_end(job, has_failed, time.monotonic())
        self.completed_count += 1
        outcome = "failed" if has_failed else format_duration(time.monotonic() - start_time)
        line = f"[{self.completed_count}/{self.job_count}] {job.kind} {job.display_name}: {outcome}"
        # With many short jobs, no periodic line would ever show the estimate.
        if time.monotonic() - self.estimate_time > LINE_INTERVAL_SECONDS:
            line += f"; {self._update_estimate()}"
        self._print(line)

    def _update_estimate(self) -> str:
        self.estimate_time = time.monotonic()
        remaining_seconds = self.estimator.estimate()
        if remaining_seconds is None:
            return "time left not yet known"
        elapsed_seconds = self.estimate_time - self.start_time
        text = f"about {format_duration(remaining_seconds)} left"
        total_seconds = elapsed_seconds + remaining_seconds
        self.bars.update(
            self.overall_task, completed=elapsed_seconds, total=total_seconds, text=text
        )
        return text

    def _print(self, line: str) -> None:
        self.console.print(line)
        self.print_time = time.monotonic()
