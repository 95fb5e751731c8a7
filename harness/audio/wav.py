"""Locates the samples of a WAV file even if its header has a wrong size, and reads its metadata."""

import math
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from harness.audio.chunks import ChunkedFile, ChunkSyntax, read_at
from harness.audio.reader import BLOCK_FRAMES, DecodingError, Samples

MAX_TIME_EXPANSION = 1000
RAW_DTYPES: dict[str | None, str] = {"PCM_16": "<i2", "FLOAT": "<f4"}
"""The NumPy type of each subtype that needs no decoder."""

_RIFF_SYNTAX = ChunkSyntax(struct.Struct("<4sI"))
# What writers declare when they stream and cannot know the length.
_PLACEHOLDER_SIZES = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 0x100000000))
_METADATA_IDS = (b"guan", b"LIST", b"bext")
_EXTENSIBLE_FORMAT = 0xFFFE
# libsndfile's subtype by WAVE format tag and bytes per sample.
SUBTYPES = {
    (1, 1): "PCM_U8",
    (1, 2): "PCM_16",
    (1, 3): "PCM_24",
    (1, 4): "PCM_32",
    (3, 4): "FLOAT",
    (3, 8): "DOUBLE",
    (6, 1): "ALAW",
    (7, 1): "ULAW",
}


class WavLayout(NamedTuple):
    """The format and position of a WAV file's samples. Sizes and offsets are in bytes."""

    sample_rate: int
    channel_count: int
    frame_size: int
    subtype: str | None
    """libsndfile's name of the sample format, or None if it is compressed."""
    data_offset: int
    data_size: int
    declared_size: int
    metadata: dict[bytes, bytes]
    """The start of each `guan`, `LIST` and `bext` chunk, by chunk ID."""

    @property
    def is_length_misstated(self) -> bool:
        """Whether the declared size is neither a placeholder nor off by just the header's size."""
        is_placeholder = any(self.declared_size in sizes for sizes in _PLACEHOLDER_SIZES)
        error = abs(self.declared_size - self.data_size)
        return not is_placeholder and error > self.data_offset + self.frame_size

    @property
    def time_expansion(self) -> int:
        """The factor by which the recording was slowed down, from its GUANO metadata."""
        fields = parse_guano(self.metadata.get(b"guan", b""))
        try:
            factor = int(fields.get(b"TE", 1))
        except ValueError:
            return 1
        # `Samplerate` is the real rate. If the header has it too, the file plays in real time.
        is_real_time = fields.get(b"Samplerate") == str(self.sample_rate).encode()
        return factor if 1 < factor <= MAX_TIME_EXPANSION and not is_real_time else 1


def parse_guano(content: bytes) -> dict[bytes, bytes]:
    """Return the fields of a `guan` chunk."""
    pairs = (line.partition(b":") for line in content.split(b"\n"))
    return {key.strip(): value.strip(b"\0 \t\r") for key, _, value in pairs}


def read_wav_layout(file: IO[bytes]) -> WavLayout | None:
    """Return the layout of a RIFF or RF64 file, or None if `file` has no such header."""
    if not _is_wav_header(read_at(file, 0, 12)):
        return None
    riff = ChunkedFile(file, _RIFF_SYNTAX)
    chunks = riff.list_chunks_through(12, b"data")
    format_fields = riff.read_chunks(chunks, b"fmt ")
    if len(format_fields) < 16:
        return None
    # The byte rate and the block alignment are skipped: they are redundant, and often wrong.
    format_tag, channel_count, sample_rate, bit_depth = struct.unpack_from("<HHI6xH", format_fields)
    if not (channel_count and 0 < sample_rate < 2**31):
        return None
    if format_tag == _EXTENSIBLE_FORMAT:
        format_tag = int.from_bytes(format_fields[24:26], "little")
    sample_size = math.ceil(bit_depth / 8)
    data = chunks.pop()
    if rf64_sizes := riff.read_chunks(chunks, b"ds64"):
        data = data._replace(size=int.from_bytes(rf64_sizes[8:16], "little"))
    if data.end <= riff.size and _is_wav_header(read_at(file, data.end, 12)):
        raise DecodingError(f"a second WAV file starts at byte {data.end}. Split it there")
    data_end, trailing_chunks = riff.find_data_end(data)
    chunks += trailing_chunks
    return WavLayout(
        sample_rate,
        channel_count,
        sample_size * channel_count,
        SUBTYPES.get((format_tag, sample_size)),
        data.offset,
        data_end - data.offset,
        data.size,
        {chunk_id: riff.read_chunks(chunks, chunk_id) for chunk_id in _METADATA_IDS},
    )


def read_raw_blocks(file: IO[bytes], layout: WavLayout, start: int, stop: int) -> Iterator[Samples]:
    """Yield frames `start` to `stop` as [frames, channels] blocks, for one of `RAW_DTYPES`."""
    dtype = RAW_DTYPES[layout.subtype]
    for first in range(start, stop, BLOCK_FRAMES):
        block = np.empty((min(stop - first, BLOCK_FRAMES), layout.channel_count), dtype)
        file.seek(layout.data_offset + first * layout.frame_size)
        if file.readinto(block.data) < block.nbytes:  # type: ignore[attr-defined]
            raise DecodingError("it was truncated while it was being read")
        samples = block.astype(np.float32, copy=False)
        if layout.subtype == "PCM_16":
            samples *= 2**-15
        yield samples


def _is_wav_header(content: bytes) -> bool:
    return content[:4] in (b"RIFF", b"RF64", b"BW64") and content[8:12] == b"WAVE"
