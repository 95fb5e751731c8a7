from typing import ClassVar

import torch
from torch import Tensor

from harness import Augmentation, Batch
from harness_plugins.augmentations.mixing import sample_pair_indices
from harness_plugins.options import Fraction


class Splice(Augmentation):
    """Replaces a random range of each clip's frames, with their targets, by another clip's.

    This is CutMix (arXiv 1905.04899) along time. It gives long events more onsets and offsets, and
    each event more contexts. The range covers at most `max_fraction` of the clip, and wraps around
    at its end. A clip with tags is unchanged, since the range may hold the tagged event.
    """

    configured_options: ClassVar = {"splice_probability": "probability"}

    def __init__(self, *, probability: Fraction = 0.7, max_fraction: Fraction = 0.5) -> None:
        self.probability, self.max_fraction = probability, max_fraction

    def __call__(self, batch: Batch, generator: torch.Generator) -> Batch:
        if not self.probability:
            return batch
        clip_count, frame_count = batch.valid.shape
        order_samples, splice_samples, starts, lengths = torch.rand(
            4, clip_count, generator=generator, device=generator.device
        )
        is_spliced = (splice_samples < self.probability) & batch.has_frames & ~batch.has_tags
        pair_indices = sample_pair_indices(batch, order_samples, is_spliced)
        positions = (torch.arange(frame_count, device=generator.device) + 0.5) / frame_count
        in_range = (positions - starts[:, None]) % 1 < self.max_fraction * lengths[:, None]
        own_indices = torch.arange(clip_count, device=generator.device)
        source_clips = torch.where(in_range, pair_indices[:, None], own_indices[:, None])

        def splice(values: Tensor, stride: int = 1) -> Tensor:
            indices = torch.arange(values.shape[1], device=generator.device)
            return values[source_clips[:, (indices // stride).clamp(max=frame_count - 1)], indices]

        frames, annotated = splice(batch.frames), batch.annotated | batch.annotated[pair_indices]
        # A class that only one of the two clips annotates is unknown in the other's frames.
        is_unannotated = annotated[:, None] & ~batch.annotated[source_clips]
        return batch.replace(
            features=splice(batch.features, batch.stride),
            frames=frames,
            tags=torch.where(is_spliced[:, None], frames.amax(dim=1), batch.tags),
            valid=splice(batch.valid),
            annotated=annotated,
            unknown=splice(batch.unknown) | is_unannotated,
            extras={name: splice(values) for name, values in batch.extras.items()},
        )
