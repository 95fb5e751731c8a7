"""Batch sampling. It keeps no random state: the seed and the step index determine each draw."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.contracts import Batch
from harness.data.windows.window_dataset import WindowDataset

POSITIVE_PROBABILITY = 0.5
"""How often a window with ambiguous tags is replaced by a positive example for one of them."""


@dataclass(frozen=True)
class Sampler:
    """An infinite stream of `window_indices`, reshuffled in each epoch. Indices may repeat."""

    windows: WindowDataset
    window_indices: Sequence[int]
    batch_size: int

    @cached_property
    def ambiguous_indices(self) -> list[int]:
        """The windows whose tags only the model in training can resolve."""
        if self.windows.pseudo_labels is not None:
            return []
        return sorted(filter(self.windows.get_ambiguous_tags, set(self.window_indices)))

    def get_indices(self, seed: tuple[int, ...], step: int) -> list[int]:
        positions = range(step * self.batch_size, (step + 1) * self.batch_size)
        epoch_offsets = (divmod(position, len(self.window_indices)) for position in positions)
        return [
            self.window_indices[_get_permutation((*seed, epoch), len(self.window_indices))[offset]]
            for epoch, offset in epoch_offsets
        ]

    def sample(self, seed: tuple[int, ...], step: int, tag_odds: Tensor | None = None) -> Batch:
        """Return the batch of `step`.

        `tag_odds` [windows, C] holds the model's odds of each class. With it, some windows of long
        tagged recordings are replaced by a window of the same recording that is drawn in proportion
        to the odds of one tag. Only that window is a positive example for the tag.
        """
        indices = self.get_indices(seed, step)
        if tag_odds is None:
            return self.windows.load_batch(indices)
        generator = np.random.default_rng([*seed, step, 1])
        positives = []
        for row, index in enumerate(indices):
            columns = self.windows.get_ambiguous_tags(index)
            if columns and generator.random() < POSITIVE_PROBABILITY:
                column = columns[generator.integers(len(columns))]
                recording_index = self.windows.window_indices[index].recording
                candidates = self.windows.recording_windows[recording_index]
                odds = tag_odds[candidates.start : candidates.stop, column].double().cpu().numpy()
                indices[row] = candidates[generator.choice(len(odds), p=odds / odds.sum())]
                positives.append((row, column))
        batch = self.windows.load_batch(indices)
        for position in positives:
            batch.tags[position] = batch.annotated[position] = True
        return batch


@lru_cache(maxsize=32)
def _get_permutation(seed: tuple[int, ...], size: int) -> NDArray[np.int64]:
    return np.random.default_rng(seed).permutation(size)


def build_samplers(
    windows: WindowDataset,
    window_indices: Sequence[int],
    batch_size: int,
    class_balance: float = 0.0,
) -> list[Sampler]:
    """Return one sampler, or two if most windows are empty, so that half a batch has events.

    A window is repeated (highest class count / its rarest class's count) ** `class_balance` times
    in an epoch, where a class's count is the number of windows that hold it.
    """
    columns = {index: windows.get_class_columns(index) for index in window_indices}
    class_counts = Counter(column for index in window_indices for column in columns[index])
    max_count = max(class_counts.values(), default=1)

    def count_repeats(index: int) -> int:
        min_count = min((class_counts[column] for column in columns[index]), default=max_count)
        return round(math.pow(max_count / min_count, class_balance))

    repeated = [index for index in window_indices for _ in range(count_repeats(index))]
    positive_indices = [index for index in repeated if windows.has_events(index)]
    if not 0 < 2 * len(positive_indices) < len(repeated) or batch_size < 2:
        return [Sampler(windows, repeated, batch_size)]
    negative_indices = sorted(set(window_indices) - set(positive_indices))
    return [
        Sampler(windows, positive_indices, batch_size - batch_size // 2),
        Sampler(windows, negative_indices, batch_size // 2),
    ]


def sample_batch(
    samplers: Sequence[Sampler],
    seed: int,
    step: int,
    device: torch.device,
    tag_odds: Mapping[int, Tensor] | None = None,
) -> Batch:
    """Return the batch of `step`. `tag_odds` maps a sampler's index to the odds for `sample`."""
    parts = [
        sampler.sample((seed, index), step, (tag_odds or {}).get(index))
        for index, sampler in enumerate(samplers)
    ]
    return collate_batches(parts, device)


def collate_batches(parts: Sequence[Batch], device: torch.device) -> Batch:
    """Concatenate `parts` into one batch on `device`, with float32 features."""

    def concatenate(*tensors: Tensor) -> Tensor:
        # Concatenate before the transfer if possible, since each GPU transfer has a fixed cost.
        if len({tensor.device for tensor in tensors}) > 1:
            tensors = tuple(tensor.to(device) for tensor in tensors)
        result = torch.cat(tensors).to(device, non_blocking=True)
        return result.float() if result.is_floating_point() else result

    return parts[0].map(concatenate, *parts[1:])
