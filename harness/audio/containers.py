"""Locates the samples of an AIFF, Wave64 or CAF file, even if its header has a wrong size."""

import re
import struct
from typing import IO, NamedTuple

from harness.audio.chunks import ChunkedFile, ChunkSyntax, read_at

_UNKNOWN_CAF_SIZE = 2**64 - 1


class Container(NamedTuple):
    """A chunked file format. Sizes and offsets are in bytes."""

    syntax: ChunkSyntax
    first_chunk_offset: int
    data_id: bytes
    data_prefix_size: int
    """The size of the fields that precede the samples in the data chunk."""
    endian: str
    """libsndfile's name of the default byte order."""


class SampleExtent(NamedTuple):
    """The position of a file's samples, in bytes."""

    offset: int
    size: int
    declared_size: int
    endian: str


# A Wave64 chunk's ID is a GUID, of which the first four bytes suffice. They need not be text.
_WAVE64_SYNTAX = ChunkSyntax(struct.Struct("<4s12xQ"), 8, True, re.compile(rb"(?s)[^\0].{3}"))
_CONTAINERS_BY_SIGNATURE = {
    b"FORM": Container(ChunkSyntax(struct.Struct(">4sI")), 12, b"SSND", 8, "BIG"),
    b"riff": Container(_WAVE64_SYNTAX, 40, b"data", 0, "LITTLE"),
    b"caff": Container(ChunkSyntax(struct.Struct(">4sQ")), 8, b"data", 4, "BIG"),
}


def find_samples(file: IO[bytes]) -> SampleExtent | None:
    """Return the extent of the samples in `file`, or None if it is in another format."""
    container = _CONTAINERS_BY_SIGNATURE.get(read_at(file, 0, 4))
    if container is None:
        return None
    chunked_file = ChunkedFile(file, container.syntax)
    chunks = chunked_file.list_chunks_through(container.first_chunk_offset, container.data_id)
    if not chunks:
        return None
    data = chunks[-1]
    end, offset = chunked_file.find_data_end(data)[0], data.offset + container.data_prefix_size
    if data.id == b"SSND":  # its first field is the size of any further padding
        offset += int.from_bytes(read_at(file, data.offset, 4))
    size = max(0, end - offset)
    declared_size = size if data.size == _UNKNOWN_CAF_SIZE else max(0, data.end - offset)
    return SampleExtent(offset, size, declared_size, container.endian)
