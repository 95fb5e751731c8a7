import numpy as np
from numpy.typing import NDArray

from harness_plugins.decoders.batched import BatchedDecoder, Scores
from harness_plugins.options import Fraction, KernelSize

# Up to this filter length, elementwise minima and maxima are faster than sorting each window.
_MAX_SORTING_NETWORK_LENGTH = 21


def compute_running_median(scores: Scores, length: int) -> Scores:
    """Filter [recordings, frames, C] along the frames, which are mirrored at both ends."""
    radius, frame_count = length // 2, scores.shape[1]
    padded = np.pad(scores, ((0, 0), (radius, radius), (0, 0)), mode="symmetric")
    if length > _MAX_SORTING_NETWORK_LENGTH:
        windows = np.lib.stride_tricks.sliding_window_view(padded, length, axis=1)
        return np.sort(windows, axis=-1)[..., radius].copy()
    # An insertion sort that keeps the radius + 1 smallest values. The last of them is the median.
    smallest: list[Scores] = []
    for shift in range(length):
        inserted = padded[:, shift : shift + frame_count]
        # A lower rank can no longer reach the median's position with the values that remain.
        for rank in range(max(0, shift - radius - 1), len(smallest)):
            current = smallest[rank]
            smallest[rank] = np.minimum(current, inserted)
            if rank < radius:
                inserted = np.maximum(current, inserted)
        if shift <= radius:
            smallest.append(inserted)
    return smallest[radius]


class MedianFilter(BatchedDecoder):
    """A running median over each class's scores, and one threshold for all classes."""

    def __init__(self, *, frames: KernelSize = 7, threshold: Fraction = 0.5) -> None:
        self.length, self.threshold = frames, threshold
        self.context_frames = frames // 2

    def process_arrays(self, frames: Scores, tags: Scores) -> Scores:
        return compute_running_median(frames, self.length)

    def thresholds(self, classes: int) -> NDArray[np.float64]:
        return np.full(classes, self.threshold)
