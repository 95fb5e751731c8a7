from pydantic import NonNegativeFloat

from harness_plugins.decoders.batched import Scores
from harness_plugins.decoders.fitted_median import FILTER_LENGTHS
from harness_plugins.decoders.fitting import FittedDecoder, Setting
from harness_plugins.decoders.median_filter import compute_running_median
from harness_plugins.options import Candidates, Fraction, KernelSize


class TagMask(FittedDecoder):
    """The fitted median, set to zero where the clip probability is below a fitted minimum."""

    def __init__(
        self,
        *,
        frames: Candidates[KernelSize] = FILTER_LENGTHS,
        least_tag: Candidates[Fraction] = (0.5, 0.0, 0.2, 0.7),
        collar: NonNegativeFloat = 0.2,
        offset_fraction: Fraction = 0.2,
    ) -> None:
        super().__init__(collar, offset_fraction, frames=frames, least_tag=least_tag)
        self.context_frames = max(frames) // 2

    def apply_setting(self, frames: Scores, tags: Scores, setting: Setting) -> Scores:
        return compute_running_median(frames, setting["frames"]) * (tags >= setting["least_tag"])
