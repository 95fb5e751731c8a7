"""Audio in a file or in memory, read as mono blocks at any sample rate."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.audio.conditioning import (
    average_channels,
    check_channel,
    check_finite,
    convert_blocks,
    find_full_scale,
)
from harness.audio.formats import LENGTH_TOLERANCE_SECONDS, open_reader
from harness.audio.landmarks import compute_landmarks
from harness.audio.reader import BLOCK_FRAMES, AudioError, DecodingError, Reader, Samples
from harness.storage.hashing import HASH_LENGTH
from harness.tables.file_names import percent_encode_filename


@dataclass(frozen=True)
class AudioFile:
    """A file, or the span of `duration` seconds that begins `start` seconds into it."""

    path: Path
    duration: float
    start: float = 0.0
    channel: int | None = None
    """The only channel to read, counted from 1. If None, all are mixed down."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    """Sentences for the user, on a wrong header or on times that differ from playback."""
    landmarks: bytes = field(default=b"", compare=False, repr=False)
    """The landmarks of the whole file, if it was opened through its `AudioInfo`."""

    @staticmethod
    def open(path: Path, channel: int | None = None) -> "AudioFile":
        """Measure the file at `path`. Raise `AudioError` if it is unreadable or lacks `channel`."""
        with open_reader(path) as reader:
            notes = _format_notes(path, reader)
        check_channel(channel, reader.channel_count, percent_encode_filename(path))
        return AudioFile(path, reader.duration, channel=channel, notes=notes)

    @property
    def sample_rate(self) -> int:
        """The file's own sample rate in Hz, in real time if the file is time-expanded."""
        with open_reader(self.path) as reader:
            return reader.sample_rate

    def find_skipped_periods(self) -> list[tuple[float, float]]:
        """Return the (start, end) times in this span that a triggered recorder skipped."""
        if not self.notes:  # such a file always has a note, so no other needs to be opened
            return []
        with open_reader(self.path) as reader:
            return [(start - self.start, end - self.start) for start, end in reader.skipped_periods]

    def span(self, start: float, seconds: float) -> "AudioFile":
        """Return at most `seconds` of audio, from `start` seconds into this span."""
        return replace(self, duration=min(seconds, self.duration - start), start=self.start + start)

    def read(self, sample_rate: int) -> Samples:
        """Return all samples, [frames] at `sample_rate` Hz."""
        return np.concatenate([np.zeros(0, np.float32), *self.blocks(sample_rate)])

    def blocks(self, sample_rate: int) -> Iterator[Samples]:
        """Yield the samples as consecutive [frames] blocks at `sample_rate` Hz."""
        name = percent_encode_filename(self.path)
        with open_reader(self.path) as reader:
            start = round(self.start * reader.sample_rate)
            stop = start + round(self.duration * reader.sample_rate)
            blocks = _read_checked(reader, start, stop)
            yield from convert_blocks(blocks, reader.sample_rate, sample_rate, self.channel, name)


def read_span(
    path: Path, start: float, stop: float, channel: int | None = None, *, mono: bool = True
) -> tuple[Samples, int]:
    """Seek to `start`, and return the samples up to `stop` with the file's own sample rate in Hz.

    The times are in seconds, and are clipped to the recording. With `mono`, the result is [frames]:
    `channel`, counted from 1, or else the mixdown. Otherwise it is [frames, channels].
    """
    with open_reader(path) as reader:
        rate = reader.sample_rate
        first, last = (min(max(0, round(t * rate)), reader.frame_count) for t in (start, stop))
        blocks = _read_checked(reader, first, max(first, last))
        if mono:
            blocks = convert_blocks(blocks, rate, rate, channel, percent_encode_filename(path))
        empty = np.zeros(0 if mono else (0, reader.channel_count), np.float32)
        samples = np.concatenate([empty, *blocks])
    return samples, rate


