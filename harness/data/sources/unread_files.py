"""Decides whether a file that is in no label format holds labels that would be lost."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from harness.data.sources.audio_index import AudioIndex
from harness.errors import HarnessError
from harness.tables.clip_tables import read_table
from harness.tables.label_files import is_other_content
from harness.tables.names import has_audio_suffix
from harness.tables.parsing.workbooks import WORKBOOK_SUFFIXES, read_sheets

_SAMPLE_LENGTH = 100_000
_CELL_SEPARATOR = re.compile(r'[\t,;"]')


def holds_unread_labels(
    path: Path, error: HarnessError, directory: Path, audio: AudioIndex, labelled: Collection[str]
) -> bool:
    """Return whether the file at `path` in `directory`, whose reading raised `error`, is labels.

    A file in an unknown format is taken for labels if it is named after a recording or lists
    recordings, and none of those is among the `labelled` recordings of `audio`.
    """
    if not is_other_content(path, error):
        return True
    if _holds_only_metadata(path):
        return False
    recordings = audio.find_namesakes(path, directory) or _find_listed_recordings(path, audio)
    return bool(recordings) and not any(name in labelled for name in recordings)


def _holds_only_metadata(path: Path) -> bool:
    """Return whether `path` is a list of clips, perhaps with durations, sites or folds."""
    with suppress(HarnessError):
        columns = read_table(path, ["filename"])[1]
        return not columns.list_unassigned() and not columns.has("onset")
    return False


def _find_listed_recordings(path: Path, audio: AudioIndex) -> list[str]:
    """Return the recordings that the start of the file names in cells beside other cells."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        text = "\n".join(read_sheets(path).values())[:_SAMPLE_LENGTH]
    else:
        with path.open(encoding="utf-8", errors="replace") as stream:
            text = stream.read(_SAMPLE_LENGTH).replace("\0", "")
    recordings = []
    for line in text.splitlines():
        cells = list(filter(None, map(str.strip, _CELL_SEPARATOR.split(line))))
        for cell in cells if len(cells) > 1 else ():
            if has_audio_suffix(cell) or not cell.isdigit():
                recordings += audio.find_candidates(cell)
    return recordings
