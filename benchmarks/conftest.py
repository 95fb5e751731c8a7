"""Benchmarks of whole commands. Run them on an idle machine: `pytest benchmarks -s`."""

import os
from pathlib import Path

import pytest

from benchmarks.measuring import run_harness


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu, or cuda to time the GPU path")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session", autouse=True)
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("store")
    os.environ["HARNESS_STORE"] = str(directory)
    return directory


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    from benchmarks.measuring import write_noise_dataset

    return write_noise_dataset(tmp_path_factory.mktemp("clips"), strong=24, unlabeled=48)


@pytest.fixture(scope="session")
def full_size_models(clips, tmp_path_factory, device):
    """A CRNN, and an ensemble of ten RCRNNs. Their speed does not depend on their training."""
    out = tmp_path_factory.mktemp("models")
    recipe = Path(__file__).with_name("inference.yaml")
    options = ["--scale", "paper", "--max-steps", 1, "--out", out, "--device", device]
    run_harness("run", recipe, "--data", clips, *options)
    return {"one": out / "models/1-one", "ten": out / "models/2-ten"}
