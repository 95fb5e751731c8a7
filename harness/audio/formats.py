"""Chooses a file's decoder: libsndfile where the declared length is right, otherwise FFmpeg."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import soundfile

from harness.audio.audiomoth import restore_skipped_periods
from harness.audio.chunks import FileSlice
from harness.audio.containers import find_samples
from harness.audio.reader import (
    AudioError,
    DecodingError,
    Reader,
    SequentialSoundFile,
    build_soundfile_reader,
)
from harness.audio.wav import RAW_DTYPES, SUBTYPES, WavLayout, read_raw_blocks, read_wav_layout
from harness.tables.file_names import percent_encode_filename

MAX_PADDING_FRAMES = 3 * 1152
"""The packets of a lossy format hold up to this many frames of encoder delay and padding."""
LENGTH_TOLERANCE_SECONDS = 0.25
"""A declared length that is this close to the decoded length gets no note."""

_UNKNOWN_FRAME_COUNT = 2**63 - 1
_MAX_OGG_PAGE_BYTES = 65307
_UNCOMPRESSED_SUBTYPES = ("PCM_S8", *SUBTYPES.values())


@contextmanager
def open_reader(path: Path) -> Iterator[Reader]:
    """Open `path`. Any failure to open or decode it raises an `AudioError` that names it."""
    try:
        with path.open("rb", buffering=0) as file, ExitStack() as stack:
            layout = read_wav_layout(file)
            if layout and layout.subtype:
                reader = _open_uncompressed_wav(file, layout, stack)
                reader = restore_skipped_periods(reader, path, file, layout)
            else:
                ignore_length = layout is not None and layout.data_size > layout.declared_size
                reader = _open_uncompressed_container(file, stack) or _open_other_format(
                    path, file, ignore_length, stack
                )
            if not reader.frame_count:
                raise DecodingError("it is empty")
            yield _undo_time_expansion(reader, layout.time_expansion) if layout else reader
        return
    except soundfile.LibsndfileError as error:
        reason = error.error_string
    except OSError as error:
        reason = error.strerror
    except DecodingError as error:
        reason = str(error)
    raise AudioError(
        f"{percent_encode_filename(path)} cannot be read as audio: {reason.rstrip('.')}."
    )


def _open_soundfile(file: IO[bytes], stack: ExitStack) -> SequentialSoundFile:
    # A descriptor works for any filename. libsndfile closes it if it cannot open the file.
    file.seek(0)
    sound_file: SequentialSoundFile = SequentialSoundFile(os.dup(file.fileno()))
    stack.enter_context(sound_file)
    return sound_file


def _open_uncompressed_wav(file: IO[bytes], layout: WavLayout, stack: ExitStack) -> Reader:
    frame_count = layout.data_size // layout.frame_size
    if layout.subtype in RAW_DTYPES:
        read_blocks = partial(read_raw_blocks, file, layout)
        reader = Reader(layout.sample_rate, layout.channel_count, frame_count, read_blocks)
    else:
        reader = _open_wav_decoder(file, layout, frame_count, stack)
    if not layout.is_length_misstated:
        return reader
    return _add_length_note(reader, layout.declared_size / layout.frame_size / layout.sample_rate)


def _open_wav_decoder(
    file: IO[bytes], layout: WavLayout, frame_count: int, stack: ExitStack
) -> Reader:
    if layout.data_size == layout.declared_size:
        with suppress(soundfile.LibsndfileError):
            reader = build_soundfile_reader(_open_soundfile(file, stack))
            if reader.frame_count:
                return reader
    samples = FileSlice(file, layout.data_offset, frame_count * layout.frame_size)
    return _open_raw_samples(
        samples, layout.sample_rate, layout.channel_count, layout.subtype, "LITTLE", stack
    )


def _open_raw_samples(
    samples: FileSlice,
    sample_rate: int,
    channel_count: int,
    subtype: str | None,
    endian: str,
    stack: ExitStack,
) -> Reader:
    """Return a reader of headerless `samples`. `subtype` and `endian` are libsndfile's names."""
    raw_file = SequentialSoundFile(
        samples,
        samplerate=sample_rate,
        channels=channel_count,
        subtype=subtype,
        endian=endian,
        format="RAW",
    )
    return build_soundfile_reader(stack.enter_context(raw_file))


