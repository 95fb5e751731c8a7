import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import HarnessError
from harness.experiment.jobs.train import TrainJob
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.storage.yaml_files import parse_yaml
from tests import tiny


@pytest.fixture
def plan(data):
    def plan(recipe, scale="demo", **options):
        return make_plan(RunOptions(recipe, data, scale, device="cpu", **options), Store.open())

    return plan


def get_train_jobs(plan):
    return {job.display_name: job for job in plan.jobs if isinstance(job, TrainJob)}


def test_full_recipe_plans_56_train_jobs_at_paper_scale(plan):
    full = plan("recipes/noisy_student_full.yaml", "paper")
    jobs = get_train_jobs(full)
    assert (len(full.rows), len(jobs)) == (8, 56)
    teacher = jobs["teacher"].config
    assert teacher.schedule.steps == 200 * 118
    assert teacher.batch == {"strong": 12, "weak": 12, "unlabeled": 24}
    assert teacher.model_config.model.options["widths"] == [64, 128, 128, 128, 128]
    assert teacher.model_config.features["main"].options["mels"] == 128
    sizes = [len(row.scores["test"][0][0].model.list_likely_members()) for row in full.rows]
    assert sizes == [1, 1, 1, 1, 5, 5, 5, 10]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("stages.teacher.model.name", "crn", "stages.teacher.model.name: .*Did you mean 'crnn'"),
        ("stages.teacher.trainer.lrr", 1, "stages.teacher.trainer.lrr: .*Did you mean 'lr'"),
        ("stages.teacher.trainer.lr", "fast", "stages.teacher.trainer.lr: .*valid number"),
        ("stages.teacher.augment.mixup.alfa", 1, "augment.0.alfa: .*Did you mean 'alpha'"),
        ("stages.teacher.epoch", 1, "stages.teacher.epoch: .*Did you mean 'epochs'"),
        ("stages.techer.epochs", 1, "no such stage. Did you mean 'teacher'"),
        ("featurs.mels", 8, "featurs: .*Did you mean 'features'"),
        ("table.0.stage", "par", "table.0.stage: .*Did you mean 'pair'"),
        ("table.1.name", "Teacher", "an earlier row is named"),
        ("stages.students.sweep.loss.bta", [0], "loss.bta: .*Did you mean 'beta'"),
        ("stages.students.fold", 1, "it is swept"),
        ("stages.students.sweep.fold", [5], "fold must be from 0 to 4"),
        ("stages.students.teacher", "pair", "cycle between stages: students -> pair -> students"),
        ("stages.students.model.gru_size", 9, "start: the weights to start from do not fit"),
        ("stages.teacher.trainer", "noisy_student", "needs a teacher"),
        ("stages.students.student_noise", "spec_augment", "requires a trainer with"),
        ("stages.teacher.extra_features.main", "log_mel", "'main' is reserved"),
        ("extends", "baseline", "can only be stated in its file"),
        ("stages.pair.ensembler.k", 4, "cannot pick 4 of 3"),
        ("stages.pair.where.fold", 7, "the sweep has no 7"),
        ("decoder.frames", 4, "decoder.frames: .*must be odd"),
        ("select.metric", "event_error_rate", "higher"),
        ("stages.students.sweep.seed", list(range(4000)), "limit of 10,000"),
    ],
)
def test_recipe_error_names_file_key_and_fix(plan, tmp_path, key, value, message):
    recipe = tiny.write_recipe(tmp_path)
    with pytest.raises(HarnessError, match=f"{re.escape(str(recipe))}: .*{message}"):
        plan(recipe, changes={key: value})


def test_override_changes_one_alias_and_takes_precedence_over_scale(plan):
    changes = {
        "stages.teacher.trainer.lr": 0.5,
        "stages.baseline.model.gru_size": 7,
        "stages.student.batch.weak": 0,
        "stages.students.sweep.loss.beta": [0, 0.1],
    }
    jobs = get_train_jobs(plan("noisy_student_full", changes=changes))
    learning_rates = [jobs[name].config.trainer.options["lr"] for name in ("baseline", "teacher")]
    assert learning_rates == [0.008, 0.5]
    assert jobs["baseline"].config.model_config.model.options["gru_size"] == 7
    assert jobs["student round 1"].config.batch.keys() == {"strong", "unlabeled"}
    assert "students fold=4 loss.beta=0.1 round 2" in jobs


