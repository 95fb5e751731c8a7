"""Finds training recordings that hold the audio of an evaluation split.

Each `find_*` function takes the `candidates` to check and the `evaluation` recordings.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from harness.audio import AudioFile, Samples
from harness.audio.landmarks import LANDMARK_TYPE
from harness.data.dataset import Recording
from harness.tables.names import get_clip_key

MIN_OVERLAP_SECONDS = 1e-3
"""Adjacent spans may overlap by less, from rounding."""

MAX_SAME_NAME_FILES = 20
"""A filename that more evaluation files share says nothing about which may be the original."""
MAX_CODEC_DELAY_SECONDS = 0.25
COMPARED_SECONDS = 5.0
COMPARED_SAMPLE_RATE = 8000
MIN_COPY_CORRELATION = 0.8

MIN_SHARED_LANDMARKS = 2
MIN_SHARED_LANDMARK_RATIO = 0.2
"""Relative to the landmarks of the shorter recording."""
SUFFICIENT_SHARED_LANDMARKS = 20

AUDIOSET_CLIP_SECONDS = 10
"""AudioSet's names span this long, even where the video ends earlier."""
VIDEO_SPAN_TOLERANCE_SECONDS = 1

# `<YouTube video ID>_<start>_<end>`. AudioSet's tools put a `Y` before the ID.
_VIDEO_CLIP_NAME = re.compile(
    r"Y?([\w-]{10}[AEIMQUYcgkosw048])_(\d{1,5}(?:\.\d+)?)_(\d{1,5}(?:\.\d+)?)", re.ASCII
)


class SourceSpan(NamedTuple):
    """The interval, in seconds, that a recording covers in the source identified by `key`."""

    key: Hashable
    start: float
    end: float


def find_identical(
    candidates: Sequence[Recording], evaluation: Sequence[Recording]
) -> dict[int, Recording]:
    """Map the index of each candidate that has an evaluation recording's samples to the latter."""

    def get_span(recording: Recording) -> SourceSpan | None:
        return None if recording.silent else _get_file_span(recording, recording.content_hash)

    return dict(_pair_overlapping(candidates, evaluation, get_span))


def find_copies(candidates: Sequence[Recording], evaluation: Sequence[Recording]) -> set[int]:
    """Return the indices of identical candidates, and of converted copies that kept their name."""

    def get_span(recording: Recording) -> SourceSpan:
        path = recording.audio.path
        return _get_file_span(recording, (path.parent, get_clip_key(path.name)))

    indices = set(find_identical(candidates, evaluation))
    indices.update(index for index, _ in _pair_overlapping(candidates, evaluation, get_span))
    return indices | _find_copies_in_other_directories(candidates, evaluation)


def _find_copies_in_other_directories(
    candidates: Sequence[Recording], evaluation: Sequence[Recording]
) -> set[int]:
    """Names such as `0001` recur in unrelated directories, so the audio has to match too."""
    paths = {recording.audio.path for recording in evaluation}
    file_counts = Counter(get_clip_key(path.name) for path in paths)

    def get_span(recording: Recording) -> SourceSpan | None:
        key = get_clip_key(recording.audio.path.name)
        return _get_file_span(recording, key) if file_counts[key] <= MAX_SAME_NAME_FILES else None

    @cache
    def get_format(audio: AudioFile) -> tuple[str, int]:
        return audio.path.suffix.lower(), audio.sample_rate

    @lru_cache(maxsize=256)
    def read_middle(audio: AudioFile) -> Samples:
        start = max(0, (audio.duration - COMPARED_SECONDS) / 2)
        return audio.span(start, COMPARED_SECONDS).read(COMPARED_SAMPLE_RATE)

    def is_copy(first: AudioFile, second: AudioFile) -> bool:
        return (
            abs(first.duration - second.duration) <= MAX_CODEC_DELAY_SECONDS
            and get_format(first) != get_format(second)
            and _correlate(read_middle(first), read_middle(second)) > MIN_COPY_CORRELATION
        )

    pairs = _pair_overlapping(candidates, evaluation, get_span)
    return {index for index, other in pairs if is_copy(candidates[index].audio, other.audio)}


