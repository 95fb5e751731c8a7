import json
import shutil

import pytest

from harness import HarnessError
from harness.experiment.output_directory import FORMAT_2_MANIFEST_FILENAME, OutputDirectory
from harness.storage.hashing import hash_file
from harness.storage.provenance import MANIFEST_FILENAME, OutputGuard
from harness.training.step import StepRunner
from tests import tiny

COMMAND = {"--scale": "demo", "--data": "content"}
FILES = {"results.json": "{}", "table.md": "č", "models/1-a/weights": b"\0"}
SINGLE_STAGE = {"a": {**tiny.SUPERVISED, "epochs": 1}}


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def published(tmp_path):
    OutputDirectory(tmp_path, COMMAND).publish(FILES)
    return tmp_path


def test_trial_run_fails_before_training_and_keeps_model(run, tmp_path, monkeypatch):
    run(SINGLE_STAGE, overwrite=False)
    expected = read_files(tmp_path / "out")
    trial = {"max_steps": 1, "changes": {"table": [{"name": "trial", "stage": "a"}]}}
    with monkeypatch.context() as patch:
        patch.setattr(StepRunner, "step", None)
        with pytest.raises(HarnessError, match=r"recipe's values, --max-steps.*--overwrite"):
            run(SINGLE_STAGE, overwrite=False, **trial)
        run(SINGLE_STAGE, overwrite=False, jobs=1)
    assert read_files(tmp_path / "out") == expected
    run(SINGLE_STAGE, overwrite=True, **trial)
    assert [path.name for path in (tmp_path / "out/models").iterdir()] == ["1-trial"]


def test_moved_data_is_equivalent_but_other_data_at_same_path_is_not(run, dataset_copy):
    run(SINGLE_STAGE, overwrite=False)
    run(SINGLE_STAGE, overwrite=False, data=dataset_copy)
    table = dataset_copy / "test.tsv"
    table.write_text(table.read_text().replace("low", "high", 1))
    with pytest.raises(HarnessError, match="differs in --data"):
        run(SINGLE_STAGE, overwrite=False, data=dataset_copy)


def test_equivalent_command_replaces_only_its_own_files(published):
    (published / "models/1-a/notes.txt").write_text("user content")
    OutputDirectory(published, COMMAND).publish({"results.json": "[]"})
    assert read_files(published).keys() == {
        MANIFEST_FILENAME,
        "results.json",
        "models/1-a/notes.txt",
    }


@pytest.mark.parametrize(
    ("name", "cause"),
    [("models/1-a/weights", "has changed since"), ("table.csv", "already exists")],
)
def test_modified_or_foreign_file_needs_overwrite(published, name, cause):
    (published / name).write_text("user content")
    with pytest.raises(HarnessError, match=cause):
        OutputDirectory(published, COMMAND)
    OutputDirectory(published, COMMAND, overwrite=True).publish({name: "new"})
    assert (published / name).read_text() == "new"


def test_overwrite_keeps_modified_file_that_it_does_not_replace(published):
    (published / "table.md").write_text("user content")
    OutputDirectory(published, {"--scale": "small"}, overwrite=True).publish({"results.json": ""})
    assert read_files(published).keys() == {MANIFEST_FILENAME, "results.json", "table.md"}
    assert not (published / "models").exists()


def test_publish_rejects_results_of_concurrent_command(tmp_path):
    slower_run = OutputDirectory(tmp_path, {**COMMAND, "--scale": "small"})
    OutputDirectory(tmp_path, COMMAND).publish(FILES)
    with pytest.raises(HarnessError, match="differs in --scale"):
        slower_run.publish(FILES)


def test_foreign_log_is_not_replaced(tmp_path):
    (tmp_path / "a.csv").write_text("user content")
    with pytest.raises(HarnessError, match="already exists"):
        OutputDirectory(tmp_path, COMMAND).reserve_logs(["a.csv"])


def test_publish_keeps_predictions_and_user_file_at_removed_path(published):
    with OutputGuard(False).write(published / "events.tsv", "key") as temporary:
        temporary.write_text("events")
    OutputDirectory(published, COMMAND).publish({"results.json": "{}"})
    (published / "table.md").write_text(FILES["table.md"], "utf-8")
    assert (published / "events.tsv").exists()
    with pytest.raises(HarnessError, match="already exists"):
        OutputDirectory(published, COMMAND)


def test_output_directory_migrates_format_2_manifest(tmp_path):
    directory = shutil.copytree(tiny.FORMAT_1_DIRECTORY / "models", tmp_path / "out/models").parent
    (tmp_path / "outside.txt").write_text("user content")
    names = [*read_files(directory), "../outside.txt"]
    (directory / "a.csv").write_text("step")
    manifest = {
        "format": 2,
        "command": {"--scale": ["demo"], "--data": ["location", "content"]},
        "files": {name: [hash_file(directory / name)] for name in names},
        "logs": ["a.csv"],
    }
    (directory / FORMAT_2_MANIFEST_FILENAME).write_text(json.dumps(manifest))
    with pytest.raises(HarnessError, match=r"differs in --data.*--overwrite"):
        OutputDirectory(directory, {**COMMAND, "--data": "other content"})
    OutputDirectory(directory, COMMAND).publish({"results.json": "{}"})
    assert read_files(directory).keys() == {MANIFEST_FILENAME, "results.json"}
    assert (tmp_path / "outside.txt").exists()


def test_output_directory_without_manifest_needs_overwrite(tmp_path):
    directory = shutil.copytree(tiny.FORMAT_1_DIRECTORY, tmp_path / "out")
    expected = read_files(directory)
    with pytest.raises(HarnessError, match=r"results.json already exists.*--overwrite"):
        OutputDirectory(directory, COMMAND)
    assert read_files(directory) == expected
