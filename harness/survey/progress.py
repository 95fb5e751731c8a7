"""The progress of `predict`: a bar on a terminal, and otherwise a line now and then."""

import time
from collections.abc import Hashable, Mapping

from rich.progress import BarColumn, Progress, TextColumn

from harness.formatting import create_console, format_duration

LINE_INTERVAL_SECONDS = 30.0
BAR_INTERVAL_SECONDS = 0.2


class AudioProgress:
    """Sums the progress of jobs, which have `byte_counts` of audio. It is also a `JobListener`."""

    def __init__(self, byte_counts: Mapping[Hashable, int]) -> None:
        self.byte_counts, self.console = byte_counts, create_console()
        self.fractions: dict[Hashable, float] = {}
        self.total_seconds: dict[Hashable, float] = {}
        self.bar = Progress(
            BarColumn(30),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            transient=True,
            disable=not self.console.is_terminal,
        )
        self.task = self.bar.add_task("starting", total=1)
        self.start_time = self.display_time = time.monotonic()

    def start_job(self, job: Hashable) -> None:
        pass

    def update_job(self, job: Hashable, completed: float, total: float, status: str = "") -> None:
        """`completed` and `total` are the job's seconds of audio."""
        self.fractions[job], self.total_seconds[job] = min(completed / (total or 1), 1), total
        interval = BAR_INTERVAL_SECONDS if self.console.is_terminal else LINE_INTERVAL_SECONDS
        if time.monotonic() - self.display_time >= interval:
            self.display_time = time.monotonic()
            self._display()

    def end_job(self, job: Hashable, has_failed: bool) -> None:
        self.fractions[job] = 1.0

    def _display(self) -> None:
        total_bytes = sum(self.byte_counts.values())
        done_bytes = sum(self.byte_counts[job] * done for job, done in self.fractions.items())
        measured_bytes = sum(self.byte_counts[job] for job in self.total_seconds)
        if not (done_bytes and measured_bytes):
            return
        fraction = done_bytes / total_bytes
        hours = sum(self.total_seconds.values()) * total_bytes / measured_bytes / 3600
        remaining = format_duration((time.monotonic() - self.start_time) * (1 / fraction - 1))
        text = f"{fraction * hours:.1f} of about {hours:.1f} h of audio; about {remaining} left"
        self.bar.update(self.task, completed=fraction, description=text)
        if not self.console.is_terminal:
            self.console.print(text)
