import json
import re
from importlib import metadata
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
import torch

import harness
from harness.audio import AudioFile
from harness.experiment.jobs.train import TrainJob
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.training.step import StepRunner
from tests import tiny

SINGLE_STAGE = {"a": {**tiny.SUPERVISED, "epochs": 10}}
PLUGIN = """
import pathlib, sys
import torch
import harness

sys.path.append(str(pathlib.Path(__file__).parent))
from local_helper import OFFSET

class Linear(harness.Model):
    stride, extras = 4, ("side",)

    def __init__(self, dimensions, *, gain: float = 1.0):
        super().__init__()
        self.layer = torch.nn.Linear(dimensions.extras["side"], dimensions.classes)

    def forward(self, features, valid, side):
        logits = self.layer(side) + OFFSET
        return harness.Prediction(logits, logits.sigmoid().mean(1))

@harness.hookimpl
def register_models():
    return {"linear": Linear}
"""


def read_model_files(results):
    out = Path(results["out"])
    return {path.relative_to(out): path.read_bytes() for path in out.glob("models/*/*")}


def make_tiny_plan(data, directory, **options):
    run_options = RunOptions(tiny.write_recipe(directory), data, "demo", device="cpu", **options)
    return make_plan(run_options, Store.open())


def test_results_record_provenance(completed_run):
    saved = json.loads((Path(completed_run["out"]) / "results.json").read_text())
    assert saved == {key: value for key, value in completed_run.items() if key != "out"}
    assert (saved["scale"], saved["seeds"], saved["format"]) == ("demo", [0], 1)
    assert saved["versions"]["torch"] == metadata.version("torch")
    assert saved["data"]["splits"]["test"]["clips"] == 8
    assert len(saved["data"]["fingerprint"]) == 24
    for row in saved["rows"]:
        assert row["decoder"]["options"]["frames"] == 7
        assert row["intervals"].keys() == saved["metrics"].keys()
        assert 0.5 < row["event_f1"] <= 1


def test_rerun_uses_cache(completed_run, run, monkeypatch):
    monkeypatch.setattr(StepRunner, "step", None)
    assert run()["rows"] == completed_run["rows"]


def test_second_round_uses_first_round_student_as_teacher(completed_run, data, store, tmp_path):
    plan = make_tiny_plan(data, tmp_path)
    jobs = {job.display_name: job for job in plan.jobs if isinstance(job, TrainJob)}
    first, second = (jobs[f"students fold=1 round {number}"] for number in (1, 2))
    assert (first.labels.teacher.job, first.labels.teacher.subdirectory) == (
        jobs["teacher"],
        "average",
    )
    assert (first.start.job, first.start.subdirectory) == (jobs["teacher"], "student")
    assert second.labels.teacher.job is second.start.job is first

    student = harness.load_model(store / "results" / first.key / "student", "cpu")
    student.precision = "auto"
    clips = map(AudioFile.open, sorted((data / "unlabeled").iterdir()))
    expected = np.concatenate([raw.frames > 0.5 for _, raw in student.run(enumerate(clips))])
    labels = np.fromfile(store / "results" / second.labels.key / "unlabeled.bin", np.float16)
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(labels.reshape(-1, 2), expected)


def test_models_are_independent_of_test_labels(completed_run, dataset_copy, run, tmp_path):
    table = dataset_copy / "test.tsv"
    table.write_text(table.read_text().replace("low", "new").replace("high", "low"))
    results = run(data=dataset_copy, store=tmp_path / "empty")
    assert read_model_files(results) == read_model_files(completed_run) != {}
    assert results["rows"][1]["trainings"] == completed_run["rows"][1]["trainings"]
    assert results["rows"][1]["event_f1"] < 0.5
    assert results["rows"][1]["per_class"]["event_f1"]["new"] == 0


def test_folds_partition_every_training_split(data, completed_run, tmp_path, store):
    from harness.experiment.jobs.base import JobContext

    plan = make_tiny_plan(data, tmp_path, changes={"stages.students.folds": 5})
    context, held_out_windows = JobContext(Store(store), torch.device("cpu"), print), []
    for job in (j for j in plan.jobs if j.kind == "train" and j.display_name.endswith("round 1")):
        samplers, held_out = job._build_samplers(context)
        held_out_windows.append(
            {(w.split.name, index) for w, indices in held_out for index in indices}
        )
        assert not held_out_windows[-1] & {
            (d.windows.split.name, index) for d in samplers for index in d.window_indices
        }
        assert {name for name, _ in held_out_windows[-1]} == {"strong", "weak", "unlabeled"}
    assert sum(map(len, held_out_windows)) == len(set.union(*held_out_windows))


