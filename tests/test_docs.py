"""The examples of the README and of the pages on plugins, Python and recipes."""

import functools
import json
import math
import re
import runpy
import shlex
from pathlib import Path

import pytest

import harness
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.recipe.schema import EnsembleStage, Recipe, RowConfig, TrainingStage
from tests.doc_examples import run_examples

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def short_run(data, monkeypatch):
    """Make `harness.run` default to a few steps on the tiny data set."""
    defaults = {"data": data, "scale": "demo", "device": "cpu", "max_steps": 3, "quiet": True}
    monkeypatch.setitem(vars(harness), "run", functools.partial(harness.run, **defaults))


def test_api_reference_is_current():
    expected = runpy.run_path(str(DOCS / "generate_api.py"))["generate_reference"]()
    is_current = (DOCS / "api.md").read_text("utf-8") == expected
    assert is_current, "docs/api.md is out of date. Run: python docs/generate_api.py"


def test_plugin_examples_satisfy_contracts_and_train(short_run):
    run_examples(DOCS / "plugins.md")
    harness.run("quieter.yaml")
    (row,) = harness.run("together.yaml")["rows"]
    assert row["trainings"][0][0]["log"][-1]["loss_entropy"] > 0


def test_python_examples_run(short_run):
    variables = run_examples(DOCS / "python.md")
    assert len(variables["table"]) == 1
    assert {"onset", "offset", "event_label", "confidence"} <= set(variables["events"].columns)
    assert {"high", "low"} <= set(variables["frame_scores"].columns)


@pytest.mark.parametrize(("name", "train_job_count"), [("students", 11), ("three_rounds", 4)])
def test_recipe_examples_plan(data, name, train_job_count):
    run_examples(DOCS / "recipes.md")
    plan = make_plan(RunOptions(f"{name}.yaml", data, "demo", device="cpu"), Store.open())
    assert sum(job.kind == "train" for job in plan.jobs) == train_job_count


def test_recipes_page_lists_every_key():
    lines = (DOCS / "recipes.md").read_text("utf-8").splitlines()
    first_cells = " ".join(line.split("|")[1] for line in lines if line.startswith("|"))
    documented = set(re.findall(r"`(\w+)", first_cells))
    for model in (Recipe, TrainingStage, EnsembleStage, RowConfig):
        assert model.model_fields.keys() <= documented


def test_readme_main_command_writes_table(run_cli, data):
    command = re.search(r"bin/harness (run .*)", (ROOT / "README.md").read_text("utf-8"))[1]
    # One step for each of the 36 training runs, and tiny data in place of the demo's.
    options = ["--max-steps", 1, "--data", data, "--scale", "demo", "--out", "out"]
    error, output = run_cli(*shlex.split(command), *options, "--set", "resamples=0")
    assert error is None
    rows = json.loads(Path("out/results.json").read_text("utf-8"))["rows"]
    assert len(rows) == 8
    for row in rows:
        assert math.isfinite(row["event_f1"])
        assert row["name"] in output
