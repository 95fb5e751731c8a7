import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from harness import Batch, Loss, Prediction, masked_mean
from harness_plugins.losses.bce import compute_tag_loss
from harness_plugins.options import Fraction


class InterpolatedBCE(Loss):
    """BCE on frames, with a pseudo-label y replaced by β·p + (1-β)·y for the model's own p.

    With `detach`, the gradient on those clips is (1-β) times BCE's. Without it, the loss is
    (1-β)·BCE + β·entropy, which also minimizes the prediction entropy.
    """

    def __init__(
        self,
        *,
        beta: Fraction = 0.5,
        detach: bool = True,
        tag_weight: NonNegativeFloat = 0.0,
    ) -> None:
        self.beta, self.detach, self.tag_weight = beta, detach, tag_weight

    def __call__(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        logits = prediction.frame_logits
        probabilities = (logits.detach() if self.detach else logits).sigmoid()
        pseudo = batch.is_pseudo[:, None, None]
        targets = torch.where(
            pseudo, torch.lerp(batch.frames, probabilities, self.beta), batch.frames
        )
        losses = binary_cross_entropy_with_logits(logits, targets, reduction="none")
        # Equation 1 of the DCASE 2021 report sums over clips, so both terms have one denominator.
        mask = batch.frame_mask
        named_losses = {
            "frames": masked_mean(losses * ~pseudo, mask),
            "pseudo_frames": masked_mean(losses * pseudo, mask),
        }
        if self.tag_weight:
            named_losses["tags"] = self.tag_weight * compute_tag_loss(prediction, batch)
        return named_losses
