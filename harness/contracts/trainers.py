"""The contract of `trainers` plugins."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from harness.contracts.batch import Batch
from harness.contracts.losses import Loss
from harness.contracts.models import Model, Prediction


@dataclass(frozen=True)
class Training:
    """The context of a trainer: its factory's one positional parameter."""

    model: Model
    """The model to train, already on its device and in training mode."""
    loss: Loss
    """The stage's `loss` plugin."""
    predict: Callable[[Model, Batch], Prediction]
    """Runs a model on a batch in the recipe's `precision`, and returns float32 outputs."""
    steps_per_epoch: int
    """The number of steps in an epoch, which the scale sets."""
    steps: int
    """The total number of steps, unless the trainer stops early."""
    build_optimiser: Callable[[str | Mapping[str, Any], float, float], torch.optim.Optimizer]
    """Builds an `optimisers` plugin for `model`, from the value of an `OptimiserConfig` option, the
    peak learning rate and the weight decay."""


class Trainer(ABC):
    """A training algorithm: one step, with its optimiser and schedule, but not the loop."""

    sources: ClassVar[tuple[str, ...]] = ("strong", "weak", "unlabeled")
    """The splits from which its batches are sampled."""
    needs_teacher: ClassVar[bool] = False
    """True if the stage must name a `teacher`, whose pseudo-labels it trains on."""
    uses_teacher_view: ClassVar[bool] = False
    """True if `step` reads `Batch.teacher_view`."""
    labels_with: ClassVar[str] = "student"
    """The key in `candidates` of the model that computes a later stage's pseudo-labels."""
    replayable: ClassVar[bool] = False
    """True if every step predicts once with each model, on the whole batch, and clears the
    gradients before its one backward pass. Replayable models are then captured as CUDA graphs.
    Subclasses do not inherit it."""

    def __init__(self, training: Training) -> None:
        self.training = training

    @abstractmethod
    def step(self, batch: Batch, index: int) -> dict[str, Tensor]:
        """Update the model on `batch` and return the named scalar losses. `index` counts from 0."""

    def get_learning_rate(self, index: int) -> float | None:
        """Return the learning rate of step `index` for the metrics log, or None to log none."""
        return None

    def candidates(self) -> dict[str, Model]:
        """Return the models to score on `select`, the validation split, by name.

        The best one is the stage's result. Later stages are initialized from `student`.
        """
        return {"student": self.training.model}

    def held_out_loss(self, prediction: Prediction, batch: Batch) -> Tensor:
        """Return the scalar loss of a held-out `batch`.

        If the stage sets `fold`, the negated mean is passed to `after_check` as `progress`.
        Otherwise it is only logged.
        """
        return torch.stack(list(self.training.loss(prediction, batch).values())).sum()

    def after_check(self, progress: float, epoch: float) -> bool:
        """Receive each validation result, and return False to stop training early.

        `progress` is the student's score on `select`, or a fold's negated held-out loss, so higher
        is better. `epoch` is the number of completed epochs.
        """
        return True

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Return the tensors and plain values to checkpoint, apart from the candidates' weights."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the `state` that `state_dict` returned, to resume from a checkpoint."""
