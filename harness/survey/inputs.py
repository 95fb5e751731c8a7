"""A table of events together with its recordings, as `summarize` and `clips` read it."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.audio import AudioError, AudioFile, name_recordings
from harness.audio.paths import match_recordings
from harness.audio.start_times import parse_metadata_start, read_recorder_metadata
from harness.errors import HarnessError, format_count, format_suggestion, format_truncated_list
from harness.storage.files import AnyPath
from harness.survey.context import ContextOptions
from harness.survey.journal import JOURNAL_SUFFIX, Entry, Journal, get_table_journal_directory
from harness.tables import read_detections
from harness.tables.names import get_spelling_key
from harness.tables.parsing.columns import Columns
from harness.tables.parsing.delimited import find_header, read_text, split_rows
from harness.tables.table_rows import parse_times

MAX_SILENT_CLASSES = 50
"""A model with more classes gets rows of zeros only for those that it detected somewhere."""
VERDICTS = ("yes", "no", "unsure")
_TIME_DECIMALS = 3
"""A verdict applies to the detection whose times are the same to the millisecond."""

logger = logging.getLogger(__name__)


@dataclass
class Survey:
    events: pd.DataFrame
    """`filename`, which is a key of `recordings`, `onset`, `offset`, `event_label` and others."""
    classes: list[str]
    recordings: dict[str, Entry]
    """The recordings that were searched for events, including any whose audio is gone."""
    paths: dict[str, Path]
    """The audio of those of `recordings` that are in AUDIO."""
    context_options: ContextOptions


def load_survey(
    table: AnyPath,
    audio: AnyPath | Sequence[AnyPath],
    verdicts: AnyPath | None,
    classes: Sequence[str] | None,
    context_options: ContextOptions,
) -> Survey:
    """Read the detections in `table`, without rejected ones and those of other `classes`."""
    files = name_recordings(audio)
    journals = _load_journals(Path(table))
    recordings = {e.written_name: e for j in journals for e in j.entries.values() if e.written_name}
    labels = read_detections(table, clips=list(recordings or files))
    if labels.events is None:
        raise HarnessError(f"{table} needs the columns onset and offset; it holds only tags.")
    for note in labels.notes:
        logger.warning(note)
    if journals and journals[0].layout:
        given = {key: value for key, value in asdict(context_options).items() if value}
        context_options = ContextOptions(**journals[0].layout["context"] | given)

    present = [name for name, entry in recordings.items() if entry.version]
    paths = {name: files[key] for name, key in match_recordings(present, files).items()}
    unknown_clips = [clip for clip in labels.clips if clip not in recordings]
    known_paths = {name: paths.get(name, Path(name)) for name in recordings}
    names = match_recordings(unknown_clips, known_paths)
    names |= match_recordings([clip for clip in unknown_clips if clip not in names], files)
    missing = [clip for clip in unknown_clips if clip not in names]
    if missing:
        raise HarnessError(
            f"{table} names {format_count(len(missing), 'recording')} that --audio does not "
            f"contain: {format_truncated_list(missing)}."
        )
    claimed_paths = set(paths.values())
    unlisted = {name: path for name, path in files.items() if path not in claimed_paths}
    # A table that has a row for each recording without events lists all that were searched.
    has_empty_clips = len(np.unique(labels.events.clip)) < len(labels.clips)
    if journals or has_empty_clips:
        listed_names = set(names.values())
        skipped = [name for name in unlisted if name not in listed_names]
        _warn_of_skipped(skipped, f"that {table} does not list")
        unlisted = {name: path for name, path in unlisted.items() if name in listed_names}
    recordings |= _inspect_recordings(unlisted, set(names.values()))
    paths |= {name: path for name, path in unlisted.items() if name in recordings}

    events = labels.events.rename_clips({c: names.get(c, c) for c in labels.clips})
    events.check_onsets(np.array([recordings[clip].duration for clip in events.clips]))
    frame = events.to_frame()
    if verdicts is not None:
        frame = frame[~_find_rejected(frame, Path(verdicts), known_paths | paths)]
    model_classes = {name for journal in journals for name in journal.classes}
    known_classes = {*events.classes, *model_classes}
    for name in set(classes or ()) - known_classes:
        raise HarnessError(f"There is no class '{name}'. {format_suggestion(name, known_classes)}")
    defaults = known_classes if len(model_classes) <= MAX_SILENT_CLASSES else events.classes
    selected = sorted(set(classes or defaults))
    frame = frame[frame["event_label"].isin(selected)].reset_index(drop=True)
    return Survey(frame, selected, recordings, paths, context_options)


def _load_journals(table: Path) -> list[Journal]:
    if table.is_dir():
        return [Journal.load(path) for path in sorted(table.glob(f".*{JOURNAL_SUFFIX}"))]
    journal = Journal.load(get_table_journal_directory(table))
    return [journal] if journal.entries else []


def _inspect_recordings(files: dict[str, Path], required_names: set[str]) -> dict[str, Entry]:
    """Return the duration and start of `files`. Skip an unreadable one unless it is required."""
    entries, unreadable = {}, []
    for name, path in files.items():
        try:
            duration = AudioFile.open(path).duration
        except AudioError:
            if name in required_names:
                raise
            unreadable.append(name)
            continue
        start = parse_metadata_start(read_recorder_metadata(path))
        start_text = start.isoformat() if start else None
        entries[name] = Entry(name, str(path), duration=duration, metadata_start=start_text)
    _warn_of_skipped(unreadable, "that cannot be read")
    return entries


def _warn_of_skipped(names: Sequence[str], reason: str) -> None:
    if names:
        count = format_count(len(names), "recording")
        logger.warning(f"Leaving out {count} {reason}: {format_truncated_list(names)}.")


def _find_rejected(events: pd.DataFrame, path: Path, recordings: dict[str, Path]) -> Any:
    """Return a mask of the `events` whose last verdict in the table at `path` is `no`."""

    def is_header(names: Sequence[str]) -> bool:
        return "verdict" in map(str.casefold, names)

    table = split_rows(path, find_header(path, read_text(path), is_header, "a column verdict"))
    columns = Columns(table.names, {}, path)
    answers = [cell.casefold() for cell in table.get_cells(table.find_columns("verdict")[0])]
    for row, answer in enumerate(answers):
        if answer not in ("", *VERDICTS):
            raise table.make_error(row, f"the verdict must be yes, no or unsure; got '{answer}'.")
    filenames = table.get_names(columns.get("filename"), required=True)
    names = match_recordings(filenames, recordings)
    keys = zip(
        [names.get(filename, filename) for filename in filenames],
        *(times.round(_TIME_DECIMALS).tolist() for times in parse_times(table, columns)),
        map(get_spelling_key, table.get_names(columns.get("label"))),
        strict=True,
    )
    rejected = [
        key for key, answer in dict(zip(keys, answers, strict=True)).items() if answer == "no"
    ]
    key_columns = events[["filename", "onset", "offset", "event_label"]].round(_TIME_DECIMALS)
    key_columns["event_label"] = key_columns["event_label"].map(get_spelling_key)
    event_keys = list(key_columns.itertuples(index=False, name=None))
    unmatched_count = len(set(rejected).difference(event_keys))
    if unmatched_count:
        logger.warning(
            f"{unmatched_count} of the {len(rejected)} rejections in {path} match no detection's "
            "filename, onset, offset and class."
        )
    rejected_keys = set(rejected)
    return np.array([key in rejected_keys for key in event_keys], bool)
