"""Recipes as dictionaries and plugins as classes, as a notebook passes them."""

import functools
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import HarnessError
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.registry.direct_plugins import DirectPlugin
from harness.testing import check_plugin
from tests import tiny

CELL = """
from dataclasses import dataclass

import torch
import harness

@dataclass
class Settings:
    gain: float = 2.0

SETTINGS = Settings()
WEIGHTS = torch.tensor([1.0, 3.0])

def get_gain(name):
    return SETTINGS.gain if name in {"a", "b", "c"} else WEIGHTS.sum()

class Base(harness.Augmentation):
    moves_targets = False

class Gain(Base):
    def __init__(self, *, offset: float = 0.0):
        super().__init__()
        self.offset = offset

    def __call__(self, batch, generator):
        gain = sum(get_gain(name) for name in "a")
        return batch.replace(features=batch.features * gain + self.offset)
"""


def run_cell(source=CELL, filename="cell"):
    """Return the class that `source` defines in `__main__`, with no file behind it."""
    namespace = {"__name__": "__main__"}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["Gain"]


def hash_cell(*args):
    return DirectPlugin.from_factory(run_cell(*args)).source_hash


def make_recipe(**stage):
    return {"features": tiny.FEATURES, "stages": {"only": {**tiny.SUPERVISED, **stage}}}


def test_dir_lists_public_api():
    assert {"run", "load_model", "Trainer"} <= set(dir(harness))
    assert all(getattr(harness, name) for name in dir(harness))


def test_source_hash_ignores_cell_name_comments_and_unused_values():
    assert hash_cell(f"# comment\nunused = 1\n{CELL}", "other cell") == hash_cell()


def test_source_hash_is_equal_in_another_process():
    script = f"{CELL}\nfrom harness.registry.direct_plugins import DirectPlugin\n"
    script += "print(DirectPlugin.from_factory(Gain).source_hash)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == hash_cell()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("* gain", "/ gain"),
        ("offset: float = 0.0", "offset: float = 1.0"),
        ("Settings()", "Settings(3.0)"),
        ("[1.0, 3.0]", "[1.0, 4.0]"),
        ('"b", "c"', '"b", "d"'),
        ("WEIGHTS.sum", "WEIGHTS.mean"),
        ("moves_targets = False", "moves_targets = True"),
    ],
)
def test_source_hash_covers_code_and_referenced_values(old, new):
    assert hash_cell(CELL.replace(old, new)) != hash_cell()


def test_unpicklable_plugin_is_never_cached_and_cannot_be_sent():
    factory = run_cell()
    factory.lock = threading.Lock()
    first, second = (DirectPlugin.from_factory(factory) for _ in range(2))
    assert first.source_hash != second.source_hash
    with pytest.raises(HarnessError, match=r"Gain cannot be sent to a worker.*jobs=1"):
        pickle.dumps(first)


def test_edited_class_changes_train_job_key(data):
    def get_train_key(factory):
        options = RunOptions(make_recipe(augment=[factory]), data, device="cpu")
        (key,) = (job.key for job in make_plan(options, Store.open()).jobs if job.kind == "train")
        return key

    assert get_train_key(run_cell()) == get_train_key(run_cell())
    assert get_train_key(run_cell()) != get_train_key(run_cell(CELL.replace("2.0", "3.0")))


def test_run_sends_main_class_to_workers(data, tmp_path):
    recipe = make_recipe(augment=[{"name": run_cell(), "offset": np.float32(0.5)}], epochs=1)
    results = harness.run(recipe, data=data, out=tmp_path, device="cpu", jobs=2, quiet=True)
    stage = results["resolved_recipe"]["stages"]["only"]
    assert stage["augment"] == [{"name": "Gain", "offset": 0.5}]
    assert (Path(results["out"]) / results["rows"][0]["model"] / "model.json").is_file()


def test_check_plugin_accepts_class():
    check_plugin("augmentations", run_cell(), offset=1)
    with pytest.raises(AssertionError, match="must keep its shape"):
        check_plugin("augmentations", run_cell(CELL.replace("features * gain", "features[:1]")))


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"augment": [run_cell()()]}, "got a Gain object"),
        ({"augment": [functools.partial(run_cell(), offset=1)]}, "got a partial object"),
        ({"augment": [run_cell(), run_cell()]}, "Two different plugins are named Gain"),
        ({"augment": [{"name": run_cell(), "ofset": 1}]}, "augment.0.ofset: .*mean 'offset'"),
    ],
)
def test_run_rejects_invalid_plugin_object(data, stage, message):
    with pytest.raises(HarnessError, match=message):
        harness.run(make_recipe(**stage), data=data)
