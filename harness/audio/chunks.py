"""Walks the chunks of an audio container, to find where its samples really end."""

import io
import re
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

MAX_CHUNKS = 1000
MAX_METADATA_BYTES = 1 << 16
MAX_TRAILER_BYTES = 4096
"""Up to this many unexplained bytes after the declared samples are ignored."""

_METADATA_CHUNK_ID = re.compile(
    rb"LIST|list|guan|wamd|bext|iXML|cue |smpl|id3 |ID3 |_PMX|ANNO|APPL|COMT|MARK|NAME|info"
)
_APPENDED_TAGS = (b"ID3", b"TAG", b"APETAGEX")


class ChunkSyntax(NamedTuple):
    """How a container delimits its chunks."""

    header: struct.Struct
    """Unpacks to a chunk's ID and size."""
    alignment: int = 2
    """Zero bytes may pad a chunk to a multiple of this size. Not every writer adds them."""
    size_includes_header: bool = False
    id_pattern: re.Pattern[bytes] = re.compile(rb"[ -~]{4}")


class Chunk(NamedTuple):
    id: bytes
    offset: int
    """The position of the first byte after the chunk's header."""
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


class ChunkedFile:
    """A `file` whose chunks follow `syntax`. Sizes and offsets are in bytes."""

    def __init__(self, file: IO[bytes], syntax: ChunkSyntax) -> None:
        self.file, self.syntax = file, syntax
        self.size = file.seek(0, io.SEEK_END)

    def list_chunks_through(self, offset: int, last_id: bytes) -> list[Chunk]:
        """Return the chunks from `offset` to the first with `last_id`, or none if it is absent."""
        chunks = []
        for chunk in self._iterate_chunks(offset):
            chunks.append(chunk)
            if chunk.id == last_id:
                return chunks
        return []

    def read_chunks(self, chunks: list[Chunk], chunk_id: bytes) -> bytes:
        """Concatenate the first `MAX_METADATA_BYTES` of each of `chunks` that has `chunk_id`."""
        return b"".join(
            read_at(self.file, chunk.offset, min(chunk.size, MAX_METADATA_BYTES))
            for chunk in chunks
            if chunk.id == chunk_id
        )

    def find_data_end(self, data: Chunk) -> tuple[int, list[Chunk]]:
        """Return the offset at which the samples of `data` end, and the chunks that follow them."""
        if data.end <= self.size:
            chunks = self._list_trailing_chunks(data.end)
            if chunks is not None:
                return data.end, chunks
        # The size is stale, wrapped or too large: the samples end at the metadata, or at EOF.
        tail_offset = max(data.offset, self.size - MAX_METADATA_BYTES)
        tail = read_at(self.file, tail_offset, MAX_METADATA_BYTES)
        for match in _METADATA_CHUNK_ID.finditer(tail):
            chunks = list(self._iterate_chunks(tail_offset + match.start()))
            if chunks and 0 <= self.size - chunks[-1].end < self.syntax.alignment:
                return tail_offset + match.start(), chunks
        return self.size, []

    def _iterate_chunks(self, offset: int) -> Iterator[Chunk]:
        """Yield the consecutive chunks from `offset`, until something else follows."""
        syntax = self.syntax
        for _ in range(MAX_CHUNKS):
            if offset + syntax.header.size > self.size:
                return
            header = read_at(self.file, offset, syntax.header.size + syntax.alignment - 1)
            padding = min(len(header) - len(header.lstrip(b"\0")), len(header) - syntax.header.size)
            chunk_id, size = syntax.header.unpack_from(header, padding)
            if not syntax.id_pattern.fullmatch(chunk_id):
                return
            offset += padding + syntax.header.size
            size = max(0, size - syntax.header.size * syntax.size_includes_header)
            yield Chunk(chunk_id, offset, size)
            offset += size

    def _list_trailing_chunks(self, offset: int) -> list[Chunk] | None:
        """Return the chunks from `offset` to the end of the file, or None if samples follow."""
        chunks = [chunk for chunk in self._iterate_chunks(offset) if chunk.end <= self.size]
        trailer = read_at(self.file, chunks[-1].end if chunks else offset, MAX_TRAILER_BYTES + 1)
        if len(trailer) <= MAX_TRAILER_BYTES or trailer.startswith(_APPENDED_TAGS):
            return chunks
        # A recorder that preallocates the file leaves zeros.
        while trailer and not trailer.strip(b"\0"):
            trailer = self.file.read(MAX_METADATA_BYTES)
        return None if trailer else chunks


class FileSlice(io.RawIOBase):
    """A read-only view of `size` bytes of `file`, from `offset`."""

    def __init__(self, file: IO[bytes], offset: int, size: int) -> None:
        self._file, self._offset, self._size, self._position = file, offset, size, 0

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        self._position = position + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        size = max(0, min(len(buffer), self._size - self._position))
        content = read_at(self._file, self._offset + self._position, size)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
