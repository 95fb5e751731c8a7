"""Runs a search's classifier and decoder over the index."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from harness.decoding import RawScores
from harness.search.index import IndexEntry
from harness.search.model import SearchModel
from harness.search.verdicts import TIME_DECIMALS

MIN_CONFIDENCE = 0.2
CHUNK_FRAMES = 100_000
"""The frames that are decoded at once. A longer recording's event may be split at a chunk's end."""

Segment = tuple[int, RawScores]
"""A recording's position in the index, and the scores of a part of it."""


def find_detections(model: SearchModel, index: Mapping[str, IndexEntry]) -> dict[str, pd.DataFrame]:
    """Return each class's detections above `MIN_CONFIDENCE`, with the columns of candidates."""
    parts = defaultdict(list)
    for segments in _score_chunks(model, index.values()):
        recordings, raw = zip(*segments, strict=True)
        scores = model.detector.decode({str(key): value for key, value in enumerate(raw)})
        events = scores.detect(MIN_CONFIDENCE)
        assert events.confidence is not None
        rows = np.column_stack(
            [np.array(recordings)[events.clip], events.onset, events.offset, events.confidence]
        )
        for column, label in enumerate(events.classes):
            parts[label].append(rows[events.label == column])
    detections, filenames = {}, pd.CategoricalDtype(list(index))
    for label in model.detector.classes:
        codes, onsets, offsets, confidences = np.concatenate(parts.pop(label)).T
        detections[label] = pd.DataFrame(
            {
                "filename": pd.Categorical.from_codes(codes.astype(int), dtype=filenames),
                "onset": onsets.round(TIME_DECIMALS),
                "offset": offsets.round(TIME_DECIMALS),
                "event_label": pd.Categorical.from_codes(
                    np.zeros(len(codes), np.int8), pd.Index([label])
                ),
                "confidence": confidences,
            }
        )
    return detections


def _score_chunks(model: SearchModel, entries: Iterable[IndexEntry]) -> Iterator[list[Segment]]:
    segments: list[Segment] = []
    frame_count = 0
    for position, entry in enumerate(entries):
        for start in range(0, entry.frame_count, CHUNK_FRAMES):
            if frame_count >= CHUNK_FRAMES:
                yield segments
                segments, frame_count = [], 0
            frames = model.classify(entry.read(start, start + CHUNK_FRAMES))
            times = np.arange(start, start + len(frames) + 1) * model.grid.frame_seconds
            segments.append((position, RawScores(frames, frames, times.clip(0, entry.duration))))
            frame_count += len(frames)
    yield segments
