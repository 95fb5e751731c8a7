"""Runs a detector over recordings, and appends each one's results to a journal's log."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from harness.audio import Audio, AudioError, AudioFile, percent_encode_filename
from harness.audio.reader import get_file_version
from harness.audio.start_times import parse_metadata_start, read_recorder_metadata
from harness.inference.base import BaseDetector, WindowOutput
from harness.inference.detections import detect_events
from harness.inference.operating_points import OperatingPoint
from harness.scoring import FrameScores, write_score_file
from harness.storage.hashing import hash_file, hash_json
from harness.storage.provenance import OutputGuard
from harness.survey.destinations import replace_suffix
from harness.survey.identity import hash_excerpts, hash_head
from harness.survey.journal import Entry, append_record
from harness.survey.measurements import measure_event
from harness.tables import Event

AudioProgressCallback = Callable[[float, float], None]
"""Receives the seconds of audio that are done, and an estimate of the total."""


class ExtraOutput(NamedTuple):
    """The directory of `--scores`, whose suffix is `.tsv`, or of `--plot`."""

    directory: Path
    suffix: str

    @property
    def key(self) -> str:
        return str(self.directory / self.suffix)

    def get_path(self, name: str, suffix: str | None = None) -> Path:
        return self.directory / replace_suffix(name, suffix or self.suffix)


@dataclass(frozen=True, kw_only=True)
class PredictionSettings:
    """All that a worker needs besides the detector and its recordings."""

    model_hash: str
    point: OperatingPoint
    channel: int | None
    measure: bool
    scores: ExtraOutput | None
    plots: ExtraOutput | None
    overwrite: bool

    @property
    def key(self) -> str:
        """A hash of all that a recording's events depend on, except the recording."""
        return hash_json([self.model_hash, self.point.thresholds, self.channel])

    @property
    def extra_outputs(self) -> list[ExtraOutput]:
        return [output for output in (self.scores, self.plots) if output]

    def get_recording_key(self, path: Path) -> str:
        """Return the command key of the frame scores and plots of the recording at `path`."""
        return hash_json([self.key, str(path)])

    def is_complete(self, entry: Entry) -> bool:
        """Return whether `entry` has the measurements, frame scores and plots that are asked."""
        for output in self.extra_outputs:
            suffixes = entry.extra_files.get(output.key)
            if not suffixes or not all(output.get_path(entry.name, s).exists() for s in suffixes):
                return False
        return entry.is_measured or not self.measure


@dataclass
class RecordingProcessor:
    detector: BaseDetector
    settings: PredictionSettings
    files: Mapping[str, Path]
    log_path: Path
    report_progress: AudioProgressCallback
    _opened: dict[int, tuple[Entry, AudioFile]] = field(default_factory=dict)
    """The recordings in progress. One that fails is removed."""

    def run(self) -> None:
        self._names, self._guard = list(self.files), OutputGuard(self.settings.overwrite)
        with TemporaryDirectory(dir=self.log_path.parent) as staging:
            self._staging = Path(staging)
            windows = self.detector.predict_windows(self._open_recordings(), self._record_error)
            on_scores = self._append_scores if self.settings.scores else None
            for index, events in detect_events(
                self.detector, self.settings.point, self._track_progress(windows), on_scores
            ):
                if index in self._opened:
                    self._attempt(index, partial(self._finish_recording, index, events))

    def _attempt(self, index: int, action: Callable[[], None]) -> None:
        try:
            action()
        except AudioError as error:
            self._record_error(index, error)

    def _record_error(self, index: int, error: AudioError) -> None:
        self._opened.pop(index, None)
        append_record(self.log_path, {"name": self._names[index], "notes": [], "error": str(error)})

    def _open_recordings(self) -> Iterator[tuple[int, Audio]]:
        for index in range(len(self._names)):
            self._attempt(index, partial(self._open_recording, index))
            if index in self._opened:
                yield index, self._opened[index][1]

    def _open_recording(self, index: int) -> None:
        name = self._names[index]
        path = self.files[name]
        try:
            version = get_file_version(path)  # first, so that a later change is noticed
            audio = AudioFile.open(path, self.settings.channel)
            metadata = read_recorder_metadata(path)
            content_hash, head_hash = hash_file(path), hash_head(path)
        except OSError as error:
            message = f"{percent_encode_filename(path)} cannot be read: {error.strerror}."
            raise AudioError(message) from None
        start = parse_metadata_start(metadata)
        entry = Entry(
            name,
            path=str(path),
            version=list(version),
            size=version.size,
            content_hash=content_hash,
            head_hash=head_hash,
            excerpt_hash=hash_excerpts(path, audio.duration),
            metadata_start=start.isoformat() if start else None,
            duration=audio.duration,
            sample_rate=audio.sample_rate,
            is_measured=self.settings.measure,
        )
        self._opened[index] = entry, audio

    def _track_progress(self, windows: Iterable[WindowOutput]) -> Iterator[WindowOutput]:
        """Estimate the total duration from file sizes, since measuring a file may decode it."""
        sizes = [get_file_size(path) for path in self.files.values()]
        total_bytes, grid = sum(sizes), self.detector.grid
        current_index, started_bytes, started_seconds, done_seconds = -1, 0, 0.0, 0.0
        for window in windows:
            if window.recording_index != current_index:
                current_index, done_seconds = window.recording_index, started_seconds
                started_bytes += sizes[current_index]
                started_seconds += window.duration
            done_seconds = min(done_seconds + grid.window_hop * grid.frame_seconds, started_seconds)
            self.report_progress(done_seconds, started_seconds * total_bytes / (started_bytes or 1))
            yield window

    def _append_scores(self, index: int, scores: FrameScores) -> None:
        block_path, path = self._staging / "block", self._staging / f"{index}.tsv"
        write_score_file(block_path, scores.classes, scores.frames[:0], [0])
        header_size = block_path.stat().st_size if path.exists() else 0
        write_score_file(block_path, scores.classes, scores.frames, scores.boundaries[0])
        with block_path.open("rb") as block, path.open("ab") as file:
            block.seek(header_size)
            shutil.copyfileobj(block, file)

    def _finish_recording(self, index: int, events: list[Event]) -> None:
        entry, audio = self._opened.pop(index)
        entry.events = [[*event, event.confidence] for event in events]
        if self.settings.measure:
            for row in entry.events:
                row += measure_event(audio, entry.sample_rate, row[0], row[1])
        if self.settings.scores:
            self._publish(entry, self.settings.scores, [self._staging / f"{index}.tsv"])
        if self.settings.plots:
            from harness.report.spectrograms import plot_recording  # imports Matplotlib

            stem = self._staging / "plot"
            plot_recording(audio, entry.name, events, self.detector, stem)
            self._publish(entry, self.settings.plots, sorted(self._staging.glob("plot.*")))
        record = {"name": entry.name, "notes": audio.notes, "entry": vars(entry)}
        append_record(self.log_path, record)

    def _publish(self, entry: Entry, output: ExtraOutput, staged_paths: list[Path]) -> None:
        """Move `staged_paths` to `output`, with the recording's name and their own suffixes."""
        suffixes = ["".join(path.suffixes) for path in staged_paths]
        key = self.settings.get_recording_key(Path(entry.path))
        for path, suffix in zip(staged_paths, suffixes, strict=True):
            with self._guard.write(output.get_path(entry.name, suffix), key) as temporary:
                shutil.move(path, temporary)
        entry.extra_files[output.key] = suffixes


def get_file_size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
