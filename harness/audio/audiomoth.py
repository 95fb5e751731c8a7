"""Restores the quiet periods that an AudioMoth skips in a triggered recording (`*T.WAV`).

The recorder replaces each period by one marker block, aligned to 512 bytes of the file. The
marker's first 32 samples are +1 or -1: the bits, least significant first, of the number of blocks
that it stands for. Its other samples are 0.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.audio.reader import BLOCK_FRAMES, DecodingError, Reader, Samples, cache_per_file
from harness.audio.wav import WavLayout

MARKER_FRAMES = 256
MARKER_BITS = 32
MAX_FRAMES = 2**31
"""A recording, before its quiet periods are skipped, fits into a 16-bit WAV file of 4 GB."""
NOISE_LOOP_FRAMES = 1 << 17

_SAMPLE_TYPE = np.dtype("<i2")
_TRIGGERED_NAME = re.compile(r"\d{6}T(?![0-9a-z])", re.IGNORECASE)


class Segment(NamedTuple):
    """A stored or skipped part of the recording."""

    start: int
    stop: int
    """`start` and `stop` are frames of the restored recording."""
    stored_start: int | None
    """The frame of the file at which the segment is stored, or None if it was skipped."""


def has_trigger_comment(layout: WavLayout) -> bool:
    """Return whether the metadata says that an AudioMoth recorded with a trigger."""
    comment = layout.metadata[b"LIST"].lower()
    return b"audiomoth" in comment and (b"threshold" in comment or b"trigger" in comment)


def restore_skipped_periods(
    reader: Reader, path: Path, file: IO[bytes], layout: WavLayout
) -> Reader:
    """Return `reader` itself, or for a triggered recording, a reader of its real timeline."""
    has_trigger = has_trigger_comment(layout)
    is_16_bit_mono = layout.subtype == "PCM_16" and layout.channel_count == 1
    if not is_16_bit_mono or not (has_trigger or _TRIGGERED_NAME.search(path.stem)):
        return reader
    segments, spectrum = _scan_file(path, layout.data_offset, reader.frame_count)
    skipped_periods = tuple(
        (segment.start / reader.sample_rate, segment.stop / reader.sample_rate)
        for segment in segments
        if segment.stored_start is None
    )
    if not skipped_periods:
        return reader
    frame_count = segments[-1].stop
    if frame_count > MAX_FRAMES:
        raise DecodingError(f"its AudioMoth markers stand for more than {MAX_FRAMES} samples")
    skipped_seconds = sum(end - start for start, end in skipped_periods)
    note = f"is a triggered AudioMoth recording: times include the {skipped_seconds:.1f} s skipped"
    return replace(
        reader,
        frame_count=frame_count,
        read=partial(_read_blocks, file, layout.data_offset, segments, spectrum),
        notes=(*reader.notes, note),
        skipped_periods=skipped_periods,
    )


def _read_stored(file: IO[bytes], data_offset: int, start: int, stop: int) -> NDArray[np.int16]:
    file.seek(data_offset + start * _SAMPLE_TYPE.itemsize)
    return np.frombuffer(file.read((stop - start) * _SAMPLE_TYPE.itemsize), _SAMPLE_TYPE)


@cache_per_file
def _scan_file(
    path: Path, data_offset: int, frame_count: int
) -> tuple[list[Segment], NDArray[np.float64]]:
    """Return the file's segments, and the power spectrum of its background noise."""
    first_aligned = -(data_offset // _SAMPLE_TYPE.itemsize) % MARKER_FRAMES
    segments: list[Segment] = []
    spectra = []

    def append_segment(length: int, stored_start: int | None) -> None:
        start = segments[-1].stop if segments else 0
        if stored_start is None and segments and segments[-1].stored_start is None:
            segments[-1] = segments[-1]._replace(stop=start + length)
        elif length:
            segments.append(Segment(start, start + length, stored_start))

    position = 0
    with path.open("rb") as file:
        for start in range(first_aligned, frame_count, BLOCK_FRAMES):
            samples = _read_stored(file, data_offset, start, min(start + BLOCK_FRAMES, frame_count))
            blocks = samples[: len(samples) // MARKER_FRAMES * MARKER_FRAMES]
            blocks = blocks.reshape(-1, MARKER_FRAMES)
            block_counts = _count_skipped_blocks(blocks)
            for index in np.flatnonzero(block_counts).tolist():
                marker_start = start + index * MARKER_FRAMES
                append_segment(marker_start - position, position)
                append_segment(int(block_counts[index]) * MARKER_FRAMES, None)
                position = marker_start + MARKER_FRAMES
            if not block_counts.all():
                spectra.append(_estimate_noise_spectrum(blocks[block_counts == 0]))
    append_segment(frame_count - position, position)
    return segments, np.median(spectra or np.zeros((1, MARKER_FRAMES // 2 + 1)), axis=0)


def _count_skipped_blocks(blocks: NDArray[np.int16]) -> NDArray[np.int64]:
    """Return how many quiet blocks each of `blocks` [blocks, 256] stands for; 0 if it is audio."""
    bits = blocks[:, :MARKER_BITS]
    counts = np.where((np.abs(bits) == 1).all(axis=1), (bits == 1) @ 2 ** np.arange(MARKER_BITS), 0)
    # The recorder writes the first and last skipped blocks of a file as plain zeros, and a
    # file that was expanded has zeros for all of them.
    counts[~bits.any(axis=1)] = 1
    return np.where(blocks[:, MARKER_BITS:].any(axis=1), 0, counts)


def _estimate_noise_spectrum(blocks: NDArray[np.int16]) -> NDArray[np.float64]:
    """Return the noise power of each frequency bin. The median over `blocks` ignores events."""
    window = np.hanning(MARKER_FRAMES)
    power = np.abs(np.fft.rfft(blocks * 2.0**-15 * window)) ** 2 / np.sum(window**2)
    median: NDArray[np.float64] = np.median(power, axis=0) / np.log(2)
    return median


def _synthesize_noise(spectrum: NDArray[np.float64]) -> Samples:
    """Return a seamless loop of noise with the power `spectrum`."""
    white = np.fft.rfft(np.random.default_rng(0).standard_normal(NOISE_LOOP_FRAMES))
    power = np.interp(np.linspace(0, 1, len(white)), np.linspace(0, 1, len(spectrum)), spectrum)
    return np.fft.irfft(white * np.sqrt(power)).astype(np.float32)


def _read_blocks(
    file: IO[bytes],
    data_offset: int,
    segments: list[Segment],
    spectrum: NDArray[np.float64],
    start: int,
    stop: int,
) -> Iterator[Samples]:
    # Noise fills the gaps, since a model never trained on digital silence detects events in it.
    noise = _synthesize_noise(spectrum)
    while start < stop:
        segment = segments[bisect_right(segments, start, key=lambda segment: segment.stop)]
        length = min(min(stop, segment.stop) - start, BLOCK_FRAMES)
        if segment.stored_start is None:
            samples = noise[start % NOISE_LOOP_FRAMES :][:length]
        else:
            first = segment.stored_start + start - segment.start
            samples = _read_stored(file, data_offset, first, first + length) * np.float32(2**-15)
        if not len(samples):
            break
        start += len(samples)
        yield samples[:, None]
