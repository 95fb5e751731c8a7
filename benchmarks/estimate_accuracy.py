"""Run a command, and compare its estimates of the remaining time with the time that it took.

python benchmarks/estimate_accuracy.py run noisy_student_full --store EMPTY_DIRECTORY
"""

import atexit
import time

from harness.cli import main
from harness.experiment.progress import ProgressDisplay

samples = []


def record_estimates(method):
    def wrapper(display, *arguments):
        method(display, *arguments)
        elapsed = time.monotonic() - display.start_time
        if not samples or elapsed - samples[-1][0] > 0.5:
            samples.append((elapsed, display.estimator.estimate()))

    return wrapper


def print_comparison():
    total = samples[-1][0]
    for fraction in (0.1, 0.25, 0.5, 0.75, 0.9):
        elapsed, estimate = next(sample for sample in samples if sample[0] >= fraction * total)
        text = "no estimate" if estimate is None else f"estimated {estimate:.0f} s"
        print(f"After {elapsed:.0f} s: {text}, actually {total - elapsed:.0f} s left")


if __name__ == "__main__":
    ProgressDisplay.update_job = record_estimates(ProgressDisplay.update_job)
    ProgressDisplay.end_job = record_estimates(ProgressDisplay.end_job)
    atexit.register(print_comparison)
    main()
