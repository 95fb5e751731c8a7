"""The time and disk space of jobs for `harness plan`, from a few timed steps on this machine."""

import math
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.experiment.jobs.base import Job
from harness.experiment.jobs.features import FeaturesJob
from harness.experiment.jobs.finalize import FinalizeJob
from harness.experiment.jobs.pseudo_label import PseudoLabelJob
from harness.experiment.jobs.score import ScoreJob
from harness.experiment.jobs.train import TrainJob
from harness.experiment.plan import Plan
from harness.storage.files import read_json, write_json
from harness.storage.hashing import hash_json
from harness.training.step import StepRunner
from harness.training.synthetic import make_random_batch
from harness.training.validation import evaluation_mode

OVERHEAD_SECONDS = 0.1
MIN_TIMING_SECONDS = 0.25
INFERENCE_WINDOW_COUNT = 8
# A timing taken while the cores were shared can be tens of times too long, so it expires.
TIMING_CACHE_SECONDS = 600

Costs = dict[str, float]
"""Seconds per `step` and per `window`, the `bytes` of a window or model, and `candidates`."""


@dataclass(frozen=True)
class Estimate:
    seconds: float
    bytes: float


def list_networks(job: Job) -> list[TrainJob]:
    """List the training jobs of the networks that `job` is expected to run."""
    if isinstance(job, PseudoLabelJob):
        return list_networks(job.teacher.job)
    if isinstance(job, ScoreJob):
        return list_networks(job.model)
    if isinstance(job, FinalizeJob):
        return job.likely_members()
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


def _measure_seconds(function: Callable[[], object], device: torch.device) -> float:
    durations: list[float] = []
    while len(durations) < 2 or sum(durations[1:]) < MIN_TIMING_SECONDS:  # the first is a warm-up
        start_time = time.perf_counter()
        function()
        torch.get_device_module(device).synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations[1:])


class Estimator:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.device = plan, plan.devices[0]
        self.machine = [platform.node(), str(self.device), torch.get_num_threads()]
        self._costs_by_key: dict[str, Costs] = {}

    def estimate(self, job: Job) -> Estimate:
        if isinstance(job, FeaturesJob):
            subject = [job.cache_key_fields[name] for name in ("features", "grid")]
            costs = self._get_cached_costs(subject, lambda: self._measure_features(job))
            seconds, size = job.windows * costs["window"], job.windows * costs["bytes"]
        elif isinstance(job, TrainJob):
            costs = self._get_training_costs(job)
            seconds = job.config.schedule.steps * costs["step"]
            seconds += costs["candidates"] * count_validation_windows(job) * costs["window"]
            size = costs["candidates"] * costs["bytes"]
        else:
            networks, window_count = list_networks(job), count_windows(job)
            network_costs = [self._get_training_costs(network) for network in networks]
            seconds = window_count * sum(costs["window"] for costs in network_costs)
            if isinstance(job, FinalizeJob):
                size = sum(costs["bytes"] for costs in network_costs)
            else:
                score_bytes = 2 if isinstance(job, PseudoLabelJob) else 4
                frame_count = window_count * networks[0].grid.window_frames
                size = score_bytes * frame_count * len(self.plan.data.classes)
        return Estimate(seconds + OVERHEAD_SECONDS, size)

    def _get_training_costs(self, job: TrainJob) -> Costs:
        names = ("model", "features", "batch", "grid", "precision")
        subject = [job.config.trainer.name, *(job.cache_key_fields[name] for name in names)]
        return self._get_cached_costs(subject, lambda: self._measure_training(job))

    def _get_cached_costs(self, subject: Any, measure: Callable[[], Costs]) -> Costs:
        key = hash_json([self.machine, subject])
        cache_path = self.plan.store.get_cache_path(f"speed-{key}")
        if key not in self._costs_by_key:
            with suppress(OSError, ValueError):
                if time.time() - cache_path.stat().st_mtime < TIMING_CACHE_SECONDS:
                    self._costs_by_key[key] = read_json(cache_path)
        if key not in self._costs_by_key:
            try:
                self._costs_by_key[key] = measure()
            except Exception:  # the job itself will fail too, and report the error
                return dict.fromkeys(("step", "window", "bytes", "candidates"), 0.0)
            write_json(cache_path, self._costs_by_key[key])
        return self._costs_by_key[key]

    def _measure_features(self, job: FeaturesJob) -> Costs:
        extractor, grid = job.extractor(self.device), job.grid
        audio = job.split.recordings[0].audio

        def extract() -> torch.Tensor:
            return extractor(next(grid.cut(audio.blocks(grid.sample_rate), audio.duration)))

        return {"window": _measure_seconds(extract, self.device), "bytes": extract().nbytes}

    def _measure_training(self, job: TrainJob) -> Costs:
        network = job.config.model_config.build(job.registry, len(job.classes))
        silence = np.zeros(job.grid.window_samples, np.float32)
        extractors = network.extractors(job.grid)
        shapes = {name: extractor(silence).shape for name, extractor in extractors.items()}
        step_runner = StepRunner(job.config, network, job.registry, self.device)
        sizes = (sum(job.config.batch.values()), job.grid.window_frames, len(job.classes))
        batch = make_random_batch(shapes, *sizes).map(lambda tensor: tensor.to(self.device))
        step_seconds = _measure_seconds(lambda: step_runner.step(batch, 0), self.device)
        inference_batch = network.finish(batch.map(lambda tensor: tensor[:INFERENCE_WINDOW_COUNT]))
        with evaluation_mode(network.model):
            inference_seconds = _measure_seconds(
                lambda: step_runner.training.predict(network.model, inference_batch), self.device
            )
        return {
            "step": step_seconds,
            "window": inference_seconds / len(inference_batch.features),
            "bytes": sum(value.nbytes for value in network.state_dict().values()),
            "candidates": len(step_runner.trainer.candidates()),
        }