def _open_uncompressed_container(file: IO[bytes], stack: ExitStack) -> Reader | None:
    """Return a reader if `file` is uncompressed AIFF, Wave64 or CAF, or else None."""
    extent = find_samples(file)
    if extent is None or not extent.size:
        return None
    try:
        header = _open_soundfile(file, stack)
    except soundfile.LibsndfileError:
        return None
    if header.subtype not in _UNCOMPRESSED_SUBTYPES:
        if extent.size > extent.declared_size:
            raise DecodingError(f"its header declares too little of its {header.subtype} data")
        return None
    if extent.size == extent.declared_size:
        return build_soundfile_reader(header)
    samples = FileSlice(file, extent.offset, extent.size)
    endian = extent.endian if header.endian == "FILE" else header.endian
    reader = _open_raw_samples(
        samples, header.samplerate, header.channels, header.subtype, endian, stack
    )
    return _add_length_note(reader, reader.duration * extent.declared_size / extent.size)


def _open_other_format(
    path: Path, file: IO[bytes], ignore_length: bool, stack: ExitStack
) -> Reader:
    from harness.audio import ffmpeg  # importing PyAV takes longer than decoding a clip

    if not file.seek(0, io.SEEK_END):
        raise DecodingError("it is empty")
    packets = ffmpeg.summarize_packets(path, ignore_length)
    declared_duration = packets.declared_duration
    has_ogg_ending = _has_ogg_ending(file)
    sound_file = reader = None
    with suppress(soundfile.LibsndfileError):
        sound_file = None if packets.has_wrong_xing_size else _open_soundfile(file, stack)
    if sound_file is not None:
        padding = round(packets.duration * sound_file.samplerate) - sound_file.frames
        is_lossy = sound_file.format in ("MP3", "OGG")
        if 0 <= padding <= MAX_PADDING_FRAMES * is_lossy:
            reader = build_soundfile_reader(sound_file)
        elif sound_file.frames != _UNKNOWN_FRAME_COUNT and sound_file.format != "MP3":
            declared_duration = sound_file.frames / sound_file.samplerate
    reader = reader or ffmpeg.build_ffmpeg_reader(path, ignore_length)
    if has_ogg_ending is False:
        note = f"is truncated: its end is missing, and the first {reader.duration:.1f} s are read"
        return replace(reader, notes=(*reader.notes, note), is_truncated=True)
    if declared_duration and abs(declared_duration - reader.duration) > LENGTH_TOLERANCE_SECONDS:
        return _add_length_note(reader, declared_duration)
    return reader


def _has_ogg_ending(file: IO[bytes]) -> bool | None:
    """Return whether the last page has the end-of-stream flag, or None if `file` is not Ogg."""
    file.seek(0)
    if file.read(4) != b"OggS":
        return None
    file.seek(max(0, file.seek(0, io.SEEK_END) - _MAX_OGG_PAGE_BYTES))
    page_flags = file.read().rpartition(b"OggS\0")[2][:1]
    return bool(int.from_bytes(page_flags) & 4)


def _add_length_note(reader: Reader, declared_duration: float) -> Reader:
    is_truncated = declared_duration > reader.duration
    note = (
        f"{'is truncated or has' if is_truncated else 'has'} a wrong header: it declares "
        f"{declared_duration:.1f} s but holds {reader.duration:.1f} s, all of which is read"
    )
    return replace(reader, notes=(*reader.notes, note), is_truncated=is_truncated)


def _undo_time_expansion(reader: Reader, factor: int) -> Reader:
    if factor == 1:
        return reader
    note = f"is time-expanded {factor} times (GUANO): times are real times, not playback times"
    return replace(reader, sample_rate=reader.sample_rate * factor, notes=(*reader.notes, note))
