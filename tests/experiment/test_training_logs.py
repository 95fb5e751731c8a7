from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.experiment import training_logs
from harness.training import loop
from harness.training.metrics_log import MetricsLog, compute_loss_curve, parse_metrics
from harness.training.step import StepRunner
from harness_plugins.trainers.supervised import Supervised
from tests import tiny

STAGES = {"a": {**tiny.SUPERVISED, "epochs": 16, "check_epochs": 12}}


def read_scalars(run_directory, tag):
    module = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    return module.EventAccumulator(str(run_directory)).Reload().Scalars(tag)


def test_log_grows_during_training_and_survives_resume(run, tmp_path, monkeypatch):
    log_path, step = tmp_path / "out/logs/a.csv", StepRunner.step
    losses, visible_steps = {}, []

    def record_step(step_runner, batch, index):
        if index == 22 and not visible_steps:
            visible_steps.extend(pd.read_csv(log_path).step)
            raise KeyboardInterrupt
        # The last checkpoint is at step 15, so the row of step 20 is computed twice.
        monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0 if index == 14 else 1e9)
        named_losses = step(step_runner, batch, index)
        losses[index] = sum(loss.item() for loss in named_losses.values())
        return named_losses

    monkeypatch.setattr(training_logs, "SYNC_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(StepRunner, "step", record_step)
    monkeypatch.setattr(Supervised, "get_learning_rate", lambda _, index: (index + 1) / 1e4)
    with pytest.raises(KeyboardInterrupt):
        run(STAGES, store=tmp_path / "store")
    assert visible_steps == [1, 10, 20]
    (training,) = run(STAGES, store=tmp_path / "store")["rows"][0]["trainings"][0]

    log = pd.read_csv(log_path, index_col="step")
    assert list(log.index) == [1, 10, 20, 24, 30, 32]
    assert log.loss[20] == pytest.approx(sum(losses[i] for i in range(10, 20)) / 10, rel=1e-4)
    assert list(log.learning_rate) == pytest.approx(list(log.index / 1e4))
    expected_scores = {row["step"]: row["select_student"] for row in training["log"]}
    assert log.select_student.dropna().to_dict() == pytest.approx(expected_scores, rel=1e-4)
    assert [point["step"] for point in training["curve"]] == list(log.index)
    scalars = read_scalars(tmp_path / "out/logs/tensorboard/a", "loss")
    assert [scalar.step for scalar in scalars] == list(log.index)
    assert [scalar.value for scalar in scalars] == pytest.approx(list(log.loss))


def test_cached_jobs_logs_reach_new_output_directory(completed_run, run, tmp_path, monkeypatch):
    monkeypatch.setattr(StepRunner, "step", None)
    monkeypatch.setattr(training_logs, "find_spec", lambda name: None)  # no TensorBoard
    run()
    expected_paths = list(Path(completed_run["out"]).glob("logs/*.csv"))
    assert len(expected_paths) == len(list((tmp_path / "out/logs").iterdir())) == 7
    for path in expected_paths:
        assert (tmp_path / "out/logs" / path.name).read_bytes() == path.read_bytes()
    assert (tmp_path / "out/logs/students-fold=0-round-1.csv").exists()


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b,c", "č"]), st.integers(-99, 99))))
def test_metrics_log_round_trips_changing_columns(tmp_path_factory, values):
    rows = [{"step": 1_234_567 + index, **row} for index, row in enumerate(values)]
    log = MetricsLog(tmp_path_factory.getbasetemp() / "metrics.csv", rows[:2])
    for row in rows[2:]:
        log.append(row)
    assert parse_metrics(log.path.read_text("utf-8").splitlines()) == rows


def test_loss_curve_averages_long_logs():
    curve = compute_loss_curve([{"step": step, "loss": step} for step in range(1, 1001)])
    assert (len(curve), curve[0], curve[-1]["step"]) == (200, {"step": 5, "loss": 3}, 1000)
