"""Initialize a network: fit its feature statistics, or load pretrained weights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from harness.data.windows.extraction import batched
from harness.data.windows.sampling import Sampler, collate_batches
from harness.data.windows.window_dataset import MAIN_FEATURES
from harness.errors import HarnessError
from harness.inference.network import FeatureModel, ModelConfig
from harness.registry import Registry

AUXILIARY_PREFIX = "model.auxiliary_"
"""Starts the names of weights that only training uses, which a parent model need not share."""


def fit_features(network: FeatureModel, samplers: Sequence[Sampler]) -> None:
    """Call `fit` of each features plugin on the training frames, and then of the model."""

    def iterate_frames(name: str) -> Iterator[Tensor]:
        stride = network.model.stride if name == MAIN_FEATURES else 1
        for sampler in samplers:
            for indices in batched(sampler.window_indices, 16):
                windows = sampler.windows.caches[name].read(indices).cpu().float()
                frame_counts = [
                    sampler.windows.window_indices[index].frames * stride for index in indices
                ]
                yield torch.cat([w[:count] for w, count in zip(windows, frame_counts, strict=True)])

    for name, features in network.feature_extractors.items():
        features.fit(iterate_frames(name))
    batches = (
        collate_batches([sampler.windows.load_batch(indices)], torch.device("cpu"))
        for sampler in samplers
        for indices in batched(sorted(set(sampler.window_indices)), 16)
    )
    network.model.fit(map(network.finish, batches))


def get_state_shapes(
    model_config: ModelConfig, registry: Registry, classes: int
) -> dict[str, torch.Size]:
    state = model_config.build(registry, classes).state_dict()
    return {name: value.shape for name, value in state.items()}


def _find_unshared_auxiliary_names(names: Iterable[str], other_names: Iterable[str]) -> set[str]:
    return {name for name in set(names) ^ set(other_names) if name.startswith(AUXILIARY_PREFIX)}


def require_same_shapes(
    target_shapes: Mapping[str, torch.Size], source_shapes: Mapping[str, torch.Size]
) -> None:
    unshared_names = _find_unshared_auxiliary_names(target_shapes, source_shapes)
    for name in [*target_shapes, *source_shapes]:
        if name not in unshared_names and target_shapes.get(name) != source_shapes.get(name):
            raise HarnessError(
                f"the weights to start from do not fit this model, first at {name}. "
                "Use the same model and features, or `start: null`."
            )


def load_pretrained_weights(
    network: FeatureModel,
    classes: Sequence[str],
    parent: FeatureModel,
    parent_classes: Sequence[str],
    registry: Registry,
) -> None:
    """Copy the weights of `parent` into `network`, matching per-class outputs by class name.

    The outputs of classes that are not in `parent_classes` keep their random initialization, as
    do auxiliary weights that `parent` lacks.
    """
    state, parent_state = network.state_dict(), parent.state_dict()
    unshared_names = _find_unshared_auxiliary_names(state, parent_state)
    if list(classes) == list(parent_classes):
        shared_state = {k: v for k, v in parent_state.items() if k not in unshared_names}
        network.load_state_dict(shared_state | {k: state[k] for k in unshared_names & set(state)})
        return
    # A tensor axis is a class axis if it grows when the model is built with one more class.
    grown_shapes = get_state_shapes(network.model_config, registry, len(classes) + 1)
    shared_classes = [name for name in classes if name in parent_classes]
    for name, value in state.items():
        if name in unshared_names:
            continue
        growth = [new - old for new, old in zip(grown_shapes[name], value.shape, strict=True)]
        if not any(growth):
            value.copy_(parent_state[name])
        elif sum(growth) == 1:
            axis = growth.index(1)
            for label in shared_classes:
                row = parent_state[name].select(axis, parent_classes.index(label))
                value.select(axis, classes.index(label)).copy_(row)
