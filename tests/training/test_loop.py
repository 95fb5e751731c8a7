from contextlib import suppress
from pathlib import Path

import pytest
import torch

from harness import HarnessError, load_model
from harness.training import loop
from harness.training.step import StepRunner
from harness.training.validation import Validator
from harness_plugins.trainers.mean_teacher import MeanTeacher
from tests import tiny

TWO_STAGES = {name: {**tiny.SUPERVISED, "epochs": 20, "seed": n} for n, name in enumerate("ab")}


def read_model_files(results):
    return [path.read_bytes() for path in sorted(Path(results["out"]).glob("models/*/*"))]


def patch_step(monkeypatch, callback):
    """Call `callback(step_runner, batch, index)` before each training step."""
    step = StepRunner.step
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(
        StepRunner, "step", lambda *arguments: (callback(*arguments), step(*arguments))[1]
    )


def test_resume_reproduces_weights_exactly(completed_run, run, tmp_path, monkeypatch):
    steps = []

    def interrupt_periodically(step_runner, batch, index):
        steps.append(index)
        if len(steps) % 17 == 0:
            raise KeyboardInterrupt

    patch_step(monkeypatch, interrupt_periodically)
    interruptions = 0
    while True:
        try:
            results = run(store=tmp_path / "store")
            break
        except KeyboardInterrupt:
            interruptions += 1
    assert interruptions >= 8
    assert len(steps) == 120 + 6 * 10 + interruptions
    assert read_model_files(results) == read_model_files(completed_run)
    assert results["rows"] == completed_run["rows"]


def test_resume_ignores_corrupt_checkpoint(run, tmp_path, monkeypatch):
    expected = read_model_files(run({"a": TWO_STAGES["a"]}))
    with monkeypatch.context() as patch, pytest.raises(HarnessError):
        patch_step(patch, lambda step_runner, batch, index: 1 / (index - 9))
        run({"a": TWO_STAGES["a"]}, store=tmp_path / "store")
    (checkpoint,) = (tmp_path / "store/work").glob("*/checkpoint.pt")
    content = checkpoint.read_bytes()
    checkpoint.write_bytes(content[:9000] + bytes(5000) + content[14000:])
    assert read_model_files(run({"a": TWO_STAGES["a"]}, store=tmp_path / "store")) == expected


@pytest.mark.parametrize("interrupted_step", [None, 7])
def test_best_checkpoint_on_select_is_saved(run, tmp_path, monkeypatch, interrupted_step):
    scores, snapshots = [0.2, 0.7, 0.7, 0.1, 0.4], []

    def score_and_snapshot(validator, model):
        snapshots.append({name: value.clone() for name, value in model.state_dict().items()})
        return scores[len(snapshots) - 1]

    def interrupt(step_runner, batch, index):
        if index == interrupted_step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Validator, "score_select", score_and_snapshot)
    stages = {"a": {**tiny.SUPERVISED, "epochs": 5, "check_epochs": 1}}
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch_step(patch, interrupt)
        run(stages, store=tmp_path / "store")
    (row,) = run(stages, store=tmp_path / "store")["rows"]
    saved = load_model(tmp_path / "out" / row["model"], "cpu").networks[0].model.state_dict()
    matches = [all(torch.equal(saved[name], s[name]) for name in saved) for s in snapshots]
    assert matches == [False, False, True, False, False]  # the later of two equal scores
    assert row["trainings"][0][0]["select_score"] == 0.7


def test_nan_loss_fails_job_and_keeps_checkpoint(run, tmp_path, monkeypatch):
    step_runners = []

    def inject_nan(step_runner, batch, index):
        step_runners.append(step_runner)
        if step_runner is step_runners[0] and index == 12:
            batch.features[0, 0, 0] = torch.nan

    patch_step(monkeypatch, inject_nan)
    with pytest.raises(
        HarnessError, match=r"train a: The loss 'frames' turned NaN.*checkpoint\.pt"
    ):
        run(TWO_STAGES, store=tmp_path / "store")
    (checkpoint,) = (tmp_path / "store/work").glob("*/checkpoint.pt")
    state = torch.load(checkpoint)
    assert state["history"]["step"] == 12
    assert all(value.isfinite().all() for value in state["weights"]["student"].values())
    assert len(list((tmp_path / "store/results").glob("score-*"))) == 1


def test_out_of_memory_error_names_job_and_setting(run, tmp_path, monkeypatch):
    def raise_out_of_memory(step_runner, batch, index):
        if step_runner.config.trainer.name == "noisy_student":
            raise torch.OutOfMemoryError

    patch_step(monkeypatch, raise_out_of_memory)
    with pytest.raises(HarnessError, match=r"train students fold=0 round 1.*out of memory.*batch"):
        run(store=tmp_path / "store", max_steps=2)
    assert len(list((tmp_path / "store/results").glob("score-*"))) == 1


def test_teacher_view_is_aligned_with_independent_noise(run, monkeypatch):
    batches = []
    monkeypatch.setattr(MeanTeacher, "step", lambda _, batch, index: batches.append(batch) or {})
    stage = {**tiny.EVERY_JOB["teacher"], "augment": ["overlay", "stretch", "shift"], "epochs": 1}
    noise = {"name": "spec_augment", "frequency_share": 0.5}
    run({"a": {**stage, "student_noise": [noise]}})
    student, teacher = batches[-1], batches[-1].teacher_view
    unmasked = student.features != 0
    assert 0.2 < unmasked.float().mean() < 0.95
    assert torch.equal(student.features[unmasked], teacher.features[unmasked])
    assert teacher.features[~unmasked].all()
    with pytest.raises(HarnessError, match="teacher_noise: 'shift' moves the targets"):
        run({"a": {**stage, "teacher_noise": ["shift"]}})


def test_compile_option_compiles_step(run):
    graphs = []
    with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph):
        (row,) = run({"a": {**tiny.SUPERVISED, "epochs": 40}}, {"compile": True})["rows"]
    assert graphs
    assert row["event_f1"] > 0.5
