"""Sound event bounding boxes by change detection (Ebbers et al., arXiv 2406.04212)."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat

from harness_plugins.decoders.batched import Scores
from harness_plugins.decoders.fitting import FittedDecoder, Setting
from harness_plugins.options import Candidates, Fraction

Indices = NDArray[np.intp]

# A box may merge with the next one at any distance. A stream waits this many frames for that.
_MERGE_CONTEXT_FRAMES = 16


class Boxes(FittedDecoder):
    """Events as boxes with one score each, so that a threshold never moves a boundary.

    The maxima and minima of a step filter, `step_frames` to each side, are onsets and offsets. Two
    boxes merge unless one peaks at `gap_ratio` times the minimum of the gap between them. A box's
    score is the mean of the frame probability times the clip probability to the `tag_power`.
    """

    def __init__(
        self,
        *,
        step_frames: Candidates[Annotated[int, Field(ge=1, le=10_000)]] = (4, 1, 2, 6),
        gap_ratio: Candidates[Annotated[float, Field(ge=1)]] = (2.0, 1.5, 3.0, 5.0),
        tag_power: Candidates[NonNegativeFloat] = (0.0, 1.0),
        collar: NonNegativeFloat = 0.2,
        offset_fraction: Fraction = 0.2,
    ) -> None:
        super().__init__(
            collar,
            offset_fraction,
            step_frames=step_frames,
            gap_ratio=gap_ratio,
            tag_power=tag_power,
        )
        self.context_frames = max(step_frames) + _MERGE_CONTEXT_FRAMES

    def apply_setting(self, frames: Scores, tags: Scores, setting: Setting) -> Scores:
        rows = _to_rows(frames)
        edges = _find_edges(rows, setting["step_frames"])
        if not len(edges):
            return np.zeros_like(frames)
        edges = _merge_boxes(rows, edges, setting["gap_ratio"])
        weighted = _to_rows(frames * tags ** setting["tag_power"]) if setting["tag_power"] else rows
        lengths = np.diff(edges, prepend=0, append=rows.size)
        means = np.add.reduceat(weighted.ravel(), edges)[::2] / lengths[1::2]
        segment_scores = np.zeros(len(lengths), np.float32)
        segment_scores[1::2] = np.minimum(means, 1)
        boxed = np.repeat(segment_scores, lengths).reshape(rows.shape)
        return boxed[..., :-1].swapaxes(1, 2)


def _to_rows(scores: Scores) -> Scores:
    """[recordings, frames, C] -> [recordings, C, frames + 1]. Each row ends with a zero."""
    recording_count, frame_count, class_count = scores.shape
    rows = np.zeros((recording_count, class_count, frame_count + 1), np.float32)
    rows[..., :-1] = scores.swapaxes(1, 2)
    return rows


def _find_edges(rows: Scores, step_frames: int) -> Indices:
    """Return alternating onsets and offsets, as indices into the flattened `rows`."""
    # The difference between the step filter's outputs at consecutive frame boundaries.
    slope = np.zeros(rows.shape)
    slope[..., :-step_frames] = rows[..., step_frames:]
    slope[..., step_frames:] += rows[..., :-step_frames]
    slope -= 2 * rows
    slope[..., -1] = 1  # closes a box that reaches the end of its row
    nonzero = np.flatnonzero(slope != 0)
    is_falling = (slope < 0).ravel()[nonzero]
    return nonzero[np.diff(is_falling, prepend=False)]


def _merge_boxes(rows: Scores, edges: Indices, gap_ratio: float) -> Indices:
    """Remove the offset and onset around each shallow gap."""
    peaks = np.maximum.reduceat(rows.ravel(), edges)[::2]
    # A gap between two rows contains the zero that ends the first, so it is never shallow.
    gap_minima = np.minimum.reduceat(rows.ravel(), edges)[1:-1:2]
    is_shallow = np.maximum(peaks[:-1], peaks[1:]) < gap_ratio * gap_minima.astype(np.float64)
    is_kept = np.ones(len(edges), bool)
    is_kept[1:-1] = ~np.repeat(is_shallow, 2)
    return edges[is_kept]