def test_data_change_invalidates_cache(completed_run, dataset_copy, tmp_path):
    def get_pending_jobs():
        return [
            f"{job.kind} {job.display_name}"
            for job in make_tiny_plan(dataset_copy, tmp_path).pending
        ]

    assert get_pending_jobs() == []
    tiny.write_audio(dataset_copy / "test/test_00000.wav", tiny.synthesize_noise(2, seed=7))
    assert get_pending_jobs() == [
        "features log_mel of test",
        "score teacher on test",
        "score pair on test",
    ]
    table = dataset_copy / "strong.tsv"
    table.write_text(table.read_text().replace("low", "high", 1))
    assert "train teacher" in get_pending_jobs()
    assert "features log_mel of strong" not in get_pending_jobs()


def test_decoder_option_change_keeps_training_cached(completed_run, data, tmp_path, run_cli):
    options = ["--data", data, "--scale", "demo", "--device", "cpu", "--set", "decoder.frames=3"]
    error, text = run_cli("plan", tiny.write_recipe(tmp_path), *options)
    lines = text.splitlines()
    assert error is None
    assert all(line.endswith("cached") for line in lines if line.startswith("train"))
    assert sum(line.endswith("changed: decoder.frames") for line in lines) == 2


def test_plan_time_follows_measured_step(data, tmp_path, run_cli, monkeypatch):
    recipe, store = tiny.write_recipe(tmp_path, SINGLE_STAGE), tmp_path / "store"
    monkeypatch.setattr("harness.experiment.estimates._measure_seconds", lambda *_: 3600)
    lines = run_cli("plan", recipe, "--data", data, "--scale", "demo", "--store", store)[1]
    (train_line,) = [line for line in lines.splitlines() if line.startswith("train")]
    # 20 steps of an hour each, and the validations.
    assert 20 < float(train_line.split()[2]) < 30


def test_repeated_run_reuses_report(run, tmp_path, monkeypatch):
    options = {"max_steps": 1, "store": tmp_path / "store"}
    first_directory = Path(run(SINGLE_STAGE, **options)["out"])
    first_report = (first_directory / "report.html").read_bytes()
    (first_directory / "report.html").unlink()
    monkeypatch.setattr("harness.report.page.render_page", lambda *_: "rendered again")
    run(SINGLE_STAGE, **options)
    assert (first_directory / "report.html").read_bytes() == first_report
    directory = Path(run(SINGLE_STAGE, **options, confidential=True)["out"])
    assert (directory / "report.html").read_text() == "rendered again"


def test_local_plugin_uses_extra_features_and_helper_edit_retrains(data, tmp_path):
    (tmp_path / "local_plugin.py").write_text(PLUGIN)
    (tmp_path / "local_helper.py").write_text("OFFSET = 0")
    side = {**tiny.FEATURES, "sample_rate": 6000, "hop": 100}
    stage = {
        **SINGLE_STAGE["a"],
        "model": "linear",
        "extra_features": {"side": side},
        "augment": "shift",
    }
    recipe = tiny.write_recipe(tmp_path, {"a": {**stage, "epochs": 60}}, plugins="local_plugin.py")
    options = ["--data", data, "--scale", "demo", "--out", tmp_path / "out"]

    def run_and_get_f1():
        assert tiny.run_cli_subprocess("run", recipe, *options).returncode == 0
        return json.loads((tmp_path / "out/results.json").read_text())["rows"][0]["event_f1"]

    assert run_and_get_f1() > 0.5
    with pytest.raises(harness.HarnessError, match="--plugins"):
        harness.load_model(tmp_path / "out/models/1-a")
    model = harness.load_model(tmp_path / "out/models/1-a", plugins=[tmp_path / "local_plugin.py"])
    assert model(
        tiny.synthesize_clip(2, [(0.5, 1.5, "low")]), tiny.SAMPLE_RATE
    ).event_label.tolist() == ["low"]
    (tmp_path / "local_helper.py").write_text("OFFSET = -1e3")
    assert run_and_get_f1() == 0


