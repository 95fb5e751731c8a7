"""Read the labels and outputs that `score` and `compare` are given."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness import scoring, tables
from harness.errors import HarnessError, format_truncated_list
from harness.inference.operating_points import Threshold, expand_threshold
from harness.scoring import Events, FrameScores, Output, Truth
from harness.scoring.alignment import UNIT_ERROR_RATIO
from harness.scoring.files.output_files import detect_output_kind
from harness.scoring.ground_truth import UNKNOWN_MARGIN_SECONDS
from harness.scoring.spans import find_unreviewed
from harness.scoring.statistics.comparison import System
from harness.storage.files import AnyPath
from harness.tables.names import get_spelling_key
from harness.tables.parsing.limits import MAX_SECONDS

_MIN_GROUP_COUNT = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TruthFiles:
    """The values of `--truth`, and of the options that say how to read it."""

    path: AnyPath
    durations: AnyPath | None = None
    group_by: str | None = None
    classes: Sequence[str] | None = None
    label_column: str | None = None
    ignore_columns: Sequence[str] = ()

    def read(self, known_clips: Sequence[str] = ()) -> "OutputReader":
        """Read the labels. `known_clips` helps to name the clip of a file without clip names."""
        seconds = None if self.durations is None else tables.read_durations(self.durations)
        columns = {"label": self.label_column} if self.label_column else {}
        options = tables.LabelOptions(columns, ignore_columns=self.ignore_columns)
        labels = tables.read_labels(self.path, options, known_clips or list(seconds or ()))
        groups = self._read_groups()
        if labels.events is None:
            truth = Truth.from_tags(labels.tags or {}, None, groups, labels.annotated)
            truth = truth.replace(durations=seconds)
        else:
            truth = Truth(labels.events, seconds, groups, labels.annotated, labels.unknown)
            labels.events.check_onsets(truth.seconds)
            _check_duration_unit(truth)
            truth = _mask_unreviewed(truth, labels)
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
            logger.warning(note)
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

    def read_output(self, path: AnyPath) -> Output:
        """Read detections, operating points or frame scores, whichever `path` contains."""
        kind = detect_output_kind(path)
        if kind == "events":
            return Output(events=self.read_events(path))
        if kind == "operating_points":
            return Output(operating_points=scoring.read_operating_points(path))
        return self.read_scores(path)

    def read_events(self, path: AnyPath) -> Events:
        detections = tables.read_detections(path, clips=self.truth.clips)
        for note in detections.notes:
            logger.warning(note)
        events = detections.events
        if events is None and self.truth.has_times:
            raise HarnessError(f"{path} has only tags, but the labels have event times.")
        if events is None:
            events = Truth.from_tags(detections.tags or {}).events
        if self._is_single_pair(events.clips, detections.names_clips):
            return replace(events, clips=self.truth.clips)
        return events

    def read_scores(self, directory: AnyPath) -> Output:
        """Read frame scores, with the thresholds that `predict` recorded beside them."""
        scores = scoring.read_scores(directory)
        if self._is_single_pair(scores.clips, names_clips=True):
            scores = FrameScores(self.truth.clips, scores.classes, scores.values, scores.boundaries)
        return Output(scores, scoring.read_thresholds(directory, scores.classes))

    def _is_single_pair(self, clips: Sequence[str], names_clips: bool) -> bool:
        is_named = names_clips and self.truth_names_clips
        return len(clips) == len(self.truth.clips) == 1 and not is_named


def align_system(system: System, keep_overlaps: bool, threshold: Threshold | None = None) -> System:
    """Return `system` aligned, with `threshold` applied and, if requested, its labels unmerged."""
    aligned = []
    for truth, output in system:
        if keep_overlaps:
            if truth.merges and len(truth.unmerged_events) == len(truth.events):
                raise HarnessError(
                    "--keep-overlaps: this run saved only the merged labels. "
                    "Use `harness score MODEL --data DATA --keep-overlaps`."
                )
            truth = truth.replace(merge_overlaps=False)
        if output.scores is not None:
            values = dict(zip(output.scores.classes, output.thresholds, strict=True))
            values |= expand_threshold(threshold, output.scores.classes)
            thresholds = list(values.values())
            output = Output(output.scores, thresholds, output.given_events, output.given_points)
        aligned.append(scoring.align_output(truth, output))
    return aligned


def _check_duration_unit(truth: Truth) -> None:
    """Reject durations beside which every event lies in the first 1/500 of its clip."""
    events = truth.events
    is_early = events.offset * UNIT_ERROR_RATIO < truth.seconds[events.clip]
    if truth.durations and len(events) > 1 and is_early.all():
        raise HarnessError(
            f"The durations are up to {truth.seconds.max():g}, but no label ends after "
            f"{events.offset.max():g}. Both must be in seconds. If the durations are in "
            "milliseconds, name their column `duration (ms)`."
        )


def _mask_unreviewed(truth: Truth, labels: tables.Labels) -> Truth:
    """Return `truth` with only the rows that have a verdict, in the clips that were reviewed."""
    if labels.rejected is None:
        return truth
    unknown, annotated = labels.unknown.group_by_clip(), dict(truth.annotated)
    rows_by_clip = Events.concatenate([truth.events, labels.rejected]).group_by_clip()
    for clip in labels.rejected.clips:
        rows = rows_by_clip[clip]
        annotated[clip] = tuple({row.event_label for row in rows})
        unknown[clip] = find_unreviewed(rows, MAX_SECONDS - 1, UNKNOWN_MARGIN_SECONDS)
    classes = list(dict.fromkeys([*truth.classes, *labels.rejected.classes]))
    return truth.with_classes(classes).replace(
        annotated=annotated, unknown=Events.from_clips(unknown)
    )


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
