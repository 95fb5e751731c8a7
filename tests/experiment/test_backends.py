"""Local workers, and a real one-node Slurm."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.cli.options import parse_slurm
from tests import tiny
from tests.faults import read_run_output

ENSEMBLE_STAGES = {
    "a": {**tiny.SUPERVISED, "epochs": 10, "batch": {"strong": 12}, "sweep": {"seed": [0, 1]}},
    "both": {"members": "a", "ensembler": {"name": "top_k", "k": 2}},
}
TABLE = [{"name": "both", "stage": "both"}]
TRAINER_PLUGIN = """
import os, pathlib, time
import harness
from harness_plugins.trainers.supervised import Supervised

HERE = pathlib.Path(__file__).parent

class Halting(Supervised):
    def step(self, batch, index):
        if index == 7 and not (HERE / "halted").exists():
            (HERE / "halted").touch()
            time.sleep(100)
        with (HERE / "steps").open("a") as steps:
            steps.write(f"{index} " * ("SLURM_JOB_ID" in os.environ))
        return super().step(batch, index)

class Crashing(Supervised):
    def step(self, batch, index):
        if index == 1:
            os._exit(9)
        return super().step(batch, index)

@harness.hookimpl
def register_trainers():
    return {"halting": Halting, "crashing": Crashing}
"""


def wait_until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def run_command(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("a one-node Slurm needs root, slurm-wlm and munge")
    directory = tmp_path_factory.mktemp("slurm")
    cluster = subprocess.Popen([Path(__file__).parents[1] / "one_node_slurm.sh", directory])
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLURM_CONF", str(directory / "slurm.conf"))
            patch.setenv("HARNESS_CHECKPOINT_SECONDS", "0")
            wait_until(
                lambda: (directory / "slurmd.pid").exists() and "idle" in run_command("sinfo"), 30
            )
            yield ["--slurm", "cpus-per-task=1,mem=2G"]
    finally:
        cluster.terminate()
        cluster.wait()


def start_run(data, directory, stages, *options):
    (directory / "local_plugin.py").write_text(TRAINER_PLUGIN)
    recipe = tiny.write_recipe(directory, stages, table=TABLE, plugins="local_plugin.py")
    path_options = ["--data", data, "--out", directory / "out", "--store", directory / "the store"]
    return subprocess.Popen(
        tiny.build_command(
            "run", recipe, "--scale", "demo", "--device", "cpu", *path_options, *options
        ),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def make_stages(name):
    return {
        **ENSEMBLE_STAGES,
        "a": {**ENSEMBLE_STAGES["a"], "trainer": {**tiny.SUPERVISED["trainer"], "name": name}},
    }


def test_local_workers_match_in_process_output(completed_run, run, tmp_path):
    run(jobs=2, store=tmp_path / "store")
    assert read_run_output(tmp_path / "out") == read_run_output(Path(completed_run["out"]))


def test_worker_crash_blocks_only_dependent_jobs(data, tmp_path):
    stages = {"a": {**ENSEMBLE_STAGES["a"], "sweep": {"trainer.name": ["crashing", "supervised"]}}}
    process = start_run(data, tmp_path, {**ENSEMBLE_STAGES, **stages}, "--jobs", 2)
    assert "train a trainer.name=crashing: The worker process exited" in process.communicate()[1]
    assert process.returncode == 1
    assert len(list((tmp_path / "the store/results").glob("train-*"))) == 1


def test_slurm_requeued_job_resumes_and_matches_local_output(slurm, data, run, tmp_path):
    process = start_run(data, tmp_path, make_stages("halting"), *slurm, "--jobs", 1)
    wait_until((tmp_path / "halted").exists)
    (job,) = run_command("squeue", "--noheader", "--format=%i", "--states=running")
    run_command("scontrol", "requeue", job)
    wait_until(lambda: run_command("squeue", "--noheader", "--format=%T") == ["PENDING"])
    run_command(
        "scontrol", "update", f"JobId={job}", "StartTime=now"
    )  # Slurm would wait two minutes
    stderr = process.communicate()[1]
    assert process.returncode == 0, stderr
    assert (tmp_path / "steps").read_text().split() == 2 * [str(step) for step in range(20)]

    run(ENSEMBLE_STAGES, {"table": TABLE}, out=tmp_path / "local")
    assert read_run_output(tmp_path / "out") == read_run_output(tmp_path / "local")


def test_slurm_predict_matches_local_table(slurm, data, run_cli, tmp_path):
    predict = ["predict", tiny.SAVED_MODEL, data / "test", "--out"]
    assert run_cli(*predict, tmp_path / "local.tsv")[0] is None
    assert run_cli(*predict, tmp_path / "slurm.tsv", *slurm, "--jobs", 2)[0] is None
    assert (tmp_path / "slurm.tsv").read_text() == (tmp_path / "local.tsv").read_text()


def test_slurm_interrupt_cancels_submitted_jobs(slurm, data, tmp_path):
    process = start_run(data, tmp_path, ENSEMBLE_STAGES, *slurm, "--slurm", "hold")
    wait_until(lambda: len(run_command("squeue", "--noheader", "--format=%i")) == 3)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert run_command("squeue", "--noheader") == []


def test_slurm_reports_externally_cancelled_job(slurm, data, tmp_path):
    name = "$(touch injected)\n#SBATCH --hold"
    stages = {name: ENSEMBLE_STAGES["a"], "both": {**ENSEMBLE_STAGES["both"], "members": name}}
    process = start_run(data, tmp_path, stages, *slurm, "--slurm", "hold")
    wait_until(lambda: len(run_command("squeue", "--noheader", "--format=%i")) == 3)
    scripts = [path.read_text() for path in (tmp_path / "the store/slurm").glob("*.sh")]
    assert scripts
    assert not any("injected" in script for script in scripts)
    run_command("scancel", "--me")
    assert "before it finished" in process.communicate()[1]


def test_parse_slurm_splits_only_before_option_name():
    options = parse_slurm(["partition=a,b,gres=gpu:1", "--exclusive"])
    assert options == {"partition": "a,b", "gres": "gpu:1", "exclusive": ""}
    assert parse_slurm(["default"]) == {}
