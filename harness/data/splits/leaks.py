"""Finds recordings that hold the same audio.

Each `find_*` function returns pairs of an index in `candidates` and an index in `evaluation`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from harness.audio import AudioFile, Samples
from harness.audio.landmarks import LANDMARK_TYPE, OFFSET_BITS
from harness.data.dataset import Recording
from harness.tables.names import get_clip_key

MIN_OVERLAP_SECONDS = 1e-3
"""Adjacent spans may overlap by less, from rounding."""

MAX_FILES_PER_KEY = 20
"""A filename or pattern of peaks that more files share does not identify an original."""
MAX_CODEC_DELAY_SECONDS = 0.25
COMPARED_SECONDS = 5.0
COMPARED_SAMPLE_RATE = 8000
COMPARED_PEAK_COUNT = 16
MIN_CONVERTED_CORRELATION = 0.8
MIN_RESCALED_CORRELATION = 0.98

SHARED_LANDMARK_LIMITS = (2, 20)
SHARED_LANDMARK_RATIO = 0.05
"""The landmarks that make a shared passage, relative to those of the shorter recording."""

AUDIOSET_CLIP_SECONDS = 10
"""AudioSet's names span this long, even where the video ends earlier."""
VIDEO_SPAN_TOLERANCE_SECONDS = 1

# `<YouTube video ID>_<start>_<end>`. AudioSet's tools put a `Y` before the ID.
_VIDEO_CLIP_NAME = re.compile(
    r"Y?([\w-]{10}[AEIMQUYcgkosw048])_(\d{1,5}(?:\.\d+)?)_(\d{1,5}(?:\.\d+)?)", re.ASCII
)

Recordings = Sequence[Recording]
Pairs = set[tuple[int, int]]


def find_shared_audio(candidates: Recordings, evaluation: Recordings) -> Pairs:
    """Return the pairs that any of the other functions finds."""
    finders = (find_identical, find_copies, find_video_overlaps, find_shared_passages)
    return set().union(*(find(candidates, evaluation) for find in finders))


def find_identical(candidates: Recordings, evaluation: Recordings) -> Pairs:
    """Return the pairs that overlap in files with the same samples."""
    return _pair_overlapping(candidates, evaluation, lambda r: [] if r.silent else [r.content_hash])


def find_copies(candidates: Recordings, evaluation: Recordings) -> Pairs:
    """Return converted copies that kept their name, and louder or quieter ones under any name."""

    @cache
    def get_format(path: Path) -> tuple[str, int]:
        return path.suffix.lower(), AudioFile(path, 0).sample_rate

    def list_path_keys(recording: Recording) -> list[Hashable]:
        return [(recording.audio.path.parent, get_clip_key(recording.audio.path.name))]

    def list_names(recording: Recording) -> list[Hashable]:
        return [get_clip_key(recording.audio.path.name)]

    def list_peak_patterns(recording: Recording) -> list[Hashable]:
        landmarks = np.frombuffer(recording.audio.landmarks, LANDMARK_TYPE)[:COMPARED_PEAK_COUNT]
        offsets = (landmarks % 2**OFFSET_BITS).tolist()
        if len(offsets) < 3:  # too short for a pattern
            return [(*list_names(recording), recording.audio.duration, *offsets)]
        return list(zip(offsets, offsets[1:], offsets[2:], strict=False))

    pairs = _pair_overlapping(candidates, evaluation, list_path_keys)
    # Names such as `0001` recur in unrelated directories, so the audio has to match too.
    same_names = _pair_overlapping(candidates, evaluation, list_names, MAX_FILES_PER_KEY)
    same_peaks = _pair_overlapping(candidates, evaluation, list_peak_patterns, MAX_FILES_PER_KEY)
    for pair in (same_names | same_peaks) - pairs:
        first, second = candidates[pair[0]].audio, evaluation[pair[1]].audio
        is_as_long = abs(first.duration - second.duration) <= MAX_CODEC_DELAY_SECONDS
        is_converted = (
            pair in same_names and is_as_long and get_format(first.path) != get_format(second.path)
        )
        threshold = MIN_CONVERTED_CORRELATION if is_converted else MIN_RESCALED_CORRELATION
        if (is_converted or pair in same_peaks) and _correlate(first, second) > threshold:
            pairs.add(pair)
    return pairs


def find_video_overlaps(candidates: Recordings, evaluation: Recordings) -> Pairs:
    """Return the pairs that are named after the same seconds of the same video."""

    def list_videos(recording: Recording) -> list[Hashable]:
        match = _VIDEO_CLIP_NAME.fullmatch(recording.audio.path.stem)
        # `soundscapes_1_500` also matches, but its numbers do not fit its duration.
        min_span = recording.audio.duration - VIDEO_SPAN_TOLERANCE_SECONDS
        max_span = max(recording.audio.duration, AUDIOSET_CLIP_SECONDS)
        max_span += VIDEO_SPAN_TOLERANCE_SECONDS
        is_clip = match and min_span <= float(match[3]) - float(match[2]) <= max_span
        return [match[1]] if match and is_clip else []

    def get_span(recording: Recording) -> tuple[float, float]:
        *_, start, end = recording.audio.path.stem.split("_")
        return float(start), float(end)

    return _pair_overlapping(candidates, evaluation, list_videos, get_span=get_span)


