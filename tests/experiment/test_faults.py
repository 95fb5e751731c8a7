import signal
import subprocess
import sys

import pytest

from tests.faults import FaultInjector, inject_faults, wait_for_process_group_exit


def test_run_output_is_unchanged_by_kills_and_full_disk(tmp_path):
    assert inject_faults(tmp_path, kills=4, full_disks=1) >= 1


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_workers_exit_with_parent(tmp_path, signal_number):
    process = FaultInjector(tmp_path, jobs=2).start_run(tmp_path)
    next(line for line in process.stderr if line.startswith("[2/"))
    assert not wait_for_process_group_exit(process.pid, timeout=0.05)
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate()[1]
    assert wait_for_process_group_exit(process.pid)


INTERRUPTED_IN_A_FINALISER = """
import signal, time
from harness import cli

class Closing:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

@cli.app.command()
def work():
    Closing()
    time.sleep(30)

cli.main()
"""


def test_cli_exits_on_interrupt_in_finalizer():
    command = [sys.executable, "-c", INTERRUPTED_IN_A_FINALISER, "work"]
    completed_process = subprocess.run(command, capture_output=True, text=True)
    assert (completed_process.returncode, completed_process.stderr) == (130, "")
