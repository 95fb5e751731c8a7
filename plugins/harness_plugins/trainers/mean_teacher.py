from copy import deepcopy
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from harness import Batch, InheritedOptions, Model, Prediction, Training, masked_mean
from harness_plugins.trainers.supervised import Supervised

REFERENCE_STEPS_PER_EPOCH = 118


class MeanTeacher(Supervised):
    """Supervised training plus a consistency loss to an exponential moving average (EMA) model.

    `ema` is the decay per step at 118 steps an epoch. It is rescaled for other epoch lengths, so
    that the average spans the same number of epochs. The weight of the consistency loss ramps up
    to `consistency` together with the learning rate.
    """

    sources = ("strong", "weak", "unlabeled")
    uses_teacher_view = True
    labels_with = "average"
    replayable = True

    def __init__(
        self,
        training: Training,
        *,
        ema: Annotated[float, Field(ge=0, lt=1)] = 0.999,
        consistency: NonNegativeFloat = 2.0,
        **options: InheritedOptions,
    ) -> None:
        super().__init__(training, **options)
        self.decay = ema ** (REFERENCE_STEPS_PER_EPOCH / training.steps_per_epoch)
        self.consistency = consistency
        # The EMA model stays in training mode, as in the DCASE baseline: it applies dropout and
        # accumulates its own batch norm statistics.
        self.ema_model = deepcopy(training.model).requires_grad_(False)

    def compute_losses(self, prediction: Prediction, batch: Batch, index: int) -> dict[str, Tensor]:
        with torch.no_grad():
            target = self.training.predict(self.ema_model, batch.teacher_view or batch)
        weight = self.consistency * self.get_rampup_factor(index)
        frame_errors = prediction.frame_logits.sigmoid() - target.frame_logits.sigmoid()
        tag_errors = prediction.clip_probabilities - target.clip_probabilities
        frame_loss = masked_mean(frame_errors.square(), batch.valid[..., None])
        return {
            **super().compute_losses(prediction, batch, index),
            "frame_consistency": weight * frame_loss,
            "tag_consistency": weight * tag_errors.square().mean(),
        }

    def step(self, batch: Batch, index: int) -> dict[str, Tensor]:
        losses = super().step(batch, index)
        # The first steps take the arithmetic mean, so that the random initial weights fade quickly.
        decay = min(1 - 1 / (index + 2), self.decay)
        update = torch.optim.swa_utils.get_ema_multi_avg_fn(decay)
        update(list(self.ema_model.parameters()), list(self.training.model.parameters()), index)
        return losses

    def candidates(self) -> dict[str, Model]:
        return {"student": self.training.model, "average": self.ema_model}
