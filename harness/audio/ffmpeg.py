"""Decodes audio with FFmpeg, through PyAV, without relying on the length in its header."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from harness.audio.reader import (
    BLOCK_FRAMES,
    PREROLL_SECONDS,
    DecodingError,
    Reader,
    Samples,
    cache_per_file,
)

# An empty whitelist keeps a playlist from opening other files or URLs.
_OPTIONS = {"protocol_whitelist": "none"}
_HEADERLESS_FORMATS = ("aac", "loas", "ac3", "eac3", "amr", "mp3", "mpeg", "mpegts")
"""FFmpeg only estimates their durations. An MP3 file may declare one in a Xing frame."""
_XING_COUNTS = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f](.{4})(.{4})", re.DOTALL)
_MAX_MP3_FRAME_BYTES = 1441


class PacketSummary(NamedTuple):
    """The lengths, in seconds, that can be found without decoding."""

    duration: float
    """The sum over all packets, including the encoder's padding."""
    declared_duration: float | None
    has_wrong_xing_size: bool = False
    """Whether the file's size is 1% off, for which libsndfile prints a warning without its name."""


class StreamSummary(NamedTuple):
    """What decoding a whole stream shows."""

    sample_rate: int
    layout: str
    channel_count: int
    frame_count: int
    corrupt_frame_count: int
    exact_frame_count: int
    """Up to this frame, each packet decodes to its stated duration and can be skipped."""


class _SeekableFile(io.FileIO):
    def seek(self, position: int, whence: int = io.SEEK_SET, /) -> int:
        """Return -1 for the invalid offsets in corrupt files, as PyAV would print the exception."""
        try:
            return super().seek(position, whence)
        except OSError:
            return -1


@contextmanager
def _open_stream(path: Path, ignore_length: bool) -> Iterator[av.AudioStream]:
    options = {**_OPTIONS, "ignore_length": "1"} if ignore_length else _OPTIONS
    try:
        with (
            _SeekableFile(path) as file,
            av.open(file, "r", container_options=options) as container,
        ):
            streams = [stream for stream in container.streams.audio if stream.codec_context]
            if not streams:
                raise DecodingError("it has no audio stream in a supported format")
            yield streams[0]
    except av.FFmpegError as error:
        raise DecodingError(error.strerror) from None


def _iterate_packets(stream: av.AudioStream) -> Iterator[av.Packet]:  # type: ignore[type-arg]
    return stream.container.demux(stream)  # type: ignore[attr-defined]


def _get_seconds(packet: av.Packet) -> float:  # type: ignore[type-arg]
    time_base = packet.time_base
    return packet.duration * time_base.numerator / time_base.denominator if packet.duration else 0


@cache_per_file
def summarize_packets(path: Path, ignore_length: bool) -> PacketSummary:
    """Measure the first audio stream of `path`. `ignore_length` reads a WAV file to its end."""
    with _open_stream(path, ignore_length) as stream:
        packets = _iterate_packets(stream)
        first_packet = next(packets, av.Packet())
        packet_seconds = _get_seconds(first_packet)
        duration = packet_seconds + sum(map(_get_seconds, packets))
        format_name = stream.container.format.name
        if format_name not in _HEADERLESS_FORMATS and stream.duration and stream.time_base:
            return PacketSummary(duration, float(stream.duration * stream.time_base))
    with path.open("rb") as file:
        audio_offset = first_packet.pos or 0
        file.seek(max(0, audio_offset - _MAX_MP3_FRAME_BYTES))
        xing = _XING_COUNTS.search(file.read(min(audio_offset, _MAX_MP3_FRAME_BYTES)))
    if format_name != "mp3" or not xing:
        return PacketSummary(duration, None)
    packet_count, byte_count = map(int.from_bytes, xing.groups())
    actual_count = path.stat().st_size - audio_offset + len(xing.string) - xing.start()
    has_wrong_size = abs(actual_count - byte_count) > 0.009 * byte_count
    return PacketSummary(duration, packet_count * packet_seconds or None, has_wrong_size)


