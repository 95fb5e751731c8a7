"""A system's output on disk: detections, or a directory of frame scores or operating points."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from harness.errors import HarnessError, format_truncated_list
from harness.scoring.frame_scores import FrameScores, Thresholds
from harness.scoring.output import Output
from harness.storage.files import AnyPath, read_json, write_json
from harness.tables import Events, is_score_file, read_detections, read_events, read_score_file
from harness.tables.file_names import is_per_recording

THRESHOLDS_FILENAME = "thresholds.json"
DEFAULT_THRESHOLD = 0.5

_SUFFIXES = (".tsv", ".csv", ".txt")


def read_scores(folder: AnyPath) -> FrameScores:
    """Read a directory with one score file per clip. `site/a.tsv` holds the clip `site/a`."""
    files = _find_tables(folder, "**/*")
    classes: tuple[str, ...] = ()
    values, boundaries = [], []
    for file in files:
        names, scores, times = read_score_file(file)
        classes = classes or names
        if names != classes:
            differing = sorted(set(names) ^ set(classes))
            if differing:
                raise HarnessError(
                    f"{file} and {files[0]} have different classes: "
                    f"{format_truncated_list(differing)}."
                )
            scores = scores[:, [names.index(name) for name in classes]]
        values.append(scores)
        boundaries.append(times)
    clips = [file.relative_to(folder).with_suffix("").as_posix() for file in files]
    return FrameScores(clips, classes, values, boundaries)


def write_thresholds(directory: AnyPath, thresholds: Mapping[str, float]) -> None:
    """Record each class's decision threshold beside the score files in `directory`."""
    content = {name: float(threshold) for name, threshold in thresholds.items()}
    write_json(Path(directory) / THRESHOLDS_FILENAME, content)


def read_thresholds(directory: AnyPath, classes: Sequence[str]) -> list[float]:
    """Return the threshold of each of `classes` recorded in `directory`, or else 0.5."""
    path = Path(directory) / THRESHOLDS_FILENAME
    if not path.exists():
        return [DEFAULT_THRESHOLD] * len(classes)
    try:
        thresholds = read_json(path)
        return [float(thresholds[name]) for name in classes]
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise HarnessError(
            f"{path} must be a JSON object with a threshold for each class of the scores: "
            f"{format_truncated_list(classes)}."
        ) from None


def read_operating_points(folder: AnyPath) -> list[Events]:
    """Read a directory with one event table per operating point, under any file names."""
    return [read_events(file) for file in _find_tables(folder, "*")]


def read_output(path: AnyPath, thresholds: Thresholds | None = None) -> Output:
    """Read detections, a directory of operating points or a directory of frame scores.

    `thresholds` applies to frame scores, and defaults to those of `read_thresholds`.
    """
    kind = detect_output_kind(path)
    if kind == "events":
        return Output(events=read_events(path))
    if kind == "operating_points":
        return Output(operating_points=read_operating_points(path))
    scores = read_scores(path)
    return Output(
        scores, read_thresholds(path, scores.classes) if thresholds is None else thresholds
    )


def detect_output_kind(path: AnyPath) -> Literal["events", "operating_points", "scores"]:
    """Return what `path` contains. Per-recording annotation files count as events."""
    files = _list_tables(Path(path), "**/*") if Path(path).is_dir() else []
    if not files:
        return "events"
    if is_score_file(files[0]):
        return "scores"
    for file in files[:2]:  # One table may be empty, like an annotation file without events.
        detections = read_detections(file)
        if detections.names_clips and not is_per_recording(file, detections):
            return "operating_points"
    return "events"


def _find_tables(directory: AnyPath, pattern: str) -> list[Path]:
    """Like `_list_tables`, but raise `HarnessError` if there are none."""
    root = Path(directory)
    if not root.is_dir():
        raise HarnessError(f"{root} is not a directory.")
    files = _list_tables(root, pattern)
    if not files:
        raise HarnessError(f"{root} contains no {', '.join(_SUFFIXES)} files.")
    return files


def _list_tables(root: Path, pattern: str) -> list[Path]:
    """Return the .tsv and .csv files, or else the .txt files, so that a `notes.txt` is ignored."""
    # macOS writes a "._a.tsv" beside each file on a foreign disk, and Jupyter a hidden directory.
    visible = [
        file
        for file in root.glob(pattern)
        if not any(part.startswith(".") for part in file.parts[len(root.parts) :])
    ]
    tables = [file for file in visible if file.suffix.lower() in _SUFFIXES[:2]]
    return sorted(tables or (file for file in visible if file.suffix.lower() == ".txt"), key=str)
