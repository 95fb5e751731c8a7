"""Converts decoded blocks to a model's input. No result depends on the size of the blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from harness.audio.reader import AudioError, Samples

POLARITY_SEGMENT_SECONDS = 0.5
POLARITY_STRIDE = 7
"""Every seventh frame is enough to estimate a correlation."""
INVERTED_CORRELATION = -0.7
"""A channel that correlates with the first below this value would cancel it in the average."""
POLARITY_FADE_SECONDS = 0.01

MAX_FLOAT_PEAK = 16
"""Floats beyond 24 dB above full scale are taken for integers that were not scaled."""
MIN_SCALE_CHECK_SAMPLES = 1000

DC_SEGMENT_COUNT = 32
MIN_DC_OFFSET = 1e-4
MIN_DC_RATIO = 2.0
"""A DC offset exceeds the mean absolute deviation of the segments' means by this factor."""


def convert_blocks(
    blocks: Iterable[Samples],
    source_rate: float,
    sample_rate: int,
    channel: int | None = None,
    source_name: str = "The audio",
) -> Iterator[Samples]:
    """Convert [frames, channels] `blocks` at `source_rate` Hz to mono blocks at `sample_rate` Hz.

    `channel` counts from 1. If it is None, the channels are mixed down, which delays the output by
    up to `POLARITY_SEGMENT_SECONDS`. Errors name `source_name`.
    """

    def select_channels(block: Samples) -> Samples:
        check_channel(channel, block.shape[1], source_name)
        selected = block if channel is None else block[:, channel - 1 : channel]
        check_finite(selected, source_name)
        return selected

    mono_blocks = _mix_down(map(select_channels, blocks), source_rate)
    if source_rate == sample_rate:
        yield from mono_blocks
        return
    resampler = soxr.ResampleStream(source_rate, sample_rate, 1)
    yield from map(resampler.resample_chunk, mono_blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def find_full_scale(array: NDArray[Any]) -> float:
    """Return the full scale of `array`'s type. Raise `AudioError` if its values contradict it."""
    peak = max(float(array.max()), -float(array.min()))
    is_float = array.dtype.kind == "f"
    if is_float:
        is_misscaled = MAX_FLOAT_PEAK < peak < np.inf
    else:
        # Narrower samples that are scaled to 32 bits have a low byte of 0, however quiet they are.
        is_narrow = array.itemsize == 4 and peak <= 2**15 and array.size >= MIN_SCALE_CHECK_SAMPLES
        is_misscaled = array.itemsize > 4 or (is_narrow and bool((array & 0xFF).any()))
    if is_misscaled:
        raise AudioError(
            f"The scale of {array.dtype} samples with a peak of {peak:g} is unknown. Pass floats "
            "from -1 to 1, such as `samples / 32768` for 16-bit values."
        )
    return 1.0 if is_float else np.iinfo(array.dtype).max + 1.0


def check_channel(channel: int | None, channel_count: int, source_name: str) -> None:
    """Raise `AudioError` unless `channel` is None or from 1 to `channel_count`."""
    if channel is not None and not 1 <= channel <= channel_count:
        raise AudioError(
            f"{source_name} has no channel {channel}: it has {channel_count}, counted from 1."
        )


def check_finite(samples: Samples, source_name: str) -> None:
    """Raise `AudioError` if any of `samples` is NaN or infinite."""
    if not np.isfinite(samples).all():
        raise AudioError(f"{source_name} holds samples that are NaN or infinite.")


def average_channels(block: Samples) -> Samples:
    """Map [frames, channels] to [frames]. It is several times faster than `mean(axis=1)`."""
    if block.shape[1] == 1:
        return np.ascontiguousarray(block[:, 0])
    return sum(block.T[1:], block[:, 0]) / block.shape[1]


def _mix_down(blocks: Iterable[Samples], sample_rate: float) -> Iterator[Samples]:
    """Average the channels, after inverting any that is in opposite phase to the first."""
    segment_length = max(1, round(POLARITY_SEGMENT_SECONDS * sample_rate))
    corrector = _PolarityCorrector(max(1, round(POLARITY_FADE_SECONDS * sample_rate)))
    remainder = np.zeros((0, 0), np.float32)
    for block in blocks:
        if block.shape[1] == 1:
            yield average_channels(block)
            continue
        frames = np.concatenate([remainder, block]) if len(remainder) else block
        whole, remainder = np.split(frames, [len(frames) // segment_length * segment_length])
        if len(whole):
            yield average_channels(corrector.correct(whole, segment_length))
    if len(remainder):
        yield average_channels(corrector.correct(remainder, len(remainder)))


class _PolarityCorrector:
    """Inverts a channel from the segment in which it opposes the first until they agree again."""

    def __init__(self, fade_length: int) -> None:
        self._fade_length = fade_length
        self._is_inverted: NDArray[np.bool_] | None = None

    def correct(self, frames: Samples, segment_length: int) -> Samples:
        """Return `frames` [segments * segment_length, channels] with opposing channels inverted."""
        segments = frames.reshape(-1, segment_length, frames.shape[1])
        covariances, is_opposing = _compare_with_first_channel(segments[:, ::POLARITY_STRIDE])
        if self._is_inverted is None:
            self._is_inverted = is_opposing[0]
        if not (self._is_inverted.any() or is_opposing.any()):
            return frames
        corrected = segments.copy()
        fade = np.minimum(np.arange(1, segment_length + 1) / self._fade_length, 1)
        for index, segment in enumerate(corrected):
            was_inverted = self._is_inverted
            self._is_inverted = is_opposing[index] | (was_inverted & (covariances[index] <= 0))
            inversion = np.outer(1 - fade, was_inverted) + np.outer(fade, self._is_inverted)
            # Inverting around the mean keeps a DC offset constant, so that it can be removed later.
            segment -= 2 * inversion * (segment - segment.mean(axis=0, dtype=np.float64))
        return corrected.reshape(frames.shape)


def _compare_with_first_channel(segments: Samples) -> tuple[Samples, NDArray[np.bool_]]:
    """Return each channel's covariance with the first, and whether it is in opposite phase.

    `segments` is [segments, frames, channels], and both results are [segments, channels].
    """
    # Channel-major, since reductions over interleaved samples are several times slower.
    centered = segments.transpose(0, 2, 1).copy()
    centered -= centered.mean(axis=2, keepdims=True)
    norms = np.sqrt(np.einsum("scf,scf->sc", centered, centered))
    covariances = np.einsum("scf,sf->sc", centered, centered[:, 0])
    return covariances, covariances < INVERTED_CORRELATION * norms * norms[:, :1]


def remove_dc_offset(samples: Samples) -> Samples:
    """Return `samples` [frames] minus their DC offset, or unchanged if they have none.

    Low-frequency sound also has a nonzero mean, but unlike an offset, that mean varies over time.
    """
    segment_length = len(samples) // DC_SEGMENT_COUNT
    if not segment_length:
        return samples
    segments = samples[: segment_length * DC_SEGMENT_COUNT].reshape(DC_SEGMENT_COUNT, -1)
    means = np.einsum("sf->s", segments) / segment_length
    offset = means.mean()
    if abs(offset) < MIN_DC_OFFSET or abs(offset) < MIN_DC_RATIO * np.abs(means - offset).mean():
        return samples
    centered: Samples = samples - offset
    return centered
