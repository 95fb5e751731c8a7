"""Write each detection and miss with its verdict, as one TSV table or as Raven tables."""

import csv
import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from harness.scoring.analysis.verdicts import NO_CLASS, Verdicts
from harness.tables.events import COLUMNS, get_name_indices
from harness.tables.file_names import DETECTIONS
from harness.tables.formats.raven import write_raven
from harness.tables.names import has_audio_suffix
from harness.tables.parsing.escaping import escape_cell, escape_filename

if TYPE_CHECKING:
    from harness.data.dataset import Split

TABLE_SUFFIX = f"{DETECTIONS}.tsv"
RAVEN_SUFFIX = f"{DETECTIONS}.selections.txt"


def format_verdict_table(verdicts: Verdicts, *, has_times: bool) -> str:
    """Return a TSV table in order of clip and onset. Without `has_times`, times are blank."""
    events = verdicts.events
    assert events.confidence is not None
    times = [_format_numbers(values, 6) for values in (events.onset, events.offset)]
    columns = [
        [escape_filename(events.clips[clip]) for clip in events.clip],
        *(times if has_times else [[""] * len(events)] * 2),
        [escape_cell(events.classes[label]) for label in events.label],
        _format_numbers(events.confidence, 4),
    ]
    details = _format_details(verdicts)
    details["confused_with"] = list(map(escape_cell, details["confused_with"]))
    if not has_times:
        del details["onset_error"], details["offset_error"]
    rows = list(zip(*columns, *details.values(), strict=True))
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
    writer.writerow([*COLUMNS, "confidence", *details])
    writer.writerows(rows[index] for index in np.lexsort((events.onset, events.clip)))
    return buffer.getvalue()


def format_raven_tables(
    verdicts: Verdicts, max_frequency: float, clip_origins: Mapping[str, tuple[str, float]]
) -> dict[str, str]:
    """Return a Raven selection table for each audio file, by relative path.

    Selections span 0 to `max_frequency` Hz. `clip_origins` gives, for a clip that is part of a
    longer file, that file's name and the clip's start in seconds.
    """
    events = verdicts.events
    origins = [clip_origins.get(clip, (clip, 0.0)) for clip in events.clips]
    clip_files = [name for name, _ in origins]
    files = list(dict.fromkeys(clip_files))
    file_index = get_name_indices(clip_files, files, "file")[events.clip]
    starts = np.array([start for _, start in origins])[events.clip]
    onset, offset = (events.onset + starts).round(6), (events.offset + starts).round(6)
    events = replace(events, clip=np.zeros_like(events.clip), onset=onset, offset=offset)
    details = _format_details(verdicts)

    tables: dict[str, str] = {}
    order = np.argsort(file_index, kind="stable")
    splits = np.searchsorted(file_index[order], np.arange(1, len(files)))
    for name, rows in zip(files, np.split(order, splits), strict=True):
        extra_columns = {
            key.replace("_", " ").title(): [cells[row] for row in rows]
            for key, cells in details.items()
        }
        buffer = io.StringIO()
        write_raven(buffer, replace(events.take(rows), clips=(name,)), max_frequency, extra_columns)
        path = _make_relative_path(name)
        while path + RAVEN_SUFFIX in tables:  # a.wav and a.flac
            path += "_"
        tables[path + RAVEN_SUFFIX] = buffer.getvalue()
    return tables


def get_clip_origins(split: "Split") -> dict[str, tuple[str, float]]:
    """Return the `clip_origins` of the recordings in `split` that are not named as their file."""
    from harness import audio

    origins = {}
    for recording in split:
        directory, separator, _ = recording.name.rpartition("/")
        audio_name = audio.percent_encode_filename(recording.audio.path.name)
        file_name = directory + separator + audio_name
        if file_name != recording.name:
            origins[recording.name] = file_name, recording.audio.start
    return origins


def _make_relative_path(name: str) -> str:
    """Return a clip name without its audio extension, as a path that stays in its directory."""
    parts = [part for part in name.replace("\\", "/").split("/") if part.strip(".")]
    path = PurePosixPath(*(part.replace(":", "_") for part in parts or ["_"]))
    return str(path.with_suffix("") if has_audio_suffix(name) else path)


def _format_details(verdicts: Verdicts) -> dict[str, list[str]]:
    classes = verdicts.events.classes
    return {
        "verdict": verdicts.verdict.tolist(),
        "cause": verdicts.cause.tolist(),
        "confused_with": ["" if i == NO_CLASS else classes[i] for i in verdicts.confused_label],
        "onset_error": _format_numbers(verdicts.timing_errors[:, 0], 6),
        "offset_error": _format_numbers(verdicts.timing_errors[:, 1], 6),
    }


def _format_numbers(values: np.ndarray, decimals: int) -> list[str]:
    """Return `values` as text, with NaN blank. Adding 0 turns -0.0 into 0.0."""
    return [
        "" if np.isnan(value) else str(value + 0.0) for value in values.round(decimals).tolist()
    ]
