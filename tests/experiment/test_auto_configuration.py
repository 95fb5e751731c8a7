import pytest

from harness import HarnessError
from harness.experiment import runner
from harness.experiment.auto_configuration import format_choices
from harness.experiment.jobs.train import TrainJob
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from tests import tiny

PLUGIN_SOURCE = """
import harness

class ByClassCount(harness.Configurator):
    def __init__(self, *, key: str = "features.mels"):
        self.key = key

    def configure(self, profile, recipe):
        return [
            harness.Override(self.key, 12 * len(profile.classes), "Twelve bands a class."),
            *(harness.Override(f"stages.{n}.epochs", 7, "Little data.") for n in recipe["stages"]),
        ]

@harness.hookimpl
def register_configurators():
    return {"by_class_count": ByClassCount}
"""
FEATURES = {name: value for name, value in tiny.FEATURES.items() if name != "mels"}
BASE = {
    "plugins": "configurator.py",
    "configure": "by_class_count",
    "features": FEATURES,
    "stages": {"first": tiny.SUPERVISED},
}


@pytest.fixture
def plan(data, tmp_path):
    (tmp_path / "configurator.py").write_text(PLUGIN_SOURCE)
    tiny.write_yaml(tmp_path / "base.yaml", BASE)

    def plan(content=BASE, **options):
        recipe = tiny.write_yaml(tmp_path / "recipe.yaml", content)
        return make_plan(RunOptions(recipe, data, device="cpu", **options), Store.open())

    return plan


def get_configs(plan):
    return {job.display_name: job.config for job in plan.jobs if isinstance(job, TrainJob)}


def get_mels(plan):
    return get_configs(plan)["first"].model_config.features["main"].options["mels"]


def test_configurator_choices_reach_training_config(plan):
    planned = plan()
    assert (get_mels(planned), get_configs(planned)["first"].schedule.steps) == (24, 7 * 8)
    assert format_choices(planned.choices) == [
        "Setting              Value  Reason",
        "features.mels        24     Twelve bands a class.",
        "stages.first.epochs  7      Little data.",
    ]


def test_plan_shows_choices_only_for_stages_that_run(plan, data, tmp_path):
    stages = {name: {**tiny.SUPERVISED} for name in ("first", "second", "third", "unused")}
    stages["second"]["start"], stages["third"]["start"] = "first", "second"
    plan({**BASE, "stages": stages, "table": [{"name": "Third", "stage": "third"}]})
    lines = runner.plan(tmp_path / "recipe.yaml", data=data, device="cpu")["inputs"]
    keys = [line.split()[0] for line in lines if line.startswith("stages.")]
    assert keys == [f"stages.{name}.epochs" for name in ("first", "second", "third")]


@pytest.mark.parametrize(
    "options",
    [
        {"changes": {"features.mels": 8}},
        {"changes": {"features": {**FEATURES, "mels": 8}}},
        {"content": {**BASE, "features": {**FEATURES, "mels": 8}}},
        {"content": {**BASE, "scales": {"small": {"features.mels": 8}}}},
        {"content": {"extends": "base.yaml", "features": {"mels": 8}}},
    ],
    ids=["set", "set_parent_key", "same_file", "scales", "child_file"],
)
def test_user_value_takes_precedence_over_choice(plan, options):
    planned = plan(**options)
    assert get_mels(planned) == 8
    assert [choice.key for choice in planned.choices] == ["stages.first.epochs"]


def test_choices_reach_stages_added_later(plan):
    stages = {"added": {**tiny.SUPERVISED, "seed": 1}, "own": {**tiny.SUPERVISED, "epochs": 2}}
    changes = {"stages.set": {**tiny.SUPERVISED, "seed": 2}}
    configs = get_configs(plan({"extends": "base.yaml", "stages": stages}, changes=changes))
    steps = {name: config.schedule.steps for name, config in configs.items()}
    assert steps == {"first": 56, "added": 56, "own": 16, "set": 56}


def test_start_keeps_saved_features(plan):
    planned = plan(start=tiny.SAVED_MODEL)
    assert get_mels(planned) == 16
    assert [choice.key for choice in planned.choices] == ["stages.first.epochs"]


@pytest.mark.parametrize(
    "options",
    [
        {"content": {**BASE, "features": {**FEATURES, "mels": 24}}},
        {"content": {"extends": "base.yaml", "features": {"mels": 24}}},
        {"changes": {"features.mels": 24}},
    ],
)
def test_choice_equal_to_user_value_is_not_reported(plan, options):
    planned = plan(**options)
    assert [choice.key for choice in planned.choices] == ["stages.first.epochs"]


def test_null_configure_disables_configurator(plan):
    planned = plan(changes={"configure": None})
    assert (get_mels(planned), planned.choices) == (64, [])


def test_invalid_choice_is_reported(plan):
    with pytest.raises(HarnessError, match=r"configure: stages\.frist: .*Did you mean 'first'"):
        plan(changes={"configure.key": "stages.frist.seed"})


def test_recipe_scale_holds_on_gpus_unless_scale_is_given(plan):
    assert plan(on_gpus=True).scale == "paper"
    assert plan({**BASE, "scale": "small"}, on_gpus=True).scale == "small"
    assert plan({**BASE, "scale": "small"}, scale="demo").scale == "demo"


def test_zero_rounds_reuses_teacher(plan):
    student = {"extends": "first", "teacher": "first", "rounds": 0}
    planned = plan({"extends": "base.yaml", "stages": {"student": student}})
    assert list(get_configs(planned)) == ["first"]
    assert planned.rows[0].scores == planned.rows[1].scores


def test_unconfigured_recipe_warns_of_unresolved_events(plan):
    content = {"features": tiny.FEATURES, "stages": {"first": tiny.SUPERVISED}}
    assert plan(content).resolution_warnings == []
    (warning,) = plan(content, changes={"features.f_min": 1000}).resolution_warnings
    assert "1,000 to 4,000 Hz exclude the band of low" in warning