@pytest.mark.parametrize("augmentation", ["overlay", "reverb"])
def test_plan_rejects_augmentation_outside_features_domain(plan, augmentation):
    stage = {**tiny.SUPERVISED, "augment": ["mixup", augmentation]}
    plan({"stages": {"only": stage}})
    with pytest.raises(HarnessError, match=rf"augment\.1: .*'{augmentation}' .*'pcen' extracts"):
        plan({"features": "pcen", "stages": {"only": stage}})


def test_null_resets_inherited_mappings(plan):
    parent = {**tiny.SUPERVISED, "extra_features": {"a": "pcen"}, "sweep": {"seed": [0, 1]}}
    child = {"extends": "parent", "extra_features": None, "sweep": None}
    jobs = get_train_jobs(plan({"stages": {"parent": parent, "child": child}}))
    assert list(jobs["child"].config.model_config.features) == ["main"]


def test_plan_accepts_cuda_device_for_remote_gpus(data):
    options = RunOptions("baseline", data, device="cuda:7", on_gpus=True)
    assert make_plan(options, Store.open()).scale == "paper"


def test_recipe_error_prints_no_traceback(tmp_path):
    completed_process = tiny.run_cli_subprocess(
        "run", "baseline", "--set", "stages.baseline.model=rcnn", cwd=tmp_path
    )
    assert completed_process.returncode == 1
    assert len(completed_process.stderr.splitlines()) == 1
    assert "baseline.yaml: stages.baseline.model.name" in completed_process.stderr


def test_parse_yaml_uses_yaml_1_2_scalars():
    assert parse_yaml("[1e-3, 001, no, 1:30, 2020-01-01, True, ~]", "") == [
        *(0.001, "001", "no", "1:30", "2020-01-01", True, None)
    ]
    assert parse_yaml("a: &x {b: 1, c: 2}\nd: {<<: *x, b: 3}", "")["d"] == {"b": 3, "c": 2}


EXPONENTIAL_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"stages: 1\nb: 2\nstages: 3", "line 3: the key 'stages' is repeated"),
        (b"a: [1", "line 1"),
        (b"a: " + b"[" * 5000, "deeper than the limit"),
        (EXPONENTIAL_ALIASES.encode(), "more values than the limit"),
        (b"a: &a [*a]", "more values than the limit"),
        (b"a: !!python/object/apply:os.getcwd []", "tags"),
        (b"#" * 1_000_001, "larger than the limit"),
        ("description: é".encode("latin-1"), "Save it again as UTF-8"),
        (b"", "key: value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_yaml_rejects_invalid_file(plan, tmp_path, text, message):
    (tmp_path / "r.yaml").write_bytes(text)
    with pytest.raises(HarnessError, match=message):
        plan(tmp_path / "r.yaml")


@given(st.text("ab1e.-:,[]{}&*<?! \n\t'\"#", max_size=30))
def test_parse_yaml_returns_plain_values_or_raises_harness_error(text):
    try:
        value = parse_yaml(text, "recipe")
    except HarnessError as error:
        assert str(error).startswith("recipe")
    else:
        assert isinstance(value, dict | list | str | int | float | None)


def test_2020_recipe_has_fold_means_and_five_member_ensembles(plan):
    planned = plan("semi_supervised_2020", "paper")
    scores = [row.scores["test"][0] for row in planned.rows]
    assert [len(row) for row in scores] == [1, 5, 5, 5, 5, 1, 1, 1, 1]
    assert [len(row[0].model.list_likely_members()) for row in scores[5:]] == [5] * 4
    for row, (score, *_) in zip(planned.rows[1:], scores[1:], strict=True):
        beta = score.model.members[0].job.config.loss.options["beta"]
        assert f"β = {1 - beta:.1f}" in row.row.name


def test_controls_long_teacher_matches_student_step_count(plan):
    controls = plan("controls", "small")
    steps = {label: job.config.schedule.steps for label, job in get_train_jobs(controls).items()}
    rounds = steps["student seed=0 round 1"] + steps["student seed=0 round 2"]
    assert steps["long_teacher seed=0"] == steps["teacher seed=0"] + rounds
