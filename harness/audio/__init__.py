"""Finds and decodes audio of any format, sample rate, channel count and length, in blocks.

Nothing here imports torch, and PyAV is imported only for files that need it.
"""

from harness.audio.conditioning import convert_blocks
from harness.audio.paths import find_audio, locate_recordings, name_recordings
from harness.audio.reader import AudioError, Samples
from harness.audio.recordings import (
    Audio,
    AudioArray,
    AudioFile,
    AudioInfo,
    inspect_audio,
    read_span,
)
from harness.tables.file_names import percent_encode_filename

__all__ = [
    "Audio",
    "AudioArray",
    "AudioError",
    "AudioFile",
    "AudioInfo",
    "Samples",
    "convert_blocks",
    "find_audio",
    "inspect_audio",
    "locate_recordings",
    "name_recordings",
    "percent_encode_filename",
    "read_span",
]
