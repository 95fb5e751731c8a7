import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness import HarnessError
from harness.experiment.store import Store
from harness.registry.source_hashing import get_library_versions
from harness.storage.hashing import hash_file
from harness.training.step import StepRunner
from tests import tiny

SINGLE_STAGE = {"a": {**tiny.SUPERVISED, "epochs": 5}}
UNSAMPLED_OFFSET = 100_000


def test_concurrent_runs_execute_each_job_once(data, tmp_path):
    recipe = tiny.write_recipe(tmp_path, SINGLE_STAGE)
    options = ["--data", data, "--scale", "demo", "--store", tmp_path / "store", "--out"]
    runs = [
        subprocess.Popen(tiny.build_command("run", recipe, *options, tmp_path / out))
        for out in "ab"
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert (tmp_path / "a/results.json").read_text() == (tmp_path / "b/results.json").read_text()
    assert len(list((tmp_path / "store/results").glob("train-*"))) == 1


@pytest.mark.parametrize(
    "corrupted_pattern", ["features-*/windows.bin", "model-*/model/*", "*/entry.json"]
)
def test_corrupt_entry_is_rebuilt(run, tmp_path, corrupted_pattern):
    rows = run(SINGLE_STAGE, store=tmp_path / "store")["rows"]
    for path in (tmp_path / "store/results").glob(corrupted_pattern):
        path.write_bytes(path.read_bytes()[::-1])
    for path in (tmp_path / "store/results").glob("score-*/scores.json"):
        path.unlink()
    assert run(SINGLE_STAGE, store=tmp_path / "store")["rows"] == rows


def test_store_command_lists_and_cleans(run, run_cli, tmp_path, monkeypatch):
    store = ["store", "--store", tmp_path / "store"]
    rows = run(SINGLE_STAGE, store=tmp_path / "store")["rows"]
    assert ["features", "4", "jobs", "0.2", "MB"] in map(str.split, run_cli(*store)[1].splitlines())
    with Store.open(tmp_path / "store").in_use():
        assert "A run is using" in run_cli(*store, "--clean", "all")[0]
    run_cli(*store, "--clean", "all", "--unused-days", 1)
    run_cli(*store, "--clean", "features", "--clean", "train")
    kinds = sorted(path.name.partition("-")[0] for path in (tmp_path / "store/results").iterdir())
    assert kinds == ["model", "report", "score"]
    monkeypatch.setattr(StepRunner, "step", None)
    assert run(SINGLE_STAGE, store=tmp_path / "store")["rows"] == rows


def test_open_store_rejects_newer_format_and_foreign_directory(tmp_path):
    (tmp_path / "results").mkdir()
    with pytest.raises(HarnessError, match="not a sed-harness store"):
        Store.open(tmp_path)
    (tmp_path / "harness-store.json").write_text('{"format": 2}')
    with pytest.raises(HarnessError, match="newer sed-harness"):
        Store.open(tmp_path)


def test_released_store_opens_lists_and_cleans(run_cli, tmp_path):
    root = shutil.copytree(tiny.FORMAT_1_DIRECTORY.with_name("format_1_store"), tmp_path / "store")
    keys = [path.name for path in (root / "results").iterdir()]
    assert [Store.open(root).has(key) for key in keys] == [True, True]
    error, text = run_cli("store", "--store", root, "--verify", "--clean", "train")
    assert error is None
    assert "Verified 2 entries, and deleted 0" in text
    assert re.search(r"features +1 jobs.*\n +train +1 jobs.*freed", text)
    assert [path.name.partition("-")[0] for path in (root / "results").iterdir()] == ["features"]


@pytest.fixture
def large_entry(tmp_path):
    """A store, and the 4 MiB file of its entry "features-0"."""
    store = Store.open(tmp_path / "store")
    store.build("features-0", "", {}, lambda path: (path / "data").write_bytes(b"\1" * 2**22))
    return store, store.path("features-0") / "data"


def test_entry_is_rehashed_only_after_its_files_change(large_entry, tmp_path, monkeypatch):
    hashed_paths = []
    monkeypatch.setattr(
        "harness.experiment.store.hash_file", lambda p: hashed_paths.append(p) or hash_file(p)
    )
    store, _ = large_entry
    assert store.has("features-0")
    assert hashed_paths == []
    copied_store = Store.open(shutil.copytree(store.root, tmp_path / "copy"))
    assert [copied_store.has("features-0") for _ in range(2)] == [True, True]
    assert len(hashed_paths) == 1


def write_byte(path, offset):
    stat = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\0")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_corruption_is_found_despite_equal_size_and_mtime(large_entry):
    store, path = large_entry
    time.sleep(0.02)  # one tick of the file system's clock
    write_byte(path, UNSAMPLED_OFFSET)
    assert not store.has("features-0")


@pytest.mark.parametrize(("offset", "is_sampled"), [(2**22 - 1, True), (UNSAMPLED_OFFSET, False)])
def test_corruption_without_timestamp_change_is_found(
    large_entry, run_cli, monkeypatch, offset, is_sampled
):
    store, path = large_entry
    original_stat, get_stat = path.stat(), Path.stat
    write_byte(path, offset)
    monkeypatch.setattr(
        Path, "stat", lambda p, **options: original_stat if p == path else get_stat(p, **options)
    )
    assert store.has("features-0") != is_sampled
    assert "deleted 1 corrupt" in run_cli("store", "--store", store.root, "--verify")[1]
    assert not store.path("features-0").exists()


def test_entry_keeps_versions_that_built_it(large_entry, monkeypatch):
    expected = get_library_versions()
    monkeypatch.setattr("harness.registry.source_hashing._get_version", lambda name: "99")
    assert large_entry[0].get_versions("features-0") == expected != get_library_versions()
