"""Reads any system's detections for review, and pairs them with their recordings."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from harness.audio import AudioError, AudioFile, name_recordings
from harness.audio.paths import match_recordings
from harness.errors import HarnessError, format_truncated_list
from harness.search.candidates import COLUMNS
from harness.search.verdicts import TIME_DECIMALS
from harness.tables import read_detections

logger = logging.getLogger(__name__)


def read_detection_table(
    path: Path, audio: list[str]
) -> tuple[dict[str, AudioFile], dict[str, pd.DataFrame]]:
    """Return the readable recordings in `audio`, and each class's detections, best first."""
    paths, recordings = name_recordings(audio), {}
    events = read_detections(path, clips=list(paths)).events
    if events is None:
        raise HarnessError(f"{path} has tags but no event times, so there is nothing to review.")
    for name, audio_path in paths.items():
        try:
            recordings[name] = AudioFile.open(audio_path)
        except AudioError as error:
            logger.warning(f"{error} It is left out.")
    matches = match_recordings(events.clips, paths)
    names = {clip: name for clip, name in matches.items() if name in recordings}
    missing = [clip for clip in events.clips if clip not in names]
    if missing:
        message = f"{path} names recordings that --audio lacks: {format_truncated_list(missing)}."
        if not names:
            raise HarnessError(message)
        logger.warning(f"{message} Their detections are left out.")
    events = events.rename_clips(names)
    events.check_onsets(np.array([recordings[clip].duration for clip in events.clips]))
    table = (
        events.to_frame()
        .reindex(columns=COLUMNS)
        .round({"onset": TIME_DECIMALS, "offset": TIME_DECIMALS})
    )
    table = table.sort_values("confidence", ascending=False, kind="stable").drop_duplicates(
        COLUMNS[:4]
    )
    return recordings, {str(label): rows for label, rows in table.groupby("event_label")}
