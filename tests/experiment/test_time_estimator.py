import pytest

from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.experiment.time_estimator import TimeEstimator
from harness.training.step import StepRunner
from tests import tiny

SWEEP = {
    "a": {**tiny.SUPERVISED, "epochs": 500, "check_epochs": 500, "sweep": {"seed": [0, 1, 2, 3]}}
}
CHAIN = {
    "a": {**tiny.SUPERVISED, "epochs": 500},
    "b": {**tiny.SUPERVISED, "epochs": 1000, "start": "a"},
}


def start_estimator(data, directory, stages, max_workers):
    """Return an estimator whose features jobs have ended at time 0, and the training jobs."""
    options = RunOptions(tiny.write_recipe(directory, stages), data, "demo", device="cpu")
    jobs = make_plan(options, Store.open()).jobs
    estimator = TimeEstimator(jobs, max_workers)
    for job in jobs:
        if job.kind == "features":
            estimator.record_start(job, 0)
            estimator.record_end(job, False, 0)
    return estimator, [job for job in jobs if job.kind == "train"]


@pytest.mark.parametrize(("max_workers", "expected"), [(1, 375), (2, 175), (3, 175), (8, 75)])
def test_estimate_counts_workers_and_ignores_warm_up(data, tmp_path, max_workers, expected):
    estimator, jobs = start_estimator(data, tmp_path, SWEEP, max_workers)
    for job in jobs[:max_workers]:  # 100 s per job, and the first compiles kernels for 30 s
        estimator.record_start(job, 0 if job is jobs[0] else 30)
    assert estimator.estimate() is None
    for now, fraction in (30, 0.01), (54, 0.25):
        for job in jobs[:max_workers]:
            estimator.record_progress(job, fraction, now)
    assert estimator.estimate() == pytest.approx(expected, rel=0.02)


def test_estimate_follows_dependencies_resume_and_failure(data, tmp_path):
    estimator, (first_job, _) = start_estimator(data, tmp_path, CHAIN, max_workers=8)
    estimator.record_start(first_job, 0)
    estimator.record_progress(first_job, 0.8, 1)
    estimator.record_progress(first_job, 0.9, 11)
    assert estimator.estimate() == pytest.approx(10 + 200, rel=0.02)
    estimator.record_end(first_job, True, 12)
    assert estimator.estimate() == 0


def test_run_takes_no_trial_steps(run, tmp_path, monkeypatch):
    indices, step = [], StepRunner.step
    monkeypatch.setattr(StepRunner, "step", lambda *args: indices.append(args[2]) or step(*args))
    run({"a": tiny.SUPERVISED}, max_steps=2, store=tmp_path / "store")
    assert indices == [0, 1]
