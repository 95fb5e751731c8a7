"""The interface that all decoders share, and its implementation on libsndfile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import soundfile
from numpy.typing import NDArray

from harness.errors import HarnessError

Samples = NDArray[np.float32]
"""Amplitudes, with full scale at 1: [frames] if mono, otherwise [frames, channels]."""

BLOCK_FRAMES = 1 << 19
PREROLL_SECONDS = 0.5
"""A lossy decoder needs this much audio after a seek before its output is exact."""

Result = TypeVar("Result")


class AudioError(HarnessError):
    """One file cannot be used. Other files are unaffected."""


class DecodingError(Exception):
    """The reason why a file cannot be decoded. `open_reader` turns it into an `AudioError`."""


@dataclass(frozen=True)
class Reader:
    """An open audio file. A frame is one sample of every channel."""

    sample_rate: int
    channel_count: int
    frame_count: int
    """The number of frames that can be decoded, whatever the header declares."""
    read: Callable[[int, int], Iterator[Samples]]
    """Maps (start frame, stop frame) to [frames, channels] blocks. It may be called once."""
    notes: tuple[str, ...] = ()
    """What is unusual about the file, as predicates whose subject is its name."""
    is_truncated: bool = False
    """Whether the file ends before its header says."""
    skipped_periods: tuple[tuple[float, float], ...] = ()
    """The (start, end) times, in seconds, of the periods that the recorder did not store."""

    @property
    def duration(self) -> float:
        return self.frame_count / self.sample_rate


class SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Stop soundfile from seeking after every read, which resets an MP3 decoder."""
        return False


def build_soundfile_reader(file: SequentialSoundFile) -> Reader:
    """Return a reader of `file`, whose declared length must be correct."""
    return Reader(file.samplerate, file.channels, file.frames, partial(_read_blocks, file))


def _read_blocks(file: SequentialSoundFile, start: int, stop: int) -> Iterator[Samples]:
    is_seekable = soundfile.SoundFile.seekable(file)  # GSM and G.721, for example, are not
    position = max(0, start - round(PREROLL_SECONDS * file.samplerate)) if is_seekable else 0
    if position:
        file.seek(position)
    for skipped in range(position, start, BLOCK_FRAMES):
        file.read(min(start - skipped, BLOCK_FRAMES))
    # libsndfile's own conversion of 16-bit samples takes several times as long.
    is_16_bit = file.subtype == "PCM_16"
    while start < stop:
        frame_count = min(stop - start, BLOCK_FRAMES)
        block = file.read(frame_count, "int16" if is_16_bit else "float32", always_2d=True)
        if not len(block):
            break
        start += len(block)
        yield block * np.float32(2**-15) if is_16_bit else block


def cache_per_file(scan: Callable[..., Result]) -> Callable[..., Result]:
    """Cache `scan(path, *arguments)` until the file changes, so that its spans share one scan."""

    @lru_cache(maxsize=256)
    def scan_version(version: object, path: Path, *arguments: Any) -> Result:
        return scan(path, *arguments)

    @wraps(scan)
    def scan_cached(path: Path, *arguments: Any) -> Result:
        return scan_version(get_file_version(path), path, *arguments)

    return scan_cached


class FileVersion(NamedTuple):
    """Metadata that changes whenever a file does."""

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


def get_file_version(path: Path) -> FileVersion:
    stat = path.stat()
    return FileVersion(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
