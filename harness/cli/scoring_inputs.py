"""Read the labels and outputs that `score` and `compare` are given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness import scoring, tables
from harness.cli.scoring_options import print_note
from harness.errors import HarnessError, format_suggestion, format_truncated_list
from harness.scoring import Events, FrameScores, Output, Truth
from harness.scoring.files.output_files import detect_output_kind
from harness.scoring.statistics.comparison import System
from harness.tables.names import get_spelling_key

_MIN_GROUP_COUNT = 10


@dataclass(frozen=True)
class TruthFiles:
    """The values of `--truth`, `--durations`, `--group-by`, `--class` and `--label-column`."""

    path: Path
    durations: Path | None = None
    group_by: str | None = None
    classes: Sequence[str] | None = None
    label_column: str | None = None

    def read(self, known_clips: Sequence[str] = ()) -> "OutputReader":
        """Read the labels. `known_clips` helps to name the clip of a file without clip names."""
        seconds = None if self.durations is None else tables.read_durations(self.durations)
        options = tables.LabelOptions({"label": self.label_column} if self.label_column else {})
        labels = tables.read_labels(self.path, options, known_clips or list(seconds or ()))
        groups = self._read_groups()
        if labels.events is None:
            truth = Truth.from_tags(labels.tags or {}, None, groups, labels.annotated)
            truth = truth.replace(durations=seconds)
        else:
            truth = Truth(labels.events, seconds, groups, labels.annotated, labels.unknown)
            labels.events.check_onsets(truth.seconds)
        if not len(truth.events):
            raise HarnessError(f"{self.path} has no events, so there is nothing to score against.")

        notes = [*labels.notes, *_list_label_warnings(truth)]
        if labels.is_model_output:
            notes.append(f"--truth {self.path} looks like a model's output, not like labels.")
        if seconds and len(seconds) > len(truth.clips):
            notes.append(
                f"{len(seconds) - len(truth.clips)} clips of {self.durations} are not in the "
                "labels, and do not count. A clip without events needs a row with only its "
                "filename, or an empty annotation file."
            )
        for note in notes:
            print_note(note)
        classes = list(dict.fromkeys([*truth.classes, *(self.classes or ())]))
        return OutputReader(truth.with_classes(classes), labels.names_clips)

    def _read_groups(self) -> dict[str, str] | None:
        if self.group_by is None:
            return None
        if self.durations and tables.has_column(self.durations, self.group_by):
            return tables.read_groups(self.durations, self.group_by)
        return tables.read_groups(self.path, self.group_by)


@dataclass(frozen=True)
class OutputReader:
    """Reads outputs that are to be scored against `truth`.

    If both sides have one clip, and either takes its name from a file name, they are paired.
    """

    truth: Truth
    truth_names_clips: bool = True

    def read_output(self, path: Path) -> Output:
        """Read detections, operating points or frame scores, whichever `path` contains."""
        kind = detect_output_kind(path)
        if kind == "events":
            return Output(events=self.read_events(path))
        if kind == "operating_points":
            return Output(operating_points=scoring.read_operating_points(path))
        return self.read_scores(path)

    def read_events(self, path: Path) -> Events:
        detections = tables.read_detections(path, clips=self.truth.clips)
        for note in detections.notes:
            print_note(note)
        events = detections.events
        if events is None and self.truth.has_times:
            raise HarnessError(f"{path} has only tags, but the labels have event times.")
        if events is None:
            events = Truth.from_tags(detections.tags or {}).events
        if self._is_single_pair(events.clips, detections.names_clips):
            return replace(events, clips=self.truth.clips)
        return events

    def read_scores(self, directory: Path) -> Output:
        """Read frame scores, with the thresholds that `predict` recorded beside them."""
        scores = scoring.read_scores(directory)
        if self._is_single_pair(scores.clips, names_clips=True):
            scores = FrameScores(self.truth.clips, scores.classes, scores.values, scores.boundaries)
        return Output(scores, scoring.read_thresholds(directory, scores.classes))

    def _is_single_pair(self, clips: Sequence[str], names_clips: bool) -> bool:
        is_named = names_clips and self.truth_names_clips
        return len(clips) == len(self.truth.clips) == 1 and not is_named


def apply_overlap_option(system: System, keep_overlaps: bool) -> System:
    """Return `system` with its overlapping labels unmerged if `keep_overlaps` is set."""
    if not keep_overlaps:
        return system
    if any(truth.is_premerged for truth, _ in system):
        raise HarnessError(
            "--keep-overlaps: this run was saved by release 0.1.0, which kept only the merged "
            "labels. Use `harness score MODEL --data DATA --keep-overlaps`."
        )
    return [(truth.replace(merge_overlaps=False), output) for truth, output in system]


def apply_thresholds(output: Output, texts: Sequence[str] | None) -> Output:
    """Return `output` with the thresholds of `--threshold [CLASS=]NUMBER` in place of its own."""
    if not texts or output.scores is None:
        return output
    classes, overrides = output.scores.classes, {}
    for text in texts:
        name, _, number = text.rpartition("=")
        if name and name not in classes:
            suggestion = format_suggestion(name, classes)
            raise HarnessError(f"--threshold {text}: no class '{name}'. {suggestion}")
        try:
            overrides[name] = float(number)
        except ValueError:
            raise HarnessError(f"--threshold {text}: '{number}' is not a number.") from None
    defaults = np.full(len(classes), overrides[""]) if "" in overrides else output.thresholds
    thresholds = [overrides.get(name, defaults[index]) for index, name in enumerate(classes)]
    return Output(output.scores, thresholds, output.given_events, output.given_points)


def _list_label_warnings(truth: Truth) -> list[str]:
    warnings = []
    key_counts = Counter(map(get_spelling_key, truth.classes))
    similar = [repr(name) for name in truth.classes if key_counts[get_spelling_key(name)] > 1]
    if similar:
        warnings.append(
            "These names differ only in case or separators, but count as different classes: "
            f"{format_truncated_list(similar)}."
        )
    group_count = len(set((truth.groups or {}).values()))
    if 0 < group_count < _MIN_GROUP_COUNT:
        warnings.append(f"Intervals from so few groups ({group_count}) are too narrow.")
    return warnings
