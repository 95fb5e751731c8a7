"""Estimate the time of jobs from measured speeds: a run's own, or those of `harness plan`."""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median_low

from harness.experiment.jobs.base import Job
from harness.experiment.jobs.features import FeaturesJob
from harness.experiment.jobs.finalize import FinalizeJob
from harness.experiment.jobs.pseudo_label import PseudoLabelJob
from harness.experiment.jobs.score import ScoreJob
from harness.experiment.jobs.train import TrainJob

# A training step costs about three forward passes: one forward, and two for the gradients.
PASSES_PER_STEP = 3
MIN_MEASUREMENT_SECONDS = 1.0


@dataclass(frozen=True)
class Workload:
    unit_count: float
    """The number of forward passes over one window, or of windows to extract features from."""
    group: Hashable
    """Jobs of one group take equal time per unit."""


@dataclass
class _RunningJob:
    start_time: float
    first_report: tuple[float, float] | None = None
    """The time and the completed fraction, from which on the job's speed is measured."""
    completed_fraction: float = 0.0
    is_measured: bool = False


def list_train_jobs(job: Job) -> list[TrainJob]:
    """List the training jobs of the networks that `job` is expected to run."""
    if isinstance(job, PseudoLabelJob):
        return list_train_jobs(job.teacher.job)
    if isinstance(job, ScoreJob):
        return list_train_jobs(job.model)
    if isinstance(job, FinalizeJob):
        return job.list_likely_members()
    return [job] if isinstance(job, TrainJob) else []


def count_windows(job: Job) -> int:
    """Return the number of windows that a pseudo-label, finalize or score job predicts on."""
    features_jobs = (input_job for input_job in job.inputs if isinstance(input_job, FeaturesJob))
    return sum({features.split.name: features.windows for features in features_jobs}.values())


def count_validation_windows(job: TrainJob) -> int:
    """Return the number of `select` windows that one candidate predicts on, in all validations."""
    schedule = job.config.schedule
    validation_count = math.ceil(schedule.steps / schedule.steps_per_check)
    return validation_count * next(iter(job.caches["select"].values())).windows


def get_workload(job: Job) -> Workload:
    if isinstance(job, FeaturesJob):
        return Workload(job.windows, job.extractor_key)
    if isinstance(job, TrainJob):
        config = job.config
        step_passes = PASSES_PER_STEP * sum(config.batch.values())
        unit_count = config.schedule.steps * step_passes + count_validation_windows(job)
        return Workload(unit_count, (repr(config.model_config), config.trainer.name))
    decoder_name = job.decoder.name if isinstance(job, FinalizeJob) else None
    return Workload(count_windows(job) * len(list_train_jobs(job)), decoder_name)


def simulate_schedule(seconds_by_job: Mapping[Job, float], max_workers: int) -> float:
    """Return the time that `max_workers` take for these jobs, with priority in their order."""
    dependents, input_counts = defaultdict(list), {}
    jobs = list(seconds_by_job)
    for index, job in enumerate(jobs):
        inputs = {input_job for input_job in job.inputs if input_job in seconds_by_job}
        input_counts[index] = len(inputs)
        for input_job in inputs:
            dependents[input_job].append(index)
    ready = [index for index, count in input_counts.items() if count == 0]
    running: list[tuple[float, int]] = []
    now = 0.0
    while ready or running:
        while ready and len(running) < max_workers:
            index = heapq.heappop(ready)
            heapq.heappush(running, (now + seconds_by_job[jobs[index]], index))
        now, index = heapq.heappop(running)
        for dependent in dependents[jobs[index]]:
            input_counts[dependent] -= 1
            if input_counts[dependent] == 0:
                heapq.heappush(ready, dependent)
    return now


class TimeEstimator:
    """Each `now` is a reading of a monotonic clock, in seconds."""

    def __init__(self, jobs: Sequence[Job], max_workers: int) -> None:
        """`jobs` are all jobs to run, each after its inputs."""
        self.max_workers = max_workers
        self.workloads = {job: get_workload(job) for job in jobs}
        self.running: dict[Job, _RunningJob] = {}
        self.seconds_per_unit: dict[str, dict[Hashable, float]] = defaultdict(dict)
        """The latest measurement, by job kind and workload group."""
        self.startup_seconds: dict[str, list[float]] = defaultdict(lambda: [0.0])
        """By job kind. The zero keeps the first job's one-off compilation out of the median."""

    def record_start(self, job: Job, now: float) -> None:
        self.running[job] = _RunningJob(now)

    def record_progress(self, job: Job, completed_fraction: float, now: float) -> None:
        state = self.running[job]
        if completed_fraction == state.completed_fraction:
            return
        # A requeued job falls back to its checkpoint.
        if state.first_report is None or completed_fraction < state.completed_fraction:
            state.first_report = now, completed_fraction
        state.completed_fraction = completed_fraction
        first_time, first_fraction = state.first_report
        if now - first_time >= MIN_MEASUREMENT_SECONDS:
            self._record_duration(job, (now - first_time) / (completed_fraction - first_fraction))
            if not state.is_measured:
                self.startup_seconds[job.kind].append(first_time - state.start_time)
            state.is_measured = True

    def record_end(self, job: Job, has_failed: bool, now: float) -> None:
        state = self.running.pop(job)
        if not state.is_measured and not has_failed:
            startup_seconds = median_low(self.startup_seconds[job.kind])
            self._record_duration(job, max(0.0, now - state.start_time - startup_seconds))
        removed_jobs = {job}
        if has_failed:
            for other_job in self.workloads:
                if not removed_jobs.isdisjoint(other_job.inputs):
                    removed_jobs.add(other_job)
        for removed_job in removed_jobs:
            del self.workloads[removed_job]

    def estimate(self) -> float | None:
        """Return the remaining seconds, or None until the speed of training has been measured."""
        has_training = any(isinstance(job, TrainJob) for job in self.workloads)
        if has_training and not self.seconds_per_unit[TrainJob.kind]:
            return None
        jobs = dict.fromkeys([*self.running, *self.workloads])
        return simulate_schedule({job: self.estimate_job(job) for job in jobs}, self.max_workers)

    def record_speed(self, job: Job, seconds_per_unit: float) -> None:
        self.seconds_per_unit[job.kind][get_workload(job).group] = seconds_per_unit

    def _record_duration(self, job: Job, job_seconds: float) -> None:
        self.record_speed(job, job_seconds / self.workloads[job].unit_count)

    def estimate_job(self, job: Job) -> float:
        workload, state = self.workloads[job], self.running.get(job)
        # An unmeasured group takes the mean speed of its kind, or else that of training.
        speeds = self.seconds_per_unit[job.kind] or self.seconds_per_unit[TrainJob.kind]
        seconds = workload.unit_count * speeds.get(workload.group, fmean(speeds.values() or [0.0]))
        if state and state.first_report:
            return seconds * (1 - state.completed_fraction)
        return seconds + median_low(self.startup_seconds[job.kind])
