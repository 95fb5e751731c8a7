"""The files that `harness predict` writes: events, frame scores and plots."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from harness.errors import HarnessError
from harness.inference.base import BaseDetector
from harness.inference.operating_points import OperatingPoint
from harness.inference.outputs.writers import ANNOTATION_SUFFIXES, write_detections
from harness.scoring import THRESHOLDS_FILENAME, FrameScores, write_score_file, write_thresholds
from harness.storage.hashing import hash_json
from harness.storage.provenance import OutputGuard
from harness.tables import Event
from harness.tables.names import has_audio_suffix

PlotWriter = Callable[[Path, str, list[Event], BaseDetector, Path, int | None], None]
"""Takes an audio file, its name, its events, the detector, an output stem and the channel."""


def replace_suffix(name: str, suffix: str) -> str:
    """Return a name such as `site/a.wav` with `suffix` in place of its extension."""
    return f"{Path(name).with_suffix('').as_posix()}{suffix}"


@dataclass(frozen=True, kw_only=True)
class PredictionOutputs:
    """Writes each output through `guard`, with a command key that hashes what it depends on."""

    detector: BaseDetector
    point: OperatingPoint
    channel: int | None
    audio_arguments: Sequence[Path]
    files: Mapping[str, Path]
    """The audio files, by their names in the output."""
    output_format: str
    out: Path | None
    scores_directory: Path | None
    plot_directory: Path | None
    plot_writer: PlotWriter
    guard: OutputGuard

    @cached_property
    def settings_key(self) -> str:
        """A hash of all that a recording's results depend on, except the recording."""
        return hash_json([self.detector.content_hash, self.point.thresholds, self.channel])

    def check_paths(self) -> None:
        """Raise `HarnessError`, before any work, if an output path cannot be written."""
        if self.output_format in ANNOTATION_SUFFIXES:
            if len(self.files) > 1 and not self._is_out_directory:
                raise HarnessError(
                    f"The {self.output_format} format has one file per recording. "
                    "Give --out a directory."
                )
            if self.out and self._is_out_directory and self.out.is_file():
                raise HarnessError(
                    f"For the {self.output_format} format, --out must be a directory or end in "
                    f".txt; {self.out} is another file."
                )
        elif self.out and (self.out.is_dir() or has_audio_suffix(self.out.name)):
            raise HarnessError(f"--out must name a table, such as events.tsv; got {self.out}.")
        for directory in self.scores_directory, self.plot_directory:
            if directory and directory.exists() and not directory.is_dir():
                raise HarnessError(f"--scores and --plot take a directory; {directory} is a file.")
        planned = [self._get_events_target(name) for name in self.files]
        for directory, suffix in (self.scores_directory, ".tsv"), (self.plot_directory, ".png"):
            if directory:
                planned += [self._get_target(directory, name, suffix) for name in self.files]
        if self.scores_directory:
            planned.append((self.scores_directory / THRESHOLDS_FILENAME, self.settings_key))
        keys_by_path: dict[Path, str] = {}
        for path, key in dict.fromkeys(filter(None, planned)):
            if keys_by_path.setdefault(path.resolve(), key) != key:
                raise HarnessError(f"Two outputs would be written to {path}. Change --out.")
            self.guard.check_replaceable(path, key)

    def write_thresholds(self) -> None:
        """Save the thresholds beside the frame scores, where `harness score` reads them."""
        if self.scores_directory:
            with TemporaryDirectory() as staging:
                write_thresholds(Path(staging), self.point.thresholds)
                self._publish(Path(staging), self.scores_directory, self.settings_key)

    def write_recording(
        self, scores: FrameScores, index: int, detections: list[Event]
    ) -> list[Path]:
        """Write the requested frame scores and plots of clip `index`, and return their paths."""
        name, paths = scores.clips[index], []
        if self.scores_directory:
            path, key = self._get_target(self.scores_directory, name, ".tsv")
            with self.guard.write(path, key) as temporary:
                write_score_file(
                    temporary, scores.classes, scores.values[index], scores.boundaries[index]
                )
            paths.append(path)
        if self.plot_directory:
            stem, key = self._get_target(self.plot_directory, name, "")
            with TemporaryDirectory() as staging:
                staged_stem = Path(staging, stem.name)
                self.plot_writer(
                    self.files[name], name, detections, self.detector, staged_stem, self.channel
                )
                paths += self._publish(Path(staging), stem.parent, key)
        return paths

    def write_events(
        self, detections_by_name: Mapping[str, Sequence[Event]], fallback: TextIO | None
    ) -> None:
        """Write one table, or an annotation file per recording; without `out`, to `fallback`."""
        groups: dict[tuple[Path, str] | None, dict[str, Sequence[Event]]] = {}
        for name, detections in detections_by_name.items():
            groups.setdefault(self._get_events_target(name), {})[name] = detections
        for target, group in groups.items():
            if target is None:
                if fallback:
                    write_detections(fallback, group, self.output_format, self.detector)
                continue
            with (
                self.guard.write(*target) as temporary,
                temporary.open("w", encoding="utf-8", newline="") as stream,
            ):
                write_detections(stream, group, self.output_format, self.detector)

    @cached_property
    def _is_out_directory(self) -> bool:
        is_annotation = self.output_format in ANNOTATION_SUFFIXES
        return is_annotation and self.out is not None and self.out.suffix.lower() != ".txt"

    @cached_property
    def _table_key(self) -> str:
        arguments = sorted(str(path.resolve()) for path in self.audio_arguments)
        return hash_json([self.settings_key, self.output_format, arguments])

    def _get_events_target(self, name: str) -> tuple[Path, str] | None:
        """Return the path and command key of a recording's events, or None without `out`."""
        if self.out is None:
            return None
        if self._is_out_directory:
            return self._get_target(self.out, name, ANNOTATION_SUFFIXES[self.output_format])
        return self.out, self._table_key

    def _get_target(self, directory: Path, name: str, suffix: str) -> tuple[Path, str]:
        """Return the path and command key of an output that depends on one recording."""
        key = hash_json([self.settings_key, str(self.files[name].resolve())])
        return directory / replace_suffix(name, suffix), key

    def _publish(self, staging: Path, directory: Path, key: str) -> list[Path]:
        """Copy the files in `staging` to `directory`, through the guard."""
        paths = [directory / staged.name for staged in sorted(staging.iterdir())]
        for path in paths:
            with self.guard.write(path, key) as temporary:
                shutil.copyfile(staging / path.name, temporary)
        return paths
