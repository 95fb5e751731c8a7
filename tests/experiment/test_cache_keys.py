"""What a job's cache key covers, and what it does not."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import harness
import harness_plugins
from harness import runtime
from harness.experiment.jobs import base
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from harness.experiment.worker import run_job
from harness.registry import source_hashing
from harness.tables import Event
from tests import tiny

ALL_KINDS = ["features", "label", "model", "score", "train"]
ALL_BUT_FEATURES = ALL_KINDS[1:]
PENDING_KINDS_BY_EDITED_FILE = {
    "harness/layers/glu.py": ALL_KINDS,
    "harness/data/windows/extraction.py": ALL_KINDS,
    "harness/training/loop.py": ALL_BUT_FEATURES,
    "harness_plugins/features/mel.py": ALL_KINDS,
    "harness_plugins/models/crnn.py": ALL_BUT_FEATURES,
    "harness_plugins/optimisers/adam.py": ALL_BUT_FEATURES,
    "harness/experiment/jobs/score.py": ["score"],
    "harness/scoring/metrics/collar_based.py": ALL_BUT_FEATURES,
    "harness_plugins/decoders/batched.py": ALL_BUT_FEATURES,
    "harness/tables/parsing/delimited.py": [],
    "harness/tables/formats/textgrid.py": [],
    "harness/data/sources/loading.py": [],
    "harness/survey/writers.py": [],
    "harness/inference/onnx/export.py": [],
    "harness/report/page.py": [],
    "harness/report/page.html.jinja": [],
    "harness/experiment/slurm.py": [],
    "harness_plugins/decoders/boxes.py": [],
    "harness_plugins/metrics/official.py": [],
}
EDIT_AND_PLAN_SCRIPT = """
import json, pathlib, sys
from harness.registry import source_hashing
from harness.experiment.jobs import base
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store

recipe, data, *names = sys.argv[1:]
pending_kinds = {}
for name in names:
    path = pathlib.Path(name)
    original = path.read_bytes()
    path.write_bytes(original + b"# edited")
    cached_functions = source_hashing._hash_source_file, source_hashing.hash_module_source
    for function in *cached_functions, base._hash_job_source:
        function.cache_clear()  # as in a new process
    plan = make_plan(RunOptions(recipe, data, "demo", device="cpu"), Store.open())
    pending_kinds[name] = sorted({job.kind for job in plan.pending})
    path.write_bytes(original)