class AudioArray:
    """Samples in memory: [frames], [frames, channels] or [channels, frames], float or integer.

    `sample_rate` is in Hz. `channel` counts from 1; if it is None, all channels are mixed down.
    """

    def __init__(self, samples: object, sample_rate: float, channel: int | None = None) -> None:
        array = np.asarray(samples)
        if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "fi":
            raise AudioError(
                "Audio must be a non-empty array of floats or signed integers, with one or two "
                f"axes, not {array.dtype} of shape {array.shape}."
            )
        if not sample_rate > 0:
            raise AudioError(f"The sample rate must be positive, not {sample_rate}.")
        self.scale = 1 / find_full_scale(array)
        array = array.reshape(len(array), -1)
        self.samples = array if array.shape[0] >= array.shape[1] else array.T
        check_channel(channel, self.samples.shape[1], "The array")
        self.sample_rate, self.channel = sample_rate, channel
        self.duration = len(self.samples) / sample_rate

    def blocks(self, sample_rate: int) -> Iterator[Samples]:
        """Yield the samples as consecutive [frames] blocks at `sample_rate` Hz."""
        blocks = (
            self.samples[start : start + BLOCK_FRAMES].astype(np.float32) * np.float32(self.scale)
            for start in range(0, len(self.samples), BLOCK_FRAMES)
        )
        return convert_blocks(blocks, self.sample_rate, sample_rate, self.channel, "The array")


Audio = AudioFile | AudioArray


class AudioInfo(NamedTuple):
    """What decoding a whole file shows."""

    duration: float
    content_hash: str
    """Hash of the decoded samples, so that a lossless copy in another format has the same hash."""
    silent: bool
    channel_count: int
    is_truncated: bool
    """Whether the file ends before its header says."""
    notes: tuple[str, ...]
    landmarks: str
    """The output of `compute_landmarks`, in Base64."""

    def open(self, path: Path, channel: int | None = None) -> AudioFile:
        """Return the `AudioFile` of the inspected `path`, without reading it again."""
        check_channel(channel, self.channel_count, percent_encode_filename(path))
        landmarks = base64.b64decode(self.landmarks)
        return AudioFile(path, self.duration, 0.0, channel, tuple(self.notes), landmarks)


def inspect_audio(path: Path) -> AudioInfo:
    """Decode a whole file, so that its errors surface before training and not hours into it."""
    with open_reader(path) as reader:
        digest, is_silent = hashlib.sha256(str(reader.sample_rate).encode()), True
        landmarks = bytearray()
        for block in _read_checked(reader, 0, reader.frame_count):
            samples = average_channels(block)
            check_finite(samples, percent_encode_filename(path))
            landmarks += compute_landmarks(samples, reader.sample_rate).tobytes()
            has_signal = bool(samples[:16].any() or samples.any())
            # Channels in opposite phase average to zeros, which would give all such files one hash.
            digest.update(samples.data if has_signal or not block.any() else block.tobytes())
            is_silent = is_silent and not (has_signal or block.any())
    return AudioInfo(
        reader.duration,
        digest.hexdigest()[:HASH_LENGTH],
        is_silent,
        reader.channel_count,
        reader.is_truncated,
        _format_notes(path, reader),
        base64.b64encode(landmarks).decode(),
    )


def _read_checked(reader: Reader, start: int, stop: int) -> Iterator[Samples]:
    position = start
    for block in reader.read(min(start, reader.frame_count), min(stop, reader.frame_count)):
        position += len(block)
        yield block
    missing_seconds = (stop - position) / reader.sample_rate
    if missing_seconds > LENGTH_TOLERANCE_SECONDS:
        raise DecodingError(f"it is truncated or corrupt, and {missing_seconds:.1f} s are missing")


def _format_notes(path: Path, reader: Reader) -> tuple[str, ...]:
    return tuple(f"{percent_encode_filename(path)} {note}." for note in reader.notes)
