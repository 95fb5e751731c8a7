"""Time `harness predict audioset_strong` against PretrainedSED's inference.py on one file.

    python benchmarks/audioset_strong_speed.py PRETRAINED_SED_DIRECTORY AUDIO_FILE

The directory is a clone of github.com/fschmid56/PretrainedSED with its requirements installed, and
with frame_mn10_strong_1.pt in its resources/. Both commands use one detection threshold.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

# Its command line accepts only the default of three thresholds.
REFERENCE_PROGRAM = """
import argparse, sys, inference
inference.sound_event_detection(argparse.Namespace(
    model_name="frame_mn10", audio_file=sys.argv[1], detection_thresholds=(0.2,), median_window=9,
    cuda=False))
"""


def get_child_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference_directory", type=Path)
    parser.add_argument("audio_file", type=Path)
    arguments = parser.parse_args()
    commands = {
        "harness": ["-m", "harness", "predict", "audioset_strong", "--device", "cpu"],
        "PretrainedSED": ["-c", REFERENCE_PROGRAM],
    }
    for name, command in commands.items():
        start_time, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
        subprocess.run(
            [sys.executable, *command, arguments.audio_file.resolve()],
            cwd=arguments.reference_directory,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        cpu_seconds = get_child_cpu_seconds() - start_cpu_seconds
        print(f"{name}: {time.perf_counter() - start_time:.1f} s, {cpu_seconds:.1f} CPU seconds")


if __name__ == "__main__":
    main()
