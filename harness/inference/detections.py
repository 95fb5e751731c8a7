"""A detected event, as `predict` and streams report it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from harness.scoring import FrameScores

CONFIDENCE_DECIMALS = 4


class Detection(NamedTuple):
    onset: float
    """The start time, in seconds from the start of the recording."""
    offset: float
    event_label: str
    confidence: float
    """The mean of the decoder's scores over the event, from 0 to 1."""


def list_detections(scores: FrameScores, thresholds: Mapping[str, float]) -> list[list[Detection]]:
    """Return the events of each clip in `scores`, sorted by onset."""
    events = scores.detect(thresholds)
    assert events.confidence is not None
    detections_by_clip: list[list[Detection]] = [[] for _ in scores.clips]
    columns = (events.clip, events.onset, events.offset, events.label, events.confidence)
    for clip, onset, offset, label, confidence in zip(
        *map(np.ndarray.tolist, columns), strict=True
    ):
        rounded = round(confidence, CONFIDENCE_DECIMALS)
        detections_by_clip[clip].append(Detection(onset, offset, events.classes[label], rounded))
    return [sorted(detections) for detections in detections_by_clip]
