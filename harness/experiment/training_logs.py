"""Copy the metrics logs of training jobs from the store to the output directory as they grow.

Jobs write only to the store, as Slurm nodes may have no access to the output directory.
"""

import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from harness.experiment.jobs.base import Job
from harness.experiment.jobs.train import METRICS_FILENAME, TrainJob
from harness.experiment.output_directory import OutputDirectory
from harness.experiment.store import Store
from harness.training.metrics_log import MetricsRow, parse_metrics

LOGS_DIRECTORY = "logs"
EVENTS_FILENAME = "events.out.tfevents.harness"
SYNC_INTERVAL_SECONDS = 2.0
MAX_NAME_LENGTH = 80


class TrainingLogs:
    """A `JobListener` that keeps one CSV file, and one TensorBoard run, per training job."""

    def __init__(self, jobs: Sequence[Job], store: Store, directory: OutputDirectory) -> None:
        self.store = store
        self.mirrors: dict[Job, _LogMirror] = {}
        names = _assign_log_names([job for job in jobs if isinstance(job, TrainJob)])
        reserved_names = []
        for job, name in names.items():
            csv_name = f"{LOGS_DIRECTORY}/{name}.csv"
            events_name = f"{LOGS_DIRECTORY}/tensorboard/{name}/{EVENTS_FILENAME}"
            reserved_names += [csv_name, events_name]
            self.mirrors[job] = _LogMirror(directory.path / csv_name, directory.path / events_name)
        directory.reserve_logs(reserved_names)
        for job in self.mirrors:  # cached and interrupted jobs already have a log
            self._sync(job)

    def start_job(self, job: Job) -> None:
        pass

    def update_job(self, job: Job, completed: int, total: int, status: str) -> None:
        mirror = self.mirrors.get(job)
        if mirror and time.monotonic() - mirror.sync_time > SYNC_INTERVAL_SECONDS:
            self._sync(job)

    def end_job(self, job: Job, has_failed: bool) -> None:
        self._sync(job)

    def _sync(self, job: Job) -> None:
        """Copy what the store holds of the log of `job`, whether it is finished or not."""
        if job not in self.mirrors:
            return
        # A missing log, or a copy that a spreadsheet has locked, must not stop the training.
        with suppress(FileNotFoundError, PermissionError):
            is_finished = self.store.path(job.key).exists()
            directory = (
                self.store.path(job.key) if is_finished else self.store.get_work_directory(job.key)
            )
            self.mirrors[job].sync((directory / METRICS_FILENAME).read_bytes())


def _assign_log_names(jobs: Sequence[Job]) -> dict[Job, str]:
    """Return file names that are safe and distinct on every file system."""
    names = {
        job: "-".join(re.findall(r"\w+(?:[.=]\w+)*", job.display_name.lower(), re.ASCII))
        for job in jobs
    }
    names = {job: name[:MAX_NAME_LENGTH] for job, name in names.items()}
    counts = Counter(names.values())
    return {
        job: name if name and counts[name] == 1 else f"{name}-{job.key}".lstrip("-")
        for job, name in names.items()
    }


class _LogMirror:
    def __init__(self, csv_path: Path, events_path: Path) -> None:
        self.csv_path, self.events_path = csv_path, events_path
        self.sync_time = -SYNC_INTERVAL_SECONDS
        self.event_row_count = 0

    def sync(self, content: bytes) -> None:
        self.sync_time = time.monotonic()
        content = content[: content.rfind(b"\n") + 1]  # the job may be writing the last row
        if not content:
            return
        self.csv_path.parent.mkdir(exist_ok=True)
        previous_content = self.csv_path.read_bytes() if self.csv_path.exists() else b""
        # Append where possible, so that `tail -f` shows each row once.
        offset = len(previous_content) if content.startswith(previous_content) else 0
        with self.csv_path.open("ab" if offset else "wb") as file:
            file.write(content[offset:])
        is_current = content == previous_content and self.events_path.exists()
        if not is_current and find_spec("tensorboard"):
            header, *lines = content.decode().splitlines()
            rows = parse_metrics([header, *lines[self.event_row_count :]])
            _write_events(self.events_path, rows, append=self.event_row_count > 0)
            self.event_row_count += len(rows)


def _write_events(path: Path, rows: Sequence[MetricsRow], append: bool) -> None:
    """Write TensorBoard scalars. `SummaryWriter` cannot, as it picks a new file name each time."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab" if append else "wb") as file:
        writer = RecordWriter(file)
        for row in rows:
            values = [Summary.Value(tag=tag, simple_value=row[tag]) for tag in row if tag != "step"]
            event = Event(
                wall_time=time.time(), step=int(row["step"]), summary=Summary(value=values)
            )
            writer.write(event.SerializeToString())
