"""Detected events, as `predict` and streams report them."""

from collections.abc import Mapping
from dataclasses import replace

from harness.scoring import FrameScores
from harness.tables import Event

CONFIDENCE_DECIMALS = 4


def list_detections(scores: FrameScores, thresholds: Mapping[str, float]) -> list[list[Event]]:
    """Return the events of each clip in `scores`, sorted by onset."""
    events = scores.detect(thresholds)
    assert events.confidence is not None
    events = replace(events, confidence=events.confidence.astype(float).round(CONFIDENCE_DECIMALS))
    return [sorted(clip_events) for clip_events in events.group_by_clip().values()]
