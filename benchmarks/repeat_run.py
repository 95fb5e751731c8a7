"""Time `harness run` when every job is cached. The first, untimed run fills the store.

Usage: python benchmarks/repeat_run.py RECIPE [options of `harness run`]
"""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

REPEAT_COUNT = 3


def measure_seconds(command):
    """Return the wall-clock and the CPU seconds of `command`."""
    start_time, start_times = time.perf_counter(), os.times()
    subprocess.run(command, check=True, capture_output=True)
    times = os.times()
    cpu_seconds = times.children_user - start_times.children_user
    cpu_seconds += times.children_system - start_times.children_system
    return time.perf_counter() - start_time, cpu_seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "harness", "run", *sys.argv[1:], "--out", directory]
        subprocess.run(command, check=True)
        wall_seconds, cpu_seconds = zip(
            *(measure_seconds(command) for _ in range(REPEAT_COUNT)), strict=True
        )
    print(f"Repeated run: {median(wall_seconds):.2f} s, with {median(cpu_seconds):.2f} s of CPU")
