"""The recipes and the documented examples of release 0.1.0 must keep working unchanged."""

import shutil
from pathlib import Path

import pytest

import harness
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.recipe.loader import RecipeLoader
from harness.recipe.scales import SCALES
from harness.recipe.stages import StageReader
from harness.scoring import evaluate
from harness.testing import check_plugin
from tests import tiny
from tests.doc_examples import read_code_blocks, run_examples

RELEASED = Path(__file__).parent / "fixtures" / "released"
ROW_COUNTS = {
    "baseline": 1,
    "best": 2,
    "controls": 8,
    "mean_teacher": 1,
    "noisy_student": 2,
    "noisy_student_full": 8,
    "semi_supervised_2020": 9,
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan_recipe(recipe, data):
    return make_plan(RunOptions(recipe, data, "small", seeds=1, device="cpu"), Store.open())


def write_recipe_example(page):
    (text,) = read_code_blocks(RELEASED / "docs" / page, "yaml")
    Path("example.yaml").write_text(text, "utf-8")
    return "example.yaml"


@pytest.mark.parametrize("name", ROW_COUNTS)
def test_released_recipe_plans(data, name):
    assert len(plan_recipe(RELEASED / "recipes" / f"{name}.yaml", data).rows) == ROW_COUNTS[name]


def test_released_pretrained_recipe_validates():
    # A whole plan would download the encoder.
    file = RecipeLoader(RELEASED / "recipes" / "best_pretrained.yaml").load("small", {})
    reader = StageReader(file, SCALES["small"])
    reader.validate_recipe()
    (trial,) = reader.expand_sweep("single")
    assert reader.resolve_stage_plugins(trial).model_config.features["encoder"].name == "encoder"


def test_released_recipe_example_plans(data):
    plan = plan_recipe(write_recipe_example("recipes.md"), data)
    assert [row.row.name for row in plan.rows] == ["Teacher", "Five students"]


def test_released_plugin_example_trains(data):
    run_examples(RELEASED / "docs" / "plugins.md")
    recipe = write_recipe_example("plugins.md")
    options = {"scale": "demo", "max_steps": 2, "device": "cpu", "quiet": True}
    results = harness.run(recipe, data=data, changes={"resamples": 0}, **options)
    assert results["rows"][0]["trainings"][0][0]["steps"] == 2


def test_released_layers_example_satisfies_model_contract():
    check_plugin("models", run_examples(RELEASED / "docs" / "layers.md")["Small"])


def test_released_scoring_examples_run():
    variables = run_examples(RELEASED / "docs" / "scoring.md")
    assert variables["results"]["f1"].value == 1
    output = variables["Output"](variables["scores"])
    scores = evaluate(variables["truth"], output, {"count": variables["DetectionsPerClip"]()})
    assert scores["count"].value == 0.5


def test_released_prediction_examples_run(run_cli):
    pytest.importorskip("onnxruntime")
    shutil.copytree(tiny.SAVED_MODEL, "MODEL")
    samples = tiny.synthesize_clip(2, [(0.5, 1.5, "low")])
    for filename in ("a.flac", "mono.wav"):
        tiny.write_audio(Path(filename), samples)
    assert run_cli("export", "MODEL", "detector.onnx")[0] is None
    variables = run_examples(RELEASED / "docs" / "predicting.md")
    assert list(variables["events"]["event_label"]) == ["low"]
    one_second = round(1 / variables["about"]["frame_seconds"])
    class_index = variables["scores"][one_second].argmax()
    assert variables["about"]["classes"][class_index] == "low"
