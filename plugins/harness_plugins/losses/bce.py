from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from harness import Batch, Loss, Prediction, masked_mean

_EPSILON = 1e-7


def compute_tag_loss(prediction: Prediction, batch: Batch) -> Tensor:
    """Return the mean binary cross-entropy of the clip probabilities on `batch.tag_mask`."""
    # Use logits, since binary_cross_entropy raises on NaN instead of propagating it.
    logits = prediction.clip_probabilities.logit(eps=_EPSILON)
    losses = binary_cross_entropy_with_logits(logits, batch.tags, reduction="none")
    return masked_mean(losses, batch.tag_mask)


def pool_linear_softmax(frame_logits: Tensor, valid: Tensor) -> Tensor:
    """Return [B, C] the mean frame probability, weighted by itself (arXiv 1810.09050)."""
    probabilities = frame_logits.sigmoid() * valid[:, :, None]
    return probabilities.square().sum(dim=1) / probabilities.sum(dim=1).clamp(min=_EPSILON)


class BCE(Loss):
    """Binary cross-entropy on the known frame targets, plus `tag_weight` times that on tags.

    `linear_softmax_weight` adds a second loss on tags. It pools the probabilities of all frames,
    whatever weight the model's attention gives them. `strong_tag_weight` also trains the clip
    probabilities on clips with frame targets, so that a decoder can rely on them.

    Tags are equally satisfied by an event and by its whole window. `sparsity_weight` penalizes the
    mean frame probability of tagged clips, so that the shorter explanation wins.
    """

    configured_options: ClassVar = {"tag_sparsity": "sparsity_weight"}

    def __init__(
        self,
        *,
        tag_weight: NonNegativeFloat = 1.0,
        linear_softmax_weight: NonNegativeFloat = 0.0,
        strong_tag_weight: NonNegativeFloat = 0.0,
        sparsity_weight: NonNegativeFloat = 0.0,
    ) -> None:
        self.tag_weight, self.linear_softmax_weight = tag_weight, linear_softmax_weight
        self.strong_tag_weight, self.sparsity_weight = strong_tag_weight, sparsity_weight

    def __call__(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        logits = prediction.frame_logits
        losses = binary_cross_entropy_with_logits(logits, batch.frames, reduction="none")
        named_losses = {
            "frames": masked_mean(losses, batch.frame_mask),
            "tags": self.tag_weight * compute_tag_loss(prediction, batch),
        }
        if self.linear_softmax_weight:
            pooled = Prediction(logits, pool_linear_softmax(logits, batch.valid))
            pooled_loss = compute_tag_loss(pooled, batch)
            named_losses["linear_softmax"] = self.linear_softmax_weight * pooled_loss
        if self.sparsity_weight:
            is_tagged = batch.tag_mask[:, None] & batch.valid[:, :, None] & ~batch.frame_mask
            mean_probability = masked_mean(logits.sigmoid(), is_tagged)
            named_losses["sparsity"] = self.sparsity_weight * mean_probability
        if self.strong_tag_weight:
            tags = (batch.frames * batch.valid[:, :, None]).amax(dim=1)
            is_known = batch.annotated & ((tags > 0) | ~batch.unknown.any(dim=1))
            is_strong = batch.has_frames & ~batch.has_tags
            tagged = batch.replace(tags=tags, has_tags=is_strong, annotated=is_known)
            strong_loss = compute_tag_loss(prediction, tagged)
            named_losses["strong_tags"] = self.strong_tag_weight * strong_loss
        return named_losses
