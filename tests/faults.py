"""Kill a run and fill its disk at random moments, then compare its output with a fault-free run.

    python -m tests.faults --kills 50 --full-disks 10

A limit on file size stands in for the full disk: writes fail part-way, as they do then.
With `--mount`, as root, the store and the results are on a small tmpfs that really fills.
"""

import argparse
import json
import os
import random
import resource
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests import tiny

SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
FAULTS_PER_RUN = 10


def read_run_output(output_directory):
    models = {
        path.relative_to(output_directory): path.read_bytes()
        for path in output_directory.glob("models/*/*")
    }
    return json.loads((output_directory / "results.json").read_text())["rows"], models


def wait_for_process_group_exit(group_id, timeout=10):
    """Return whether all processes of `group_id` exit within `timeout` seconds (zombies count)."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        listing = subprocess.run(["ps", "-eo", "pgid=,stat="], capture_output=True, text=True)
        states = [line.split() for line in listing.stdout.splitlines()]
        if all(pgid != str(group_id) or state.startswith("Z") for pgid, state in states):
            return True
        time.sleep(0.1)
    return False


class FaultInjector:
    def __init__(self, directory, jobs=1):
        self.recipe, self.data = tiny.write_recipe(directory), tiny.write_data(directory / "data")
        self.jobs = jobs

    def start_run(self, directory, file_limit=None):
        def configure_child():
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it
            if file_limit:
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))

        options = ["--data", self.data, "--scale", "demo", "--device", "cpu", "--jobs", self.jobs]
        options += ["--store", directory / "store", "--out", directory / "out"]
        return subprocess.Popen(
            tiny.build_command("run", self.recipe, *options),
            env=os.environ | {"HARNESS_CHECKPOINT_SECONDS": "0.05"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=configure_child,
        )

    def run_to_completion(self, directory):
        process = self.start_run(directory)
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return read_run_output(directory / "out")

    def kill_run(self, directory, rng):
        """Returns whether the signal came before the run's end."""
        process = self.start_run(directory)
        next(line for line in process.stderr if "jobs to run" in line)
        for _ in range(rng.randrange(3)):
            process.stderr.readline()
        time.sleep(rng.uniform(0, 0.4))
        process.send_signal(rng.choice(SIGNALS))
        _, stderr = process.communicate()
        assert "Traceback" not in stderr, stderr
        assert wait_for_process_group_exit(process.pid)
        return process.returncode != 0

    def fill_disk(self, directory, rng, mounted):
        """Returns whether the run met the full disk."""
        free_bytes = rng.randrange(4_000, 150_000)
        filler = directory / "filler"
        if mounted:
            free = os.statvfs(directory)
            filler.write_bytes(bytes(max(0, free.f_bavail * free.f_frsize - 2 * free_bytes)))
        process = self.start_run(directory, None if mounted else free_bytes // 3)
        _, stderr = process.communicate()
        filler.unlink(missing_ok=True)
        assert "Traceback" not in stderr, stderr
        assert process.returncode == 0 or "is full" in stderr or "too large" in stderr, stderr
        assert not (directory / "out" / ".harness-draft").exists()
        return process.returncode != 0


@contextmanager
def create_scratch_directory(parent, mount):
    directory = Path(tempfile.mkdtemp(dir=parent))
    if mount:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", directory], check=True)
    try:
        yield directory
    finally:
        if mount:
            subprocess.run(["umount", directory], check=True)


def inject_faults(directory, kills, full_disks, seed=0, jobs=1, mount=False):
    """Return the number of runs with faults. Each must give the output of a fault-free run."""
    rng, injector = random.Random(seed), FaultInjector(directory, jobs)
    expected = injector.run_to_completion(directory / "reference")
    faults = ["kill"] * kills + ["disk"] * full_disks
    rng.shuffle(faults)
    run_count = 0
    while faults:
        with create_scratch_directory(directory, mount) as scratch_directory:
            for _ in range(min(FAULTS_PER_RUN, len(faults))):
                is_kill = faults[-1] == "kill"
                if not (
                    injector.kill_run(scratch_directory, rng)
                    if is_kill
                    else injector.fill_disk(scratch_directory, rng, mount)
                ):
                    break
                faults.pop()
            assert injector.run_to_completion(scratch_directory) == expected
        run_count += 1
    return run_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"kills": 50, "full-disks": 10, "seed": 0, "jobs": 1}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--mount", action="store_true")
    with tempfile.TemporaryDirectory() as temporary:
        total = inject_faults(Path(temporary), **vars(parser.parse_args()))
    print(f"All {total} runs with faults gave the fault-free run's table and weights.")
