"""Multiple-instance learning for tagged recordings that are longer than one window.

A tag says that at least one window holds its class. The model in training scores the windows at
intervals, and `Sampler.sample` draws each tag's positive examples in proportion to those scores.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from harness.data.windows.extraction import batched
from harness.data.windows.sampling import Sampler, collate_batches
from harness.inference.detector import get_batch_size
from harness.training.step import StepRunner
from harness.training.validation import evaluation_mode

MIN_UPDATE_COUNT, MAX_UPDATE_COUNT = 5, 20
MIN_PROBABILITY = 1e-3
"""Bounds the logits on both sides, so that all confident windows are drawn equally often."""


def update_tag_odds(
    tag_odds: dict[int, Tensor], samplers: Sequence[Sampler], step_runner: StepRunner, step: int
) -> None:
    """Recompute the entries of `tag_odds`, keyed by sampler index, that are due at `step`."""
    step_count = step_runner.config.schedule.steps
    batch_size = sum(sampler.batch_size for sampler in samplers)
    for index, sampler in enumerate(samplers):
        if not sampler.ambiguous_indices:
            continue
        # Between the limits, an update scores as many windows as the steps before it trained on.
        interval = max(len(sampler.ambiguous_indices) // batch_size, step_count // MAX_UPDATE_COUNT)
        interval = max(1, min(interval, step_count // MIN_UPDATE_COUNT))
        if step == 0:
            shape = len(sampler.windows.window_indices), len(sampler.windows.columns)
            tag_odds[index] = torch.ones(shape)
        elif step % interval == 0:
            logits = torch.zeros(tag_odds[index].shape)
            logits[sampler.ambiguous_indices] = _predict_logits(sampler, step_runner)
            by_recording = logits.split(list(map(len, sampler.windows.recording_windows)))
            tag_odds[index] = torch.cat([_sharpen(part, step == interval) for part in by_recording])


def _sharpen(logits: Tensor, is_first_update: bool) -> Tensor:
    """Return the relative odds [windows, C] of one recording's windows.

    Early in training, the logits of all windows are almost equal, so they are scaled up to a
    standard deviation of 1. At the first update, their sign is not yet reliable either, so a
    window that deviates in either direction gets high odds.
    """
    deviations = logits - logits.median(dim=0).values
    deviations = deviations / deviations.std(dim=0, correction=0).clamp(1e-6, 1)
    return (deviations.abs() if is_first_update else deviations).softmax(dim=0)


def _predict_logits(sampler: Sampler, step_runner: StepRunner) -> Tensor:
    """Return the logits [windows, C] of each class in the windows `sampler.ambiguous_indices`."""
    training, device = step_runner.training, step_runner.device
    probabilities = []
    with evaluation_mode(training.model):
        for indices in batched(sampler.ambiguous_indices, get_batch_size(device)):
            batch = collate_batches([sampler.windows.load_batch(indices)], device)
            prediction = training.predict(training.model, step_runner.network.finish(batch))
            probabilities.append(prediction.clip_probabilities)
    # The training loop reports a NaN output, through the loss.
    return torch.cat(probabilities).nan_to_num().logit(eps=MIN_PROBABILITY).cpu()
