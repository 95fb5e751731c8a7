import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Tiny models gain nothing from threads, and they slow down the other pytest workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")
if "HARNESS_TEST_DATA" in os.environ:  # so that no test downloads pretrained weights
    os.environ["HARNESS_MODEL_DIR"] = str(Path(os.environ["HARNESS_TEST_DATA"], "models"))

_RUN = {"scale": "demo", "device": "cpu", "quiet": True, "overwrite": True}


@pytest.fixture(scope="session")
def real_data():
    if "HARNESS_TEST_DATA" not in os.environ:
        pytest.skip("HARNESS_TEST_DATA does not name the directory of real recordings and labels")
    return Path(os.environ["HARNESS_TEST_DATA"])


@pytest.fixture(scope="session", autouse=True)
def store(tmp_path_factory):
    """One store for all tests, so that they share work, and never the user's."""
    directory = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HARNESS_STORE", str(directory))
        yield directory


@pytest.fixture(autouse=True)
def restore_denormals():
    """A command run in this process may flush denormals, which Hypothesis's floats reject."""
    yield
    if "torch" in sys.modules:
        sys.modules["torch"].set_flush_denormal(False)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    from tests import tiny

    return tiny.write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture
def dataset_copy(data, tmp_path):
    """A copy of the tiny data set that a test may modify."""
    return Path(shutil.copytree(data, tmp_path / "data"))


@pytest.fixture
def run(data, tmp_path):
    """Runs a recipe of `stages`, or by default the tiny recipe that has every kind of job."""
    import harness
    from tests import tiny

    def run(stages=None, top=None, **options):
        recipe = tiny.write_recipe(tmp_path, stages, **(top or {}))
        return harness.run(recipe, **{**_RUN, "data": data, "out": tmp_path / "out", **options})

    return run


@pytest.fixture(scope="session")
def completed_run(data, tmp_path_factory):
    """The results of the tiny recipe."""
    import harness
    from tests import tiny

    directory = tmp_path_factory.mktemp("finished")
    return harness.run(tiny.write_recipe(directory), data=data, out=directory / "out", **_RUN)


@pytest.fixture(scope="session")
def models(completed_run):
    """The directories of the completed run's single model and ensemble."""
    return [Path(completed_run["out"]) / row["model"] for row in completed_run["rows"]]


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Runs the CLI in this process, and returns its error message or None, and its stdout."""
    from harness import cli, runtime

    def run_cli(*arguments):
        monkeypatch.setattr(runtime, "tune_process", lambda: None)
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        monkeypatch.setattr(sys, "argv", ["harness", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code or None, capsys.readouterr().out

    return run_cli
