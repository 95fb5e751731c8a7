"""The documented names and examples of release 0.2.0 must keep working unchanged."""

import functools
import json
import shlex
import shutil
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

import harness
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.scoring import evaluate
from harness.testing import check_plugin
from tests import tiny
from tests.doc_examples import read_code_blocks, run_examples

RELEASED = Path(__file__).parent / "fixtures" / "released_0_2"
DOCS = RELEASED / "docs"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def short_run(data, monkeypatch):
    defaults = {"data": data, "scale": "demo", "device": "cpu", "max_steps": 2, "quiet": True}
    monkeypatch.setitem(vars(harness), "run", functools.partial(harness.run, **defaults))


def count_train_jobs(recipe, data):
    plan = make_plan(RunOptions(recipe, data, "demo", device="cpu"), Store.open())
    return sum(job.kind == "train" for job in plan.jobs)


def test_released_names_still_exist():
    for name, members in json.loads((RELEASED / "api.json").read_text("utf-8")).items():
        value = resolve_name(name)
        bases = getattr(value, "__mro__", ())
        annotated = {key for base in bases for key in vars(base).get("__annotations__", ())}
        assert {*members} <= {*dir(value), *annotated}, name


def test_released_plugin_examples_train(short_run):
    run_examples(DOCS / "plugins.md")
    (row,) = harness.run("together.yaml")["rows"]
    assert row["trainings"][0][0]["log"][-1]["loss_entropy"] > 0
    assert count_train_jobs("quieter.yaml", harness.run.keywords["data"]) == 1


def test_released_python_examples_run(short_run):
    variables = run_examples(DOCS / "python.md")
    assert {"high", "low"} <= set(variables["frame_scores"].columns)


@pytest.mark.parametrize(("name", "train_job_count"), [("students", 11), ("three_rounds", 4)])
def test_released_recipe_examples_plan(data, name, train_job_count):
    run_examples(DOCS / "recipes.md")
    assert count_train_jobs(f"{name}.yaml", data) == train_job_count


def test_released_pretrained_examples_run(real_data, data):
    tiny.write_audio(Path("recording.wav"), tiny.synthesize_clip(2, [(0.5, 1.5, "low")]))
    assert len(run_examples(DOCS / "pretrained.md")["detector"].classes) == 521
    Path("fine_tuned.yaml").write_text(read_code_blocks(DOCS / "pretrained.md", "yaml")[1], "utf-8")
    assert count_train_jobs("fine_tuned.yaml", data) == 1
    assert count_train_jobs(RELEASED / "recipes" / "best_pretrained.yaml", data) == 12


def test_released_layers_example_satisfies_model_contract():
    check_plugin("models", run_examples(DOCS / "layers.md")["Small"])


def test_released_scoring_examples_run():
    variables = run_examples(DOCS / "scoring.md")
    assert variables["results"]["f1"].value == 1
    output = variables["Output"](variables["scores"])
    scores = evaluate(variables["truth"], output, {"count": variables["DetectionsPerClip"]()})
    assert scores["count"].value == 0.5


def test_released_table_example_runs():
    Path("raven").mkdir()
    table = "Selection\tBegin Time (s)\tEnd Time (s)\tSpecies\n1\t0.5\t1.5\towl\n"
    Path("raven/a.Table.1.selections.txt").write_text(table, "utf-8")
    labels = run_examples(DOCS / "tables.md")["labels"]
    assert list(labels.events.by_clip().values()) == [[(0.5, 1.5, "owl")]]


def test_released_prediction_examples_run(run_cli):
    pytest.importorskip("onnxruntime")
    shutil.copytree(RELEASED.with_name("format_2") / "models" / "1-crnn-branches", "MODEL")
    config = json.loads(Path("MODEL/model.json").read_text("utf-8"))
    Path("MODEL/model.json").write_text(json.dumps({**config, "classes": ["Cat", "Dog"]}), "utf-8")
    samples = tiny.synthesize_clip(2, [(0.5, 1.5, "low")])
    for filename in ("a.flac", "mono.wav"):
        tiny.write_audio(Path(filename), samples)
    assert run_cli("export", "MODEL", "detector.onnx")[0] is None
    variables = {"blocks": np.split(samples, 4), "sample_rate": tiny.SAMPLE_RATE}
    for code in read_code_blocks(DOCS / "predicting.md", "python"):
        exec(code, variables)
    assert variables["frames"].shape == variables["tags"].shape == (31, 2)


def test_released_tutorial_commands_succeed(real_data, run_cli):
    for index in range(8):
        audio = tiny.synthesize_clip(2, [(0.5, 1.5, "low")], seed=index)
        path = tiny.write_audio(Path(f"recordings/{index}.wav"), audio)
        path.with_suffix(".txt").write_text("0.5\t1.5\tlow\n")
    tiny.write_audio(Path("new_recordings/new.wav"), tiny.synthesize_clip(3, [(1, 2, "low")]))
    lines = "".join(read_code_blocks(DOCS / "tutorial.md", "sh")).splitlines()
    # The later commands export and synthesize, which the current tutorial's test also does.
    for line in lines[:8]:
        _, *words = shlex.split(line)
        extra = ["--scale", "demo", "--max-steps", 2] if words[0] == "run" else []
        assert run_cli(*words, *extra)[0] is None, line
    assert "new.wav" in Path("events.tsv").read_text()