def find_shared_passages(candidates: Recordings, evaluation: Recordings) -> Pairs:
    """Pair each candidate with the first recordings of other files that share its passages."""
    landmarks, owners = _concatenate_landmarks(evaluation)
    landmarks, first_positions = np.unique(landmarks, return_index=True)
    if not len(landmarks):
        return set()
    queries, indices = _concatenate_landmarks(candidates)
    positions = np.searchsorted(landmarks, queries).clip(max=len(landmarks) - 1)
    is_match = landmarks[positions] == queries
    keys = np.unique(indices[is_match] * len(landmarks) + positions[is_match])
    indices, positions = np.divmod(keys, len(landmarks))
    counts = Counter(
        zip(indices.tolist(), owners[first_positions[positions]].tolist(), strict=True)
    )
    pairs = set()
    for (index, other_index), shared_count in counts.items():
        pair = candidates[index], evaluation[other_index]
        landmark_count = min(len(r.audio.landmarks) for r in pair) // LANDMARK_TYPE.itemsize
        required_count = np.clip(SHARED_LANDMARK_RATIO * landmark_count, *SHARED_LANDMARK_LIMITS)
        if shared_count >= required_count and pair[0].content_hash != pair[1].content_hash:
            pairs.add((index, other_index))
    # A file's landmarks are listed once, for the first of its spans.
    others_by_file = defaultdict(list)
    for index, other_index in pairs:
        others_by_file[candidates[index].content_hash].append(other_index)
    return {(i, j) for i, r in enumerate(candidates) for j in others_by_file[r.content_hash]}


def list_clusters(recordings: Recordings) -> list[list[str]]:
    """Return the content hashes of each set of files that share audio, neighbours in sequence."""
    files = list({recording.content_hash: recording for recording in recordings}.values())
    neighbours = defaultdict(set)
    for index, other_index in find_shared_audio(files, files):
        if index != other_index:
            neighbours[files[index].content_hash].add(files[other_index].content_hash)
            neighbours[files[other_index].content_hash].add(files[index].content_hash)
    clusters, visited = [], set()
    for start in sorted(neighbours, key=lambda key: (len(neighbours[key]), key)):
        if start not in visited:
            clusters.append([start])
            visited.add(start)
            for content_hash in clusters[-1]:  # a breadth-first search, which extends the list
                clusters[-1] += sorted(neighbours[content_hash] - visited)
                visited |= neighbours[content_hash]
    return clusters


def _concatenate_landmarks(recordings: Recordings) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes in the landmarks of each file, and the index of its first recording."""
    indices = {r.content_hash: index for index, r in reversed(list(enumerate(recordings)))}
    encoded = [recordings[index].audio.landmarks for index in indices.values()]
    counts = np.array([len(content) // LANDMARK_TYPE.itemsize for content in encoded], np.intp)
    hashes = np.frombuffer(b"".join(encoded), LANDMARK_TYPE) >> OFFSET_BITS
    return hashes, np.array([*indices.values()], np.intp).repeat(counts)


def _pair_overlapping(
    candidates: Recordings,
    evaluation: Recordings,
    list_keys: Callable[[Recording], Iterable[Hashable]],
    max_file_count: float = np.inf,
    get_span: Callable[[Recording], tuple[float, float]] = lambda recording: recording.span,
) -> Pairs:
    """Return the pairs that have overlapping spans, and a key of up to `max_file_count` files."""
    indices_by_key = defaultdict(list)
    for index, recording in enumerate(evaluation):
        for key in list_keys(recording):
            indices_by_key[key].append(index)
    for indices in indices_by_key.values():
        if len({evaluation[index].content_hash for index in indices}) > max_file_count:
            indices.clear()
    pairs = set()
    for index, recording in enumerate(candidates):
        for other_index in {i for key in list_keys(recording) for i in indices_by_key.get(key, ())}:
            starts, ends = zip(get_span(recording), get_span(evaluation[other_index]), strict=True)
            if min(ends) - max(starts) > MIN_OVERLAP_SECONDS:
                pairs.add((index, other_index))
    return pairs


def _correlate(first: AudioFile, second: AudioFile) -> float:
    """Return the largest normalized cross-correlation of the middle of their common file times."""
    start = max(first.start, second.start)
    seconds = min(first.start + first.duration, second.start + second.duration) - start
    start += max(0, (seconds - COMPARED_SECONDS) / 2)
    signals: list[Samples] = []
    for audio in (first, second):
        span = audio.span(start - audio.start, min(seconds, COMPARED_SECONDS))
        samples = span.read(COMPARED_SAMPLE_RATE)
        # Differencing attenuates mains hum and wind, which correlate between unrelated recordings.
        signals.append(np.diff(samples, prepend=samples[:1]))
    norm = float(np.linalg.norm(signals[0]) * np.linalg.norm(signals[1]))
    size = 1 << sum(map(len, signals)).bit_length()
    spectrum = np.fft.rfft(signals[0], size) * np.fft.rfft(signals[1], size).conj()
    return float(np.fft.irfft(spectrum, size).max()) / norm if norm else 0.0