def build_ffmpeg_reader(path: Path, ignore_length: bool) -> Reader:
    """Return a reader of the first audio stream of `path`, which is decoded once to measure it."""
    summary = _summarize_stream(path, ignore_length)
    notes: tuple[str, ...] = ()
    if summary.corrupt_frame_count:
        seconds = summary.corrupt_frame_count / summary.sample_rate
        notes = (f"has {seconds:.2f} s of corrupt audio, which is read as silence",)
    read = partial(_read_blocks, path, ignore_length, summary)
    return Reader(summary.sample_rate, summary.channel_count, summary.frame_count, read, notes)


class _PacketDecoder:
    """Decodes packets to float32, at the sample rate and channel layout of the first frame."""

    def __init__(self, sample_rate: int = 0, layout: str = "") -> None:
        self.sample_rate, self.layout = sample_rate, layout
        self._resampler: av.AudioResampler | None = None
        self._input_format: object = None

    def decode(self, packet: av.Packet) -> list[Samples] | None:  # type: ignore[type-arg]
        """Return the [frames, channels] blocks of `packet`, or None if it is corrupt."""
        try:
            frames = packet.decode()
        except av.FFmpegError:
            return None
        converted = []
        for frame in frames:
            if not self.sample_rate:
                self.sample_rate, self.layout = frame.sample_rate, frame.layout.name
            input_format = (frame.format.name, frame.layout.name, frame.sample_rate)
            if self._resampler is None or input_format != self._input_format:
                # Joined files may change format midway, which one resampler cannot follow.
                converted += self._resampler.resample(None) if self._resampler else []
                self._resampler = av.AudioResampler("flt", self.layout, self.sample_rate)
                self._input_format = input_format
            frame.pts = None
            converted += self._resampler.resample(frame)
        return [np.asarray(f.to_ndarray(), np.float32).reshape(f.samples, -1) for f in converted]


@cache_per_file
def _summarize_stream(path: Path, ignore_length: bool) -> StreamSummary:
    decoder = _PacketDecoder()
    channel_count = position = frame_count = decoded_frame_count = 0
    exact_frame_count = None
    with _open_stream(path, ignore_length) as stream:
        for packet in _iterate_packets(stream):
            blocks = decoder.decode(packet)
            stated_length = round(_get_seconds(packet) * decoder.sample_rate)
            length = stated_length if blocks is None else sum(map(len, blocks))
            if position and length != stated_length and exact_frame_count is None:
                exact_frame_count = position
            position += length
            if blocks:  # corrupt packets at the very end are not counted
                channel_count, frame_count = blocks[0].shape[1], position
                decoded_frame_count += length
    if not frame_count:
        raise DecodingError("it has no samples that can be decoded")
    return StreamSummary(
        decoder.sample_rate,
        decoder.layout,
        channel_count,
        frame_count,
        frame_count - decoded_frame_count,
        exact_frame_count or frame_count,
    )


def _read_blocks(
    path: Path, ignore_length: bool, summary: StreamSummary, start: int, stop: int
) -> Iterator[Samples]:
    decoder = _PacketDecoder(summary.sample_rate, summary.layout)
    skip_until = min(start, summary.exact_frame_count) - PREROLL_SECONDS * summary.sample_rate
    pending: list[Samples] = []
    position, pending_start = 0, start
    with _open_stream(path, ignore_length) as stream:
        for packet in _iterate_packets(stream):
            stated_length = round(_get_seconds(packet) * summary.sample_rate)
            if position and position + stated_length < skip_until:
                position += stated_length
                continue
            blocks = decoder.decode(packet)
            if blocks is None and position:  # silence keeps the later times right
                blocks = [np.zeros((stated_length, summary.channel_count), np.float32)]
            for block in blocks or ():
                if position + len(block) > start:
                    pending.append(block[max(0, start - position) : max(0, stop - position)])
                position += len(block)
            if position >= stop:
                break
            if position - pending_start >= BLOCK_FRAMES:
                yield np.concatenate(pending)
                pending, pending_start = [], position
    if pending:
        yield np.concatenate(pending)
