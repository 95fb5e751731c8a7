"""The example plugin package, installed by pip into a temporary directory."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests import tiny

EXAMPLE = Path(__file__).parents[1] / "examples" / "tcn"


def test_installed_example_model_trains(data, tmp_path):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    env = {"PYTHONPATH": str(site)}
    pytest_command = [sys.executable, "-m", "pytest", "-q", source / "tests"]
    subprocess.run(pytest_command, check=True, env=os.environ | env, cwd=tmp_path)

    options = ["--data", data, "--scale", "demo", "--out", tmp_path / "out"]
    overrides = ["--set", "stages.tcn.epochs=60", "--set", "stages.tcn.trainer.rampup_epochs=0"]
    completed_process = tiny.run_cli_subprocess(
        "run", EXAMPLE / "tcn.yaml", *options, *overrides, env=env
    )
    assert completed_process.returncode == 0, completed_process.stderr
    assert json.loads((tmp_path / "out/results.json").read_text())["rows"][0]["event_f1"] > 0.5
