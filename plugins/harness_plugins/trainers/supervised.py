import math
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from harness import Batch, OptimiserConfig, Prediction, Trainer, Training
from harness_plugins.options import Fraction


class Supervised(Trainer):
    """Gradient descent on the labelled clips, with a warm-up and an optional cooldown.

    The learning rate rises to `lr` over `rampup_epochs`. Over the last `cooldown` fraction of the
    steps, it falls to zero along half a cosine.
    """

    sources: ClassVar[tuple[str, ...]] = ("strong", "weak")
    replayable = True

    def __init__(
        self,
        training: Training,
        *,
        lr: PositiveFloat = 0.001,
        rampup_epochs: NonNegativeFloat = 50,
        cooldown: Fraction = 0.0,
        weight_decay: NonNegativeFloat = 0.0,
        optimiser: OptimiserConfig = "adam",
    ) -> None:
        super().__init__(training)
        self.lr = lr
        self.rampup_steps = rampup_epochs * training.steps_per_epoch
        self.cooldown_steps = cooldown * training.steps
        self.optimiser = training.build_optimiser(optimiser, lr, weight_decay)

    def get_rampup_factor(self, index: int) -> float:
        """Return exp(-5(1-t)²), for the fraction t of the ramp-up completed at step `index`."""
        if index >= self.rampup_steps:
            return 1.0
        return math.exp(-5 * (1 - index / self.rampup_steps) ** 2)

    def get_learning_rate(self, index: int) -> float:
        cooldown_remaining = 1.0
        if self.cooldown_steps:
            cooldown_remaining = min((self.training.steps - index) / self.cooldown_steps, 1)
        cooldown_factor = math.sin(math.pi / 2 * cooldown_remaining) ** 2
        return self.lr * self.get_rampup_factor(index) * cooldown_factor

    def compute_losses(self, prediction: Prediction, batch: Batch, index: int) -> dict[str, Tensor]:
        """Return the named losses of the student's `prediction`, whose sum is minimized."""
        return self.training.loss(prediction, batch)

    def step(self, batch: Batch, index: int) -> dict[str, Tensor]:
        for group in self.optimiser.param_groups:
            group["lr"] = self.get_learning_rate(index) * group.get("lr_factor", 1.0)
        prediction = self.training.predict(self.training.model, batch)
        losses = self.compute_losses(prediction, batch, index)
        self.optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        self.optimiser.step()
        return losses

    def state_dict(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser.state_dict(), "lr": self.lr}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        self.lr = state["lr"]
