from pydantic import NonNegativeFloat

from harness_plugins.decoders.batched import Scores
from harness_plugins.decoders.fitting import FittedDecoder, Setting
from harness_plugins.decoders.median_filter import compute_running_median
from harness_plugins.options import Candidates, Fraction, KernelSize

FILTER_LENGTHS = (7, 1, 3, 5, 11, 15, 21, 31)


class FittedMedian(FittedDecoder):
    """A running median, with its length and a threshold fitted for each class."""

    def __init__(
        self,
        *,
        frames: Candidates[KernelSize] = FILTER_LENGTHS,
        collar: NonNegativeFloat = 0.2,
        offset_fraction: Fraction = 0.2,
    ) -> None:
        super().__init__(collar, offset_fraction, frames=frames)
        self.context_frames = max(frames) // 2

    def apply_setting(self, frames: Scores, tags: Scores, setting: Setting) -> Scores:
        return compute_running_median(frames, setting["frames"])
