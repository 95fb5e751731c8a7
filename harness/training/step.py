"""Run one training step: seed the generators, augment and normalize, call `Trainer.step`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from harness.contracts import (
    Augmentation,
    Batch,
    Model,
    NamedParameters,
    Prediction,
    Trainer,
    Training,
)
from harness.inference.network import FeatureModel, predict_batch
from harness.registry import Registry
from harness.runtime import place
from harness.storage.hashing import hash_json
from harness.training.config import TrainingConfig
from harness.training.cuda_graph import GraphedModel, is_replayable


def derive_seed(*parts: object) -> int:
    """Return a 32-bit seed that depends only on `parts`, which are JSON values."""
    return int(hash_json(parts)[:8], 16)


def build_optimiser(
    registry: Registry, model: Model, config: str | Mapping[str, Any], lr: float, decay: float
) -> torch.optim.Optimizer:
    """Build the `optimisers` plugin that `config` names, for the trainable weights of `model`."""
    trainable = {name: value for name, value in model.named_parameters() if value.requires_grad}
    return registry.create_from_config("optimisers", config, NamedParameters(trainable, lr, decay))


class StepRunner:
    """Builds the augmentations, loss and trainer of `config` for `network`, on `device`."""

    def __init__(
        self,
        config: TrainingConfig,
        network: FeatureModel,
        registry: Registry,
        device: torch.device,
    ) -> None:
        self.config, self.device = config, device
        self.network = place(network, device)
        network.model.train()
        self.augmentations: dict[str, list[Augmentation]] = {
            name: [registry.build(spec) for spec in specs] for name, specs in config.augment.items()
        }
        self.training = Training(
            network.model,
            registry.build(config.loss),
            self._predict,
            config.schedule.steps_per_epoch,
            config.schedule.steps,
            partial(build_optimiser, registry, network.model),
        )
        self.train_forwards: dict[Model, Callable[[Batch], Prediction]] = {}
        self.trainer: Trainer = registry.build(config.trainer, self.training)
        for model in self.trainer.candidates().values():
            place(model, device)  # deepcopy loses cuDNN's flat GRU weight layout
        self.shared_generator, self.view_generator = (
            torch.Generator(device),
            torch.Generator(device),
        )

    def _predict(self, model: Model, batch: Batch) -> Prediction:
        if not model.training:  # validation batches vary in size
            return predict_batch(model, batch, self.config.precision)
        if model not in self.train_forwards:
            self.train_forwards[model] = self._build_train_forward(model, batch)
        return self.train_forwards[model](batch)

    def _build_train_forward(self, model: Model, batch: Batch) -> Callable[[Batch], Prediction]:
        compiled = torch.compile(model, dynamic=False) if self.config.compile else model
        forward = partial(predict_batch, cast(Model, compiled), precision=self.config.precision)
        if self.device.type == "cuda" and is_replayable(model) and is_replayable(self.trainer):
            return GraphedModel(forward, model, batch)
        return forward

    def step(self, batch: Batch, index: int) -> dict[str, Tensor]:
        """Train on `batch`. Seeds derive from the step `index`, so resuming needs no RNG state."""
        seed = derive_seed(self.config.seed, index)
        torch.default_generator.manual_seed(seed + 1)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed + 1)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed + 1)
        self.view_generator.manual_seed(seed + 2)
        self.shared_generator.manual_seed(seed)
        shared = _apply_augmentations(
            self.augmentations["augment"], batch, self.shared_generator, True
        )
        generator_state = self.shared_generator.get_state()

        def build_view(noise: Sequence[Augmentation]) -> Batch:
            # Both views draw the same numbers for `augment`, so that their frames stay aligned.
            self.shared_generator.set_state(generator_state)
            view = self.network.finish(
                _apply_augmentations(noise, shared, self.view_generator, True)
            )
            view = _apply_augmentations(
                self.augmentations["augment"], view, self.shared_generator, False
            )
            return _apply_augmentations(noise, view, self.view_generator, False)

        student_noise, teacher_noise = (
            self.augmentations["student_noise"],
            self.augmentations["teacher_noise"],
        )
        teacher_view = build_view(teacher_noise) if student_noise or teacher_noise else None
        return self.trainer.step(
            build_view(student_noise).replace(teacher_view=teacher_view), index
        )


def _apply_augmentations(
    augmentations: Sequence[Augmentation],
    batch: Batch,
    generator: torch.Generator,
    before_finish: bool,
) -> Batch:
    for augmentation in augmentations:
        if augmentation.before_finish == before_finish:
            batch = augmentation(batch, generator)
    return batch
