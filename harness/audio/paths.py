"""Finds audio files, and names them in outputs."""

import re
from pathlib import Path

from harness.tables.file_names import list_files
from harness.tables.names import has_audio_suffix

_UNDECODABLE_BYTE = re.compile("[\udc80-\udcff]")


def find_audio(directory: Path) -> list[Path]:
    """Return the audio files among those that `list_files` finds below `directory`."""
    return [path for path in list_files(directory) if has_audio_suffix(path.name)]


def percent_encode_filename(name: object) -> str:
    """Return `name` as valid Unicode, with each byte that is not UTF-8 percent-encoded (`%E9`)."""
    return _UNDECODABLE_BYTE.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", str(name))
