from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from harness import Batch, InheritedOptions, Prediction, Training, masked_mean
from harness_plugins.trainers.supervised import Supervised


@dataclass
class PlateauState:
    best_score: float = float("-inf")
    best_epoch: float = 0.0
    reduction_epoch: float = 0.0


class NoisyStudent(Supervised):
    """Training on a teacher's pseudo-labels, with a plateau schedule and early stopping.

    The learning rate is multiplied by `plateau_factor` after `plateau_epochs` without a better
    validation result, and training stops after `stop_epochs` without one.
    """

    sources = ("strong", "weak", "unlabeled")
    needs_teacher = True
    replayable = True

    def __init__(
        self,
        training: Training,
        *,
        rampup_epochs: NonNegativeFloat = 0,
        plateau_factor: Annotated[float, Field(gt=0, le=1)] = 0.1,
        plateau_epochs: PositiveFloat = 10,
        stop_epochs: PositiveFloat = 25,
        plateau_on: Literal["loss", "squared_error"] = "loss",
        **options: InheritedOptions,
    ) -> None:
        super().__init__(training, rampup_epochs=rampup_epochs, **options)
        self.plateau_factor = plateau_factor
        self.plateau_epochs, self.stop_epochs = plateau_epochs, stop_epochs
        self.plateau = PlateauState()
        self.plateau_on = plateau_on

    def held_out_loss(self, prediction: Prediction, batch: Batch) -> Tensor:
        if self.plateau_on == "loss":
            return super().held_out_loss(prediction, batch)
        errors = prediction.frame_logits.sigmoid() - batch.frames
        return masked_mean(errors.square(), batch.frame_mask)

    def after_check(self, progress: float, epoch: float) -> bool:
        plateau = self.plateau
        if progress > plateau.best_score:
            plateau.best_score, plateau.best_epoch = progress, epoch
        elif epoch - max(plateau.best_epoch, plateau.reduction_epoch) > self.plateau_epochs:
            self.lr *= self.plateau_factor
            plateau.reduction_epoch = epoch
        return epoch - plateau.best_epoch <= self.stop_epochs

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "plateau": asdict(self.plateau)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.plateau = PlateauState(**state["plateau"])
