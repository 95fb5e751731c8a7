"""A sparse fingerprint by which a clip is found inside a longer file, without decoding either.

A landmark is the hash of the samples that follow the peak of a short segment. A peak is mostly
still the peak of its segment when the segments shift, so an unaltered excerpt shares over half of
its landmarks with the file that it was cut from.
"""

import numpy as np
from numpy.typing import NDArray

from harness.audio.reader import Samples

SEGMENT_SECONDS = 0.25
CONTEXT_LENGTH = 32
LANDMARK_TYPE = np.dtype("<u8")
OFFSET_BITS = 16
"""The low bits of a landmark hold its peak's index in the segment, which no gain changes."""

_CONTEXT_OFFSETS = np.arange(CONTEXT_LENGTH)
# A polynomial hash modulo 2**64; the base is an arbitrary odd number.
_HASH_WEIGHTS = np.full(CONTEXT_LENGTH, 0x9E3779B97F4A7C15, np.uint64).cumprod()


def compute_landmarks(samples: Samples, sample_rate: int) -> NDArray[np.uint64]:
    """Return at most one landmark for each whole segment of mono `samples` at `sample_rate` Hz."""
    segment_length = max(CONTEXT_LENGTH, round(SEGMENT_SECONDS * sample_rate))
    segment_count = len(samples) // segment_length
    segments = samples[: segment_count * segment_length].reshape(segment_count, segment_length)
    peaks = segments.argmax(axis=1) + np.arange(segment_count) * segment_length
    contexts = samples.take(peaks[:, None] + _CONTEXT_OFFSETS, mode="clip")
    # Silent and clipped passages repeat their samples, and occur in unrelated files.
    is_distinctive = (contexts[:, 1:] != contexts[:, :-1]).sum(axis=1) > 0.75 * CONTEXT_LENGTH
    hashes = (contexts.view(np.uint32) @ _HASH_WEIGHTS).astype(LANDMARK_TYPE)
    offsets = (peaks % segment_length % 2**OFFSET_BITS).astype(LANDMARK_TYPE)
    return (hashes >> OFFSET_BITS << OFFSET_BITS | offsets)[is_distinctive].astype(LANDMARK_TYPE)