@pytest.mark.parametrize(("new_name", "dropped"), [("owl", ["low"]), ("low", [])])
def test_fine_tuning_names_dropped_classes(dataset_copy, tmp_path, capsys, new_name, dropped):
    for table in dataset_copy.glob("*.tsv"):
        table.write_text(table.read_text().replace("low", new_name))
    recipe = tiny.write_recipe(tmp_path, SINGLE_STAGE)
    options = {"scale": "demo", "max_steps": 1, "start": tiny.SAVED_MODEL, "out": tmp_path / "out"}
    harness.run(recipe, data=dataset_copy, device="cpu", **options)
    assert (
        re.findall(r"Fine-tuning drops 1 of the 2 .*: (\w+)\.", capsys.readouterr().err) == dropped
    )


def test_seeds_report_mean_and_std(run):
    (row,) = run(SINGLE_STAGE, seeds=3, max_steps=3)["rows"]
    scores = row["per_seed"]["psds2_exact"]
    assert len(scores) == len(row["models"]) == 3
    assert len(set(scores)) > 1
    assert row["psds2_exact"] == pytest.approx(fmean(scores))
    assert row["spread"]["psds2_exact"] == pytest.approx(stdev(scores))
    assert run(SINGLE_STAGE, max_steps=3)["rows"][0]["psds2_exact"] == scores[0]


def test_sweep_row_has_no_single_model(completed_run, run):
    (row,) = run(tiny.EVERY_JOB, {"table": [{"name": "Folds", "stage": "students"}]})["rows"]
    assert (row["model"], len(row["models"])) == (None, 3)


def test_ensemble_teacher_gives_soft_decoded_masked_labels(completed_run, run, store):
    options = {"soft": True, "decode": True, "mask_by_tags": True}
    student = {**tiny.EVERY_JOB["students"], "teacher": "pair", "start": "teacher", "sweep": {}}
    stages = {**tiny.EVERY_JOB, "student": {**student, "rounds": 1, "pseudo_labels": options}}
    before = set(store.glob("results/label-*"))
    assert run(stages)["rows"][-1]["event_f1"] > 0.5
    (directory,) = set(store.glob("results/label-*")) - before
    labels = np.fromfile(directory / "weak.bin", np.float16).reshape(6, -1, 2)
    assert labels.any(axis=1)[[0, 1, 4]].tolist() == [[False, True], [True, False], [False, False]]
    assert len(np.unique(labels)) > 10


def test_run_metrics_match_official_tools(completed_run, run):
    pytest.importorskip("psds_eval")
    metrics = ["event_f1", "sed_eval_event_f1", "psds1", "psds_eval_psds1"]
    row = run(top={"metrics": metrics})["rows"][1]
    assert row["sed_eval_event_f1"] == pytest.approx(row["event_f1"], abs=1e-9)
    assert row["psds_eval_psds1"] == pytest.approx(row["psds1"], abs=1e-9)


def test_outputs_mark_demo_data_and_max_steps(tmp_path, run_cli):
    error, text = run_cli("run", "baseline", "--max-steps", 1, "--out", tmp_path)
    names = ("results.json", "table.md", "table.csv", "table.tex", "report.html")
    assert error is None
    unwrapped_text = " ".join(text.split())
    for content in (unwrapped_text, *((tmp_path / name).read_text() for name in names)):
        assert "Demo data" in content
        assert "Scale: demo" in content
        assert "cut to 1 steps" in content
    assert harness.load_model(next((tmp_path / "models").iterdir())).metadata["demo_data"]


@pytest.mark.parametrize(("parent_fraction", "child_fraction"), [(0, 0.25), (0.25, 0)])
def test_start_allows_auxiliary_head_in_only_one_model(run, parent_fraction, child_fraction):
    def make_stage(fraction, lr):
        trainer = {**tiny.SUPERVISED["trainer"], "lr": lr}
        return {"model": {**tiny.MODEL, "auxiliary_fraction": fraction}, "trainer": trainer}

    parent, child = make_stage(parent_fraction, 0.02), make_stage(child_fraction, 1e-9)
    results = run({"parent": parent, "child": {**child, "start": "parent"}}, max_steps=2)
    expected, actual = (
        harness.load_model(Path(results["out"]) / row["model"]).networks[0].model.head.state_dict()
        for row in results["rows"]
    )
    torch.testing.assert_close(actual, expected)
