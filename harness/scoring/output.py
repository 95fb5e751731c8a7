"""A system's output for a test set."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.scoring.arrays import Floats
from harness.scoring.frame_scores import FrameScores, Thresholds
from harness.tables import Events


def make_threshold_grid(count: int) -> Floats:
    """Return the midpoints of `count` equal steps in [0, 1]; 50 gives 0.01, 0.03, ..., 0.99."""
    return (2 * np.arange(count) + 1) / (2 * count)


class Output:
    """Frame scores, events, the events at several operating points, or any combination.

    Inputs are scored as given. Without `events`, the events are the runs of `scores` above
    `thresholds`. Without `operating_points`, PSDS sweeps a threshold over `scores`.
    """

    def __init__(
        self,
        scores: FrameScores | None = None,
        thresholds: Thresholds = 0.5,
        events: Events | None = None,
        operating_points: Sequence[Events] | Mapping[Any, Events] | None = None,
    ) -> None:
        if scores is None and events is None and not operating_points:
            raise HarnessError("An output needs scores, events or operating points.")
        if isinstance(operating_points, Mapping):
            operating_points = list(operating_points.values())
        self.scores = scores
        self.thresholds = np.empty(0) if scores is None else scores.broadcast_thresholds(thresholds)
        self.given_events = events
        self.given_points = tuple(operating_points or ())

    @property
    def has_events(self) -> bool:
        return self.given_events is not None or self.scores is not None

    @property
    def has_operating_points(self) -> bool:
        return bool(self.given_points) or self.scores is not None

    @cached_property
    def events(self) -> Events:
        if self.given_events is not None:
            return self.given_events
        if self.scores is None:
            raise HarnessError("The output has only operating points; pass `events` or `scores`.")
        return self.scores.detect(self.thresholds)

    def operating_points(self, count: int = 50) -> tuple[Events, ...]:
        """Return the given operating points, or else the events at `count` thresholds."""
        if self.given_points or self.scores is None:
            return self.given_points
        return tuple(map(self.scores.detect, make_threshold_grid(count)))
