"""Devices, file systems and operating systems that are mocked, as CI does not have them."""

import errno
import fcntl
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from harness import HarnessError, cli, runtime
from harness.experiment import locks, slurm, worker
from harness.experiment.plan import RunOptions, make_plan
from harness.experiment.store import Store
from tests import tiny

CPU = torch.device("cpu")


def mock_gpus(monkeypatch, capabilities, architectures=("sm_75", "sm_80"), init_error=None):
    def initialize():
        if init_error:
            raise RuntimeError(init_error)

    runtime._warn_once.cache_clear()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "init", initialize)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(architectures))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: capabilities[gpu.index])


@pytest.mark.parametrize(
    ("capability", "init_error", "reason"),
    [
        ((8, 0), "The NVIDIA driver on your system is too old", "driver on your system is too old"),
        ((6, 1), None, "compute capability 6.1"),
        ((12, 0), None, "only for sm_75, sm_80"),
    ],
)
def test_auto_device_falls_back_to_cpu(monkeypatch, caplog, capability, init_error, reason):
    mock_gpus(monkeypatch, [capability], init_error=init_error)
    assert runtime.list_devices("auto") == runtime.list_devices("auto") == [CPU]
    (message,) = caplog.messages
    assert message.startswith("Using cpu.")
    assert reason in message
    with pytest.raises(HarnessError, match=reason):
        runtime.list_devices("cuda")


@pytest.mark.parametrize(
    ("architectures", "expected"),
    [
        (["sm_75", "sm_80"], ["cuda:1"]),
        (["sm_80", "compute_80"], ["cuda:1", "cuda:2"]),
        (["sm_100", "sm_120"], ["cuda:2"]),
        (["gfx90a"], ["cuda:0", "cuda:1", "cuda:2"]),
    ],
)
def test_auto_device_selects_gpus_with_kernels(monkeypatch, architectures, expected):
    mock_gpus(monkeypatch, [(7, 0), (8, 6), (12, 0)], architectures)
    assert list(map(str, runtime.list_devices("auto"))) == expected


