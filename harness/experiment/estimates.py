"""The time and disk space of jobs for `harness plan`, from a few timed steps on this machine."""

import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch

from harness.experiment.jobs.base import Job
from harness.experiment.jobs.features import FeaturesJob
from harness.experiment.jobs.finalize import FinalizeJob
from harness.experiment.jobs.pseudo_label import PseudoLabelJob
from harness.experiment.jobs.train import TrainJob
from harness.experiment.plan import Plan
from harness.experiment.time_estimator import (
    PASSES_PER_STEP,
    TimeEstimator,
    count_windows,
    get_workload,
    list_train_jobs,
)
from harness.training.step import StepRunner
from harness.training.synthetic import make_random_batch

MIN_TIMING_SECONDS = 0.25


class Measurement(NamedTuple):
    seconds_per_unit: float
    byte_count: int
    """Of one window's features, or of one network's weights."""
    candidate_count: int = 1


def estimate_jobs(plan: Plan) -> tuple[TimeEstimator, dict[Job, int]]:
    """Return an estimator with this machine's speeds, and each pending job's size in bytes."""
    estimator = TimeEstimator(plan.pending, len(plan.devices))
    measurements: dict[Hashable, Measurement] = {}

    def measure(job: FeaturesJob | TrainJob) -> Measurement:
        group = get_workload(job).group
        if group not in measurements:
            measurements[group] = Measurement(0, 0)
            with suppress(Exception):  # the job itself will fail too, and report the error
                if isinstance(job, FeaturesJob):
                    measurements[group] = _measure_features(job, plan.devices[0])
                else:
                    measurements[group] = _measure_training(job, plan.devices[0])
            estimator.record_speed(job, measurements[group].seconds_per_unit)
        return measurements[group]

    byte_counts: dict[Job, int] = {}
    for job in plan.pending:
        train_jobs = list_train_jobs(job)
        weight_bytes = sum(measure(train_job).byte_count for train_job in train_jobs)
        if isinstance(job, FeaturesJob):
            byte_counts[job] = job.windows * measure(job).byte_count
        elif isinstance(job, TrainJob):
            byte_counts[job] = weight_bytes * measure(job).candidate_count
        elif isinstance(job, FinalizeJob):
            byte_counts[job] = weight_bytes
        else:
            score_bytes = 2 if isinstance(job, PseudoLabelJob) else 4
            frame_count = count_windows(job) * train_jobs[0].grid.window_frames
            byte_counts[job] = score_bytes * frame_count * len(plan.data.classes)
    return estimator, byte_counts


def _measure_seconds(function: Callable[[], object], device: torch.device) -> float:
    durations: list[float] = []
    while len(durations) < 2 or sum(durations[1:]) < MIN_TIMING_SECONDS:  # the first is a warm-up
        start_time = time.perf_counter()
        function()
        torch.get_device_module(device).synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations[1:])


def _measure_features(job: FeaturesJob, device: torch.device) -> Measurement:
    extractor, grid = job.build_extractor(device), job.grid
    audio = job.split.recordings[0].audio

    def extract() -> torch.Tensor:
        return extractor(next(grid.cut(audio.blocks(grid.sample_rate), audio.duration)))

    return Measurement(_measure_seconds(extract, device), extract().nbytes)


def _measure_training(job: TrainJob, device: torch.device) -> Measurement:
    network = job.config.model_config.build(job.registry, len(job.classes))
    silence = np.zeros(job.grid.window_samples, np.float32)
    extractors = network.build_extractors(job.grid)
    shapes = {name: extractor(silence).shape for name, extractor in extractors.items()}
    step_runner = StepRunner(job.config, network, job.registry, device)
    batch_size = sum(job.config.batch.values())
    batch = make_random_batch(shapes, batch_size, job.grid.window_frames, len(job.classes))
    batch = batch.map(lambda tensor: tensor.to(device))
    step_seconds = _measure_seconds(lambda: step_runner.step(batch, 0), device)
    return Measurement(
        step_seconds / (PASSES_PER_STEP * batch_size),
        sum(value.nbytes for value in network.state_dict().values()),
        len(step_runner.trainer.candidates()),
    )
