"""frame_mn10 as a model: with its own AudioSet outputs, or fine-tuned for other classes."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from harness import Dimensions, Model, Prediction
from harness_plugins.encoders.frame_mn10 import network
from harness_plugins.losses.bce import pool_linear_softmax


class FrameMN10Classifier(Model):
    """frame_mn10 and a linear classifier, every 40 ms. Needs the features `frame_mn10_mel`.

    Training updates the classifier and the last `trainable_blocks` of the 17 blocks.
    """

    stride = network.STRIDE
    required_features = "frame_mn10_mel"
    handles_dropouts = True

    def __init__(
        self, dimensions: Dimensions, *, trainable_blocks: Annotated[int, Field(ge=0, le=17)] = 1
    ) -> None:
        super().__init__()
        self.encoder = network.FrameMN10(dimensions.classes)
        self.encoder.blocks[: len(self.encoder.blocks) - trainable_blocks].requires_grad_(False)

    def forward(self, features: Tensor, valid: Tensor) -> Prediction:
        # On a CPU, the activations of one window fit into the cache.
        batches = features.split(1) if features.is_cpu else [features]
        embeddings = torch.cat([self.encoder(batch, [network.LAST_BLOCK])[0] for batch in batches])
        logits = self.encoder.head(embeddings[:, : valid.shape[1]]).float()
        return Prediction(logits, pool_linear_softmax(logits, valid))