def test_mps_is_used_only_on_request(monkeypatch):
    mock_gpus(monkeypatch, [])
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(HarnessError, match="Apple silicon"):
        runtime.list_devices("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert runtime.list_devices("auto") == [CPU]
    assert runtime.precision_name(runtime.resolve_device("mps"), "auto") == "float32"
    assert runtime.resolve_device("mps").type == "mps"


@pytest.fixture
def slurm_calls(tmp_path, monkeypatch):
    """Put mock Slurm commands on the PATH. Each records its arguments and its environment."""
    directory = tmp_path / "bin"
    directory.mkdir()
    for name in "sbatch", "srun", "squeue", "scancel":
        script = '#!/bin/sh\necho "$@" >"$0.args"; env >"$0.env"; echo Submitted batch job 7\n'
        (directory / name).write_text(script)
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    monkeypatch.setattr(slurm, "QUEUE_POLL_SECONDS", 0)
    return directory


def submit_mock_job(tmp_path, options):
    backend = slurm.SlurmBackend(Store.open(tmp_path / "store"), "auto", 1, options)
    backend.submit(type("MockJob", (), {"key": "train-0"})())
    return backend


def test_slurm_submission_hides_parent_job_but_keeps_settings(slurm_calls, tmp_path, monkeypatch):
    parent_job = {"SLURM_MEM_PER_CPU": "1000", "SLURM_CPU_BIND": "mask_cpu:0x1"}
    settings = {"SLURM_CONF": str(tmp_path / "slurm.conf"), "SBATCH_ACCOUNT": "lab"}
    for name, value in (parent_job | settings).items():
        monkeypatch.setenv(name, value)
    submit_mock_job(tmp_path, {})
    names = set(re.findall(r"^\w+", (slurm_calls / "sbatch.env").read_text(), re.MULTILINE))
    assert names & (parent_job | settings).keys() == settings.keys()
    assert os.environ["SLURM_MEM_PER_CPU"] == "1000"


def test_slurm_passes_cpus_to_srun(slurm_calls, tmp_path):
    submit_mock_job(tmp_path, {"cpus-per-task": "6"})
    (script,) = (tmp_path / "store/slurm").glob("7_*.sh")
    assert re.search(r"^srun .* --cpus-per-task=6 ", script.read_text(), re.MULTILINE)


def test_slurm_passes_cluster_to_squeue_and_scancel(slurm_calls, tmp_path):
    backend = submit_mock_job(tmp_path, {"clusters": "north"})
    assert backend.wait(print) == []
    backend.close()
    assert "--clusters=north" in (slurm_calls / "squeue.args").read_text().split()
    assert (slurm_calls / "scancel.args").read_text().split() == ["--clusters=north", "7"]
    with pytest.raises(HarnessError, match="one cluster"):
        submit_mock_job(tmp_path, {"clusters": "north,south"})


@pytest.mark.parametrize("options", [{"gres": "gpu:1"}, {"partition": "accelerated"}])
def test_slurm_accepts_cuda_on_login_node_without_gpu(slurm_calls, run, monkeypatch, options):
    def stop_at_submission(backend, job):
        raise KeyboardInterrupt(backend.device)

    mock_gpus(monkeypatch, [])
    monkeypatch.setattr(slurm.SlurmBackend, "submit", stop_at_submission)
    with pytest.raises(KeyboardInterrupt, match="cuda"):
        run({"a": tiny.SUPERVISED}, device="cuda", slurm=options)


KILLED_LEASE_HOLDER = """
import os, socket, sys
socket.gethostname = lambda: "other-node"
from filelock import SoftFileLease

lease = SoftFileLease(sys.argv[1], lease_duration=float(sys.argv[2]))
lease.acquire()
os._exit(9)
"""


@pytest.fixture
def store_without_flock(tmp_path, monkeypatch):
    def fail_flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", fail_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.6)
    store = Store.open(tmp_path)
    (store.root / "locks").mkdir()
    return store


def test_lock_of_killed_job_on_other_node_expires(store_without_flock):
    lock_path = store_without_flock.root / "locks/train-0"
    subprocess.run([sys.executable, "-c", KILLED_LEASE_HOLDER, lock_path, str(locks.LEASE_SECONDS)])
    assert "other-node" in lock_path.read_text()
    store_without_flock.build("train-0", "a", {}, lambda directory: None)
    assert store_without_flock.has("train-0")


def test_lease_of_live_run_blocks_cleaning(store_without_flock):
    with store_without_flock.in_use(), pytest.raises(HarnessError, match="A run is using"):
        store_without_flock.remove([])
    store_without_flock.remove([])


def test_redirected_output_is_utf8(monkeypatch, run_cli):
    streams = [io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2)]
    monkeypatch.setattr(sys, "stdout", streams[0])
    monkeypatch.setattr(sys, "stderr", streams[1])
    monkeypatch.setattr(cli, "app", lambda **_: sys.exit([s.write("čβ") for s in streams]))
    run_cli()
    assert [stream.buffer.getvalue().decode() for stream in streams] == ["čβ", "čβ"]


def test_worker_survives_progress_file_held_open_by_reader(data, tmp_path, monkeypatch):
    replace, denied_paths = Path.replace, []

    def replace_as_on_windows(source, target):
        if target.name == worker.PROGRESS_FILENAME:
            denied_paths.append(target)
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_as_on_windows)
    monkeypatch.setattr(worker, "tune_process", lambda: None)
    options = RunOptions(tiny.write_recipe(tmp_path), data, "demo", device="cpu")
    plan = make_plan(options, Store.open(tmp_path / "store"))
    job = plan.jobs[0]
    assert worker.run_in_worker(job, job.key, plan.store, "cpu", torch.get_num_threads()) is None
    assert denied_paths
    assert plan.store.has(job.key)
