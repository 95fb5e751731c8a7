"""Finds audio files."""

from pathlib import Path

from harness.tables.file_names import list_files
from harness.tables.names import has_audio_suffix


def find_audio(directory: Path) -> list[Path]:
    """Return the audio files among those that `list_files` finds below `directory`."""
    return [path for path in list_files(directory) if has_audio_suffix(path.name)]
