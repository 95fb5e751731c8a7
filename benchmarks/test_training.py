"""The time of a full-size training step, as the extra time of a higher --max-steps."""

import json
import statistics
from pathlib import Path

import pytest

from benchmarks.measuring import report_metrics, run_harness, run_python

BENCHMARKS_DIRECTORY = Path(__file__).parent
# The recipe, and how many times as fast as plain PyTorch it must be on a CPU.
WORKLOADS = {
    "crnn_mean_teacher": ("baseline", 8),
    "rcrnn_student": (BENCHMARKS_DIRECTORY / "student_step.yaml", 8),
}
GPU_TARGET = 5


def time_plain_step(workload, device, *options):
    steps = 2 if device == "cpu" else 100
    cost = run_python(
        BENCHMARKS_DIRECTORY / "plain.py", workload, "--steps", steps, "--device", device, *options
    )
    return json.loads(cost.output.splitlines()[-1])["seconds_per_step"]


@pytest.mark.parametrize("workload", WORKLOADS)
def test_step(benchmark, clips, device, tmp_path, workload):
    recipe, target = WORKLOADS[workload]
    extra_steps = 20 if device == "cpu" else 1000

    def run_training(steps):
        options = ["--scale", "paper", "--max-steps", steps, "--device", device, "--overwrite"]
        return run_harness("run", recipe, "--data", clips, "--out", tmp_path, *options)

    run_training(1)  # extracts the features, and compiles the kernels
    short = run_training(2)
    long = benchmark.pedantic(run_training, [2 + extra_steps], rounds=1)
    step, plain = (long.seconds - short.seconds) / extra_steps, time_plain_step(workload, device)
    metrics = {"seconds": step, "plain": plain, "ratio": plain / step, "peak_gb": long.peak_gb}
    if (workload, device) == ("crnn_mean_teacher", "cpu"):
        metrics["ratio_to_tuned"] = time_plain_step(workload, device, "--tuned-allocator") / step
    report_metrics(benchmark, **metrics)
    assert plain / step >= (target if device == "cpu" else GPU_TARGET)


def test_sweep_of_25_students(benchmark, clips, device, tmp_path):
    if device == "cpu":
        pytest.skip("concurrent jobs are only faster on a GPU")
    sweep = "stages.student.sweep={fold: [0, 1, 2, 3, 4], loss.beta: [0, 0.3, 0.5, 0.7, 0.9]}"
    options = ["--scale", "paper", "--max-steps", 500, "--jobs", 4, "--set", sweep]
    arguments = [
        "run",
        BENCHMARKS_DIRECTORY / "student_step.yaml",
        "--data",
        clips,
        "--out",
        tmp_path,
        *options,
    ]
    step = benchmark.pedantic(run_harness, arguments, rounds=1).seconds / (25 * 500)
    plain = time_plain_step("rcrnn_student", device)
    table_2_hours = (2 * 200 + 54 * 50) * 118 * step / 3600
    report_metrics(benchmark, seconds=step, ratio=plain / step, table_2_hours=table_2_hours)
    assert plain / step >= GPU_TARGET


def test_help(benchmark):
    runs = benchmark.pedantic(lambda: [run_harness("--help") for _ in range(10)], rounds=1)
    seconds = statistics.median(run.seconds for run in runs)
    report_metrics(benchmark, seconds=seconds)
    assert seconds < 0.3
