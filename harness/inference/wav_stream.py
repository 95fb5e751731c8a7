"""Reads a WAV stream of unknown length, as `arecord` and `ffmpeg` write it to a pipe."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import av
import numpy as np

from harness.audio import AudioError, Samples
from harness.audio.audiomoth import has_trigger_comment
from harness.audio.chunks import MAX_TRAILER_BYTES
from harness.audio.reader import DecodingError
from harness.audio.wav import WavLayout, read_wav_layout

_HEADER_BYTES = 1 << 16
"""FFmpeg's WAV demuxer also reads this much before it returns any samples."""
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000
_OPTIONS = {"probesize": "32", "max_probe_packets": "1", "max_size": "2048", "ignore_length": "1"}
_WAV_SIGNATURE = re.compile(rb"WAVE(fmt |JUNK|bext|ds64|LIST)")
_JOINED_ERROR = "Standard input has more than one WAV file. Give the files as AUDIO instead."


class _PipeReader:
    """Returns the available bytes up to the last sample, without waiting. Ctrl-C ends them."""

    def __init__(self, header: bytes, pipe: BinaryIO, layout: WavLayout) -> None:
        self.header, self.pipe, self.layout = io.BytesIO(header), pipe, layout
        self.is_interrupted = self.has_second_header = False
        self.position, self.recent_bytes = 0, b""
        # A live source cannot know its length. A header that counts trailing metadata does.
        riff_end = 8 + int.from_bytes(header[4:8], "little")
        data_end = layout.data_offset + layout.declared_size
        is_known = layout.declared_size > 0 and data_end + 8 <= riff_end < _MIN_PLACEHOLDER_SIZE
        self.data_end, self.trailer_size = (
            (data_end, riff_end - data_end) if is_known else (2**63, 0)
        )

    def read(self, size: int) -> bytes:
        size = min(size, self.data_end - self.position)
        if self.is_interrupted or self.has_second_header or not size:
            return b""
        try:
            content: bytes = self.header.read(size) or self.pipe.read1(size)  # type: ignore[attr-defined]
        except KeyboardInterrupt:
            self.is_interrupted = True
            return b""
        self.recent_bytes = self.recent_bytes[-7:] + content
        search_start = max(0, self.layout.data_offset - self.position)
        self.has_second_header = bool(_WAV_SIGNATURE.search(self.recent_bytes, search_start))
        self.position += len(content)
        return content

    def check_trailer(self) -> None:
        """Raise `AudioError` if audio was left unread, or its times turn out to be wrong."""
        trailer, max_size = b"", self.trailer_size + MAX_TRAILER_BYTES
        if self.position == self.data_end:
            trailer = self.header.read() + self.pipe.read(max_size + 1)
        if self.has_second_header or _WAV_SIGNATURE.search(trailer):
            raise AudioError(_JOINED_ERROR)
        if len(trailer) > max_size:
            raise AudioError("Standard input continues after the end of its WAV file.")
        guano = trailer.partition(b"guan")[2][4:]
        factor = self.layout._replace(metadata={b"guan": guano}).time_expansion
        if factor > self.layout.time_expansion:
            raise AudioError(
                f"Standard input ends with a GUANO time expansion of {factor}, so its events are "
                "invalid. Give the file as AUDIO instead."
            )


def open_wav_stream(pipe: BinaryIO) -> tuple[Iterator[Samples], int]:
    """Return the blocks in the buffered `pipe`, each [samples, channels], and their rate in Hz."""
    header = pipe.read(_HEADER_BYTES)
    try:
        layout = read_wav_layout(io.BytesIO(header))
    except DecodingError:
        raise AudioError(_JOINED_ERROR) from None
    if layout is None or layout.subtype is None:
        raise AudioError(
            "Standard input does not start with the WAV header of uncompressed samples. Convert "
            "other audio with `ffmpeg -i SOURCE -f wav -`."
        )
    if has_trigger_comment(layout):
        raise AudioError("Standard input is a triggered AudioMoth file. Give it as AUDIO instead.")
    blocks = _decode_blocks(_PipeReader(header, pipe, layout), layout.frame_size)
    return blocks, layout.sample_rate * layout.time_expansion


def _decode_blocks(reader: _PipeReader, frame_size: int) -> Iterator[Samples]:
    to_float = av.AudioResampler(format="flt")
    try:
        with av.open(reader, "r", format="wav", options=_OPTIONS) as container:
            # A writer that is killed may leave a last packet with only a part of a sample.
            packets = (packet for packet in container.demux(audio=0) if packet.size >= frame_size)
            for frame in chain.from_iterable(packet.decode() for packet in packets):
                for converted in to_float.resample(frame):
                    yield np.asarray(converted.to_ndarray(), np.float32).reshape(frame.samples, -1)
    except av.FFmpegError as error:
        raise AudioError(f"Standard input cannot be decoded: {error.strerror}.") from None
    reader.check_trailer()
