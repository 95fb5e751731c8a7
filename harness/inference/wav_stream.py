"""Reads a WAV stream of unknown length, as `arecord` and `ffmpeg` write it to a pipe."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import av
import numpy as np

from harness.audio import AudioError, Samples
from harness.audio.wav import read_wav_layout

_HEADER_BYTES = 1 << 16
"""FFmpeg's WAV demuxer also reads this much before it returns any samples."""
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000
_LOW_LATENCY_OPTIONS = {"probesize": "32", "max_probe_packets": "1", "max_size": "2048"}


class _PipeReader:
    """Returns the bytes that are available without waiting for more. Ctrl-C ends the stream."""

    def __init__(self, header: bytes, pipe: BinaryIO) -> None:
        self.header, self.pipe, self.is_interrupted = io.BytesIO(header), pipe, False

    def read(self, size: int) -> bytes:
        if self.is_interrupted:
            return b""
        try:
            return self.header.read(size) or self.pipe.read1(size)  # type: ignore[attr-defined]
        except KeyboardInterrupt:
            self.is_interrupted = True
            return b""


def open_wav_stream(pipe: BinaryIO) -> tuple[Iterator[Samples], int]:
    """Return the blocks in the buffered `pipe`, each [samples, channels], and their rate in Hz."""
    header = pipe.read(_HEADER_BYTES)
    layout = read_wav_layout(io.BytesIO(header))
    if layout is None or layout.subtype is None:
        raise AudioError(
            "Standard input does not start with the WAV header of uncompressed samples. Convert "
            "other audio with `ffmpeg -i SOURCE -f wav -`."
        )
    # A live source cannot know its length. A header that counts metadata after the samples does.
    riff_end = 8 + int.from_bytes(header[4:8], "little")
    data_end = layout.data_offset + layout.declared_size
    is_length_known = layout.declared_size > 0 and data_end + 8 <= riff_end < _MIN_PLACEHOLDER_SIZE
    options = {**_LOW_LATENCY_OPTIONS, "ignore_length": "0" if is_length_known else "1"}
    blocks = _decode_blocks(_PipeReader(header, pipe), options, layout.frame_size)
    return blocks, layout.sample_rate


def _decode_blocks(
    reader: _PipeReader, options: dict[str, str], frame_size: int
) -> Iterator[Samples]:
    to_float = av.AudioResampler(format="flt")
    try:
        with av.open(reader, "r", format="wav", options=options) as container:
            # A writer that is killed may leave a last packet with only a part of a sample.
            packets = (packet for packet in container.demux(audio=0) if packet.size >= frame_size)
            for frame in chain.from_iterable(packet.decode() for packet in packets):
                for converted in to_float.resample(frame):
                    yield np.asarray(converted.to_ndarray(), np.float32).reshape(frame.samples, -1)
    except av.FFmpegError as error:
        raise AudioError(f"Standard input cannot be decoded: {error.strerror}.") from None
