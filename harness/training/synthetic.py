"""A random batch, for timing a step and for checking a plugin."""

from collections.abc import Mapping, Sequence

import torch

from harness.contracts import Batch
from harness.data.windows.window_dataset import MAIN_FEATURES


def make_random_batch(
    shapes: Mapping[str, Sequence[int]], clip_count: int, frame_count: int, class_count: int
) -> Batch:
    """Return a batch whose clips are in turn strong, weak, pseudo-labelled and unlabelled.

    `shapes` maps the name of each features plugin to its [T, F]. `frame_count` is K.
    """
    generator = torch.Generator().manual_seed(0)

    def sample_uniform(*shape: int) -> torch.Tensor:
        return torch.rand(clip_count, *shape, generator=generator)

    label_kind = torch.arange(clip_count) % 4
    has_frames, has_tags = label_kind % 2 == 0, label_kind == 1
    features = {name: sample_uniform(*shape) for name, shape in shapes.items()}
    return Batch(
        features=features.pop(MAIN_FEATURES),
        frames=(
            (sample_uniform(frame_count, class_count) > 0.7) & has_frames[:, None, None]
        ).float(),
        tags=((sample_uniform(class_count) > 0.5) & has_tags[:, None]).float(),
        has_frames=has_frames,
        has_tags=has_tags,
        is_pseudo=label_kind == 2,
        valid=torch.ones(clip_count, frame_count, dtype=torch.bool),
        annotated=torch.ones(clip_count, class_count, dtype=torch.bool),
        extras=features,
    )