def find_video_overlaps(
    candidates: Sequence[Recording], evaluation: Sequence[Recording]
) -> set[int]:
    """Return the indices of candidates named after the same seconds of the same video."""

    def get_span(recording: Recording) -> SourceSpan | None:
        match = _VIDEO_CLIP_NAME.fullmatch(recording.audio.path.stem)
        if not match:
            return None
        start, end, duration = float(match[2]), float(match[3]), recording.audio.duration
        # `soundscapes_1_500` also matches, but its numbers do not fit its duration.
        min_span = duration - VIDEO_SPAN_TOLERANCE_SECONDS
        max_span = max(duration, AUDIOSET_CLIP_SECONDS) + VIDEO_SPAN_TOLERANCE_SECONDS
        return SourceSpan(match[1], start, end) if min_span <= end - start <= max_span else None

    return {index for index, _ in _pair_overlapping(candidates, evaluation, get_span)}


def find_shared_passages(
    candidates: Sequence[Recording], evaluation: Sequence[Recording]
) -> set[int]:
    """Return the indices of candidates whose file shares a passage with another, evaluated file."""
    files = list({recording.content_hash: recording for recording in evaluation}.values())
    landmarks, file_indices = _concatenate_landmarks(files)
    landmarks, first_positions = np.unique(landmarks, return_index=True)
    if not len(landmarks):
        return set()
    queries, candidate_indices = _concatenate_landmarks(candidates)
    positions = np.searchsorted(landmarks, queries).clip(max=len(landmarks) - 1)
    is_match = landmarks[positions] == queries
    matches = set(zip(candidate_indices[is_match], positions[is_match], strict=True))
    shared_counts = Counter(
        (int(index), file_indices[first_positions[position]]) for index, position in matches
    )
    indices = set()
    for (index, file_index), shared_count in shared_counts.items():
        pair = candidates[index], files[file_index]
        landmark_count = min(len(r.audio.landmarks) for r in pair) // LANDMARK_TYPE.itemsize
        required_count = np.clip(
            MIN_SHARED_LANDMARK_RATIO * landmark_count,
            MIN_SHARED_LANDMARKS,
            SUFFICIENT_SHARED_LANDMARKS,
        )
        if shared_count >= required_count and pair[0].content_hash != pair[1].content_hash:
            indices.add(index)
    return indices


def _concatenate_landmarks(recordings: Sequence[Recording]) -> tuple[np.ndarray, np.ndarray]:
    """Return all landmarks of `recordings`, and the index of the recording of each."""
    encoded = [recording.audio.landmarks for recording in recordings]
    counts = np.array([len(content) // LANDMARK_TYPE.itemsize for content in encoded], np.intp)
    return np.frombuffer(b"".join(encoded), LANDMARK_TYPE), np.arange(len(counts)).repeat(counts)


def _get_file_span(recording: Recording, key: Hashable) -> SourceSpan:
    return SourceSpan(key, recording.audio.start, recording.audio.start + recording.audio.duration)


def _pair_overlapping(
    candidates: Sequence[Recording],
    evaluation: Sequence[Recording],
    get_span: Callable[[Recording], SourceSpan | None],
) -> Iterator[tuple[int, Recording]]:
    """Yield (candidate index, evaluation recording) for the pairs that overlap in one source."""
    spans_by_key = defaultdict(list)
    for recording in evaluation:
        span = get_span(recording)
        if span:
            spans_by_key[span.key].append((span, recording))
    for index, span in enumerate(map(get_span, candidates)):
        if span is None:
            continue
        for other, recording in spans_by_key.get(span.key, ()):
            if min(span.end, other.end) - max(span.start, other.start) > MIN_OVERLAP_SECONDS:
                yield index, recording


def _correlate(first: Samples, second: Samples) -> float:
    """Return the largest normalized cross-correlation of two signals, at any lag."""
    # Differencing attenuates mains hum and wind, which correlate between unrelated recordings.
    first, second = np.diff(first, prepend=first[:1]), np.diff(second, prepend=second[:1])
    norm = float(np.linalg.norm(first) * np.linalg.norm(second))
    if not norm:
        return 0.0
    size = 1 << (len(first) + len(second)).bit_length()
    correlation = np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size).conj())
    return float(correlation.max()) / norm