print(json.dumps(pending_kinds))
"""


def make_tiny_plan(data, directory, store=None, **options):
    run_options = RunOptions(tiny.write_recipe(directory), data, "demo", device="cpu", **options)
    return make_plan(run_options, Store.open(store))


def test_source_edit_invalidates_only_jobs_that_run_it(completed_run, data, tmp_path):
    for package in harness, harness_plugins:
        shutil.copytree(package.__path__[0], tmp_path / package.__name__)
    arguments = [tiny.write_recipe(tmp_path), data, *PENDING_KINDS_BY_EDITED_FILE]
    command = [sys.executable, "-c", EDIT_AND_PLAN_SCRIPT, *arguments]
    output = subprocess.check_output(command, cwd=tmp_path)
    assert json.loads(output) == PENDING_KINDS_BY_EDITED_FILE


def test_cache_key_covers_every_source_file_that_job_executes(data, tmp_path):
    plan = make_tiny_plan(data, tmp_path, tmp_path / "store", max_steps=1)
    bookkeeping_names = {"worker.py", "store.py", "locks.py"}
    filenames, uncovered_names = set(), {kind: set() for kind in ALL_KINDS}

    def record_call(frame, event, argument):
        if frame.f_code.co_flags & 1:  # a function, not a module or class body being imported
            filenames.add(frame.f_code.co_filename)

    for job in plan.jobs:
        filenames.clear()
        previous_trace = sys.gettrace()
        sys.settrace(record_call)
        try:
            assert run_job(job, plan.store, torch.device("cpu"), lambda *_: None) is None
        finally:
            sys.settrace(previous_trace)
        paths = {Path(name) for name in filenames}
        executed = {path for path in paths if path.is_relative_to(base.PACKAGE_DIRECTORY)}
        uncovered = executed - set(base.list_job_source_files(job.kind))
        uncovered_names[job.kind] |= {path.name for path in uncovered}
    assert uncovered_names == dict.fromkeys(ALL_KINDS, bookkeeping_names)


@pytest.mark.parametrize(
    "changes", [{"unmerged_events": (Event(0, 1, "low"),)}, {"is_time_block": True}]
)
def test_hash_split_covers_what_loading_decides(data, tmp_path, changes):
    split = make_tiny_plan(data, tmp_path).data.select
    first, *others = split.recordings
    changed_split = replace(split, recordings=(replace(first, **changes), *others))
    assert base.hash_split(changed_split) != base.hash_split(split)


def test_source_patterns_match_files():
    for patterns in base._COMMON_SOURCES, *base._SOURCES_BY_KIND.values():
        assert [pattern for pattern in patterns if not base.list_source_files(pattern)] == []


PACKAGE_FILES = {
    "__init__.py": "",
    "table.npy": "",
    "shared.py": "",
    "models/__init__.py": "",
    "models/mine.py": "from . import blocks\n\ndef build():\n    import lazy_helper, yaml\n",
    "models/blocks.py": "from ..losses.imported import *\n",
    "models/other.py": "",
    "losses/__init__.py": "",
    "losses/imported.py": "",
    "decoders/other.py": "",
    "__pycache__/kernel.nbi": "",
    "../lazy_helper.py": "",
    "../unrelated.py": "",
}


@pytest.fixture
def hash_package(tmp_path, monkeypatch):
    """Write the package `lab`, and return a function that hashes one of its plugins afresh."""
    for name, content in PACKAGE_FILES.items():
        (tmp_path / "lab" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "lab" / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    from lab.models.mine import build

    def hash_package():
        source_hashing._hash_source_file.cache_clear()
        source_hashing._scan_imports.cache_clear()
        source_hashing._list_local_files.cache_clear()
        source_hashing.hash_module_source.cache_clear()
        return source_hashing.hash_plugin_source(build)

    yield hash_package
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]


def list_covered_files(hash_package, package_directory):
    covered_names = set()
    for name in PACKAGE_FILES:
        previous_hash = hash_package()
        with (package_directory / name).open("a") as file:
            file.write("# edited\n")
        if hash_package() != previous_hash:
            covered_names.add(name)
    return covered_names


def test_plugin_hash_covers_package_except_unused_plugins(hash_package, tmp_path):
    uncovered_names = PACKAGE_FILES.keys() - list_covered_files(hash_package, tmp_path / "lab")
    expected = {"models/other.py", "decoders/other.py", "__pycache__/kernel.nbi", "../unrelated.py"}
    assert uncovered_names == expected


def test_plugin_hash_covers_whole_package_with_dynamic_imports(hash_package, tmp_path):
    (tmp_path / "lab/models/blocks.py").write_text("import importlib\n")
    uncovered_names = PACKAGE_FILES.keys() - list_covered_files(hash_package, tmp_path / "lab")
    assert uncovered_names == {"__pycache__/kernel.nbi", "../unrelated.py"}


def test_plugin_hash_covers_versions_of_imported_libraries(hash_package, monkeypatch):
    assert source_hashing._get_import_versions("yaml") == [sys.modules["yaml"].__version__]
    previous_hash = hash_package()
    monkeypatch.setattr(source_hashing, "_get_import_versions", lambda name: ["99"])
    assert hash_package() != previous_hash


def test_library_upgrade_invalidates_cache(completed_run, data, tmp_path, monkeypatch):
    get_version = source_hashing._get_version
    monkeypatch.setattr(
        source_hashing, "_get_version", lambda n: "99" if n == "torch" else get_version(n)
    )
    assert not make_tiny_plan(data, tmp_path).cached


def test_cache_key_holds_effective_precision(data, tmp_path, monkeypatch):
    def plan_training(has_bfloat16, precision):
        monkeypatch.setattr(runtime, "_has_bfloat16", lambda device: has_bfloat16)
        plan = make_tiny_plan(data, tmp_path, changes={"precision": precision})
        return next(job for job in plan.jobs if job.kind == "train")

    bfloat16_job, float32_job = plan_training(True, "auto"), plan_training(True, "float32")
    assert plan_training(False, "auto").key == float32_job.key != bfloat16_job.key
    # As on a Slurm node that is older than the machine which planned the job.
    error_message = run_job(bfloat16_job, Store.open(), torch.device("cpu"), print)
    assert "--set precision=float32" in error_message


def test_hash_json_is_stable():
    assert source_hashing.hash_json({"b": [0, None], "a": "folds"}) == "cb40c0c2f33c769a8bf6fac1"
